package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file knows which pods belong to a workload, and what they use.

// Workload is an object that runs pods.
type Workload struct {
	ID meta.ID
	// Selector matches its pods, and is empty if that is not known.
	Selector string
	// Account is the one that it declares, whose rights the run may revoke. It is empty if the run does not apply it.
	Account string
}

// Workload describes the object, which has to run pods.
func (o Object) Workload() Workload {
	w, selector := Workload{ID: o.ID}, labels.Set{}
	for key, value := range tree.Map(o.Live, "spec", "selector", "matchLabels") {
		selector[key], _ = value.(string)
	}
	if w.Selector = selector.String(); o.Verb == Apply {
		w.Account = uses.Account(uses.PodSpec(o.Intent), "").Name
	}
	return w
}

// Listing is one list of objects.
type Listing struct {
	Collection meta.Ref
	Selector   string
}

// PodListings returns the lists that hold the pods of some workloads.
func PodListings(workloads []Workload) (listings []Listing) {
	const mostSelectors = 4
	selectors := map[string][]string{}
	for _, w := range workloads {
		selectors[w.ID.Namespace] = append(selectors[w.ID.Namespace], w.Selector)
	}
	for _, namespace := range slices.Sorted(maps.Keys(selectors)) {
		wanted := selectors[namespace]
		if len(wanted) > mostSelectors || slices.Contains(wanted, "") {
			wanted = []string{""}
		}
		for _, selector := range wanted {
			listings = append(listings, Listing{meta.MustBuiltin("", "Pod").Ref(namespace, ""), selector})
		}
	}
	return listings
}

// Pod is a pod that has not ended, with its workload.
type Pod struct {
	Live     tree.Object
	Workload Workload
}

// PodsOf returns those of some pods that belong to one of the workloads and have not ended.
func PodsOf(workloads []Workload, pods []tree.Object) (found []Pod) {
	byID := make(map[meta.ID]Workload, len(workloads))
	for _, w := range workloads {
		byID[w.ID] = w
	}
	for _, pod := range where(pods, func(pod tree.Object) bool { return !meta.HasSucceeded(pod) && !meta.HasFailed(pod) }) {
		for _, id := range lineOf(pod) {
			if w, isAmong := byID[id]; isAmong {
				found = append(found, Pod{pod, w})
				break
			}
		}
	}
	return found
}

// scheduledJob matches the name that a CronJob gives its Job.
var scheduledJob = regexp.MustCompile(`^(.+)-\d{8,}$`)

// lineOf returns a pod, its controller and the controller of that. The names tell, since those objects may have gone.
func lineOf(pod tree.Object) []meta.ID {
	reference := tree.Controller(pod)
	controller := meta.ID{Group: tree.GVK(reference).Group, Kind: tree.String(reference, "kind"), Namespace: tree.Namespace(pod), Name: tree.String(reference, "name")}
	line, above := []meta.ID{meta.IDOf(pod), controller}, controller
	if name, isOfDeployment := strings.CutSuffix(controller.Name, "-"+tree.Label(pod, "pod-template-hash")); isOfDeployment && controller.Is("ReplicaSet.apps") {
		above.Kind, above.Name = "Deployment", name
	} else if match := scheduledJob.FindStringSubmatch(controller.Name); match != nil && controller.Is(meta.JobKind) {
		above.Kind, above.Name = "CronJob", match[1]
	}
	return append(line, above)
}

// Users returns the pods that use each of some departing objects. RBAC counts only for an account that its workload no
// longer declares. Otherwise no right could ever be revoked.
func Users(departing []Object, pods []Pod) map[meta.ID][]Pod {
	rights := map[meta.ID][]meta.ID{}
	for _, o := range where(departing, func(o Object) bool { return o.ID.Group == rbacGroup }) {
		for _, subject := range subjectsOf(o.ID, o.Live) {
			rights[subject] = append(rights[subject], o.ID, roleOf(o.ID, o.Live))
		}
	}
	users := map[meta.ID][]Pod{}
	for _, pod := range pods {
		spec, namespace := uses.PodSpec(pod.Live), pod.Workload.ID.Namespace
		used := uses.UsedBy(spec, namespace)
		if account := uses.Account(spec, namespace); account.Name != pod.Workload.Account {
			used = append(used, rights[account]...)
		}
		for _, id := range used {
			users[id] = append(users[id], pod)
		}
	}
	return users
}

// WhyInUse is the reason for keeping an object that the pod uses.
func (p Pod) WhyInUse() string { return meta.IDOf(p.Live).String() + " still uses it" }

// Secrets addresses the Secrets that the object's pods read.
func (o Object) Secrets() (secrets []meta.Ref) {
	for _, name := range uses.SecretsOf(uses.PodSpec(o.Intent)) {
		secrets = append(secrets, meta.MustBuiltin("", "Secret").Ref(o.ID.Namespace, name))
	}
	return secrets
}
