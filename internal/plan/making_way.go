package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// MayMakeWay returns the deletes that may come ahead of their turn. Deletes come last, so an
// object that leaves may still hold a host, a port or a name that its successor is refused for.
func (p Plan) MayMakeWay() []int {
	isApplied := applied(p.Objects)
	return where(indexesOf(p.Objects), func(i int) bool {
		o := p.Objects[i]
		_, isReplaced := isApplied[o.ID]
		return o.deletesSomething() && !o.IsInUse && (o.Verb == Prune || !p.Ordering.InOrder && !isReplaced)
	})
}

// MayBeARival reports whether a refusal by admission that names the object can be about something unique that it holds.
// Any refusal may name the namespace, the kind or the webhook.
func (o Object) MayBeARival() bool { return stageOf(o) != foundations && stageOf(o) != admission }

// HoldsAllocationOf reports whether the object is a Service with the very port or address that another declares.
func (o Object) HoldsAllocationOf(other Object) bool {
	wanted := allocations(other.ID, other.Intent)
	return slices.ContainsFunc(allocations(o.ID, o.Live), func(held string) bool { return slices.Contains(wanted, held) })
}

// MakingRoom returns those of the deletes that may come ahead which free a part of what a quota lacks for an object.
// It returns none unless together they free all of it.
func (p Plan) MakingRoom(refused Object, shortfall map[string]resource.Quantity) (holders []meta.ID) {
	for name, lacking := range shortfall {
		isCounted := true
		for _, i := range p.MayMakeWay() {
			o := p.Objects[i]
			isAlike := o.ID.GroupKind() == refused.ID.GroupKind() && o.ID.Namespace == refused.ID.Namespace
			if freed, isKnown := o.usageOf(name); isAlike && (!isKnown || freed.Sign() > 0) || refused.ID.Is("Pod") && o.SharesPodQuotaWith(refused) {
				lacking.Sub(freed)
				holders, isCounted = append(holders, o.ID), isCounted && isKnown
			}
		}
		if isCounted && lacking.Sign() > 0 {
			return nil
		}
	}
	return holders
}

// usageOf returns how much of a quota's resource the live object takes. That is not known for pods.
func (o Object) usageOf(name string) (usage resource.Quantity, isKnown bool) {
	class, name, isOfClass := strings.Cut(name, ".storageclass.storage.k8s.io/")
	if !isOfClass {
		name = class
	}
	switch serviceType := tree.String(o.Live, "spec", "type"); {
	case uses.RunsPods(o.ID) && !strings.HasPrefix(name, "count/"):
		return usage, false
	case isOfClass && class != tree.String(o.Live, "spec", "storageClassName"), name == "services.loadbalancers" && serviceType != "LoadBalancer":
	case name == "requests.storage":
		usage, _ = resource.ParseQuantity(tree.String(o.Live, "spec", "resources", "requests", "storage"))
	case name == "services.nodeports":
		usage.Set(int64(len(where(tree.Maps(o.Live, "spec", "ports"), func(port tree.Object) bool { return port["nodePort"] != nil }))))
	default:
		usage.Set(1)
	}
	return usage, true
}

// SharesPodQuotaWith reports whether the object's pods take from the quotas that count those of another.
func (o Object) SharesPodQuotaWith(other Object) bool {
	return uses.RunsPods(o.ID) && o.ID.Namespace == other.ID.Namespace && !meta.HasSucceeded(o.Live) && !meta.HasFailed(o.Live)
}

// HoldsHostPortOf reports whether the object's pods have a port of their node that those of another need.
func (o Object) HoldsHostPortOf(other Object) bool {
	wanted := hostPorts(uses.PodSpec(other.Intent))
	return slices.ContainsFunc(hostPorts(uses.PodSpec(o.Live)), func(held string) bool { return slices.Contains(wanted, held) })
}

func hostPorts(podSpec tree.Object) (ports []string) {
	for _, container := range uses.Containers(podSpec) {
		for _, port := range tree.Maps(container, "ports") {
			number := tree.Int(port, "hostPort")
			if podSpec["hostNetwork"] == true {
				number = tree.Int(port, "containerPort")
			}
			if number != 0 {
				ports = append(ports, fmt.Sprint(number, "/", cmp.Or(tree.String(port, "protocol"), "TCP")))
			}
		}
	}
	return ports
}

// allocations returns the node ports and addresses of a Service, which no other can have.
func allocations(id meta.ID, service tree.Object) []string {
	if !id.Is("Service") {
		return nil
	}
	values := append(slices.Clone(tree.List(service, "spec", "clusterIPs")), tree.At(service, "spec", "clusterIP"), tree.At(service, "spec", "healthCheckNodePort"))
	for _, port := range tree.Maps(service, "spec", "ports") {
		values = append(values, port["nodePort"])
	}
	var found []string
	for _, value := range values {
		if !tree.IsZero(value) && value != "None" {
			found = append(found, fmt.Sprint(value))
		}
	}
	return found
}
