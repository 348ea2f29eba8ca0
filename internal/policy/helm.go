package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// HookAnnotation lists the events on which Helm runs an object.
const HookAnnotation = "helm.sh/hook"

// Operation is what Helm does to a release. Its hooks are named "pre-" and "post-" with it.
type Operation string

// The operations that davit runs hooks for.
const (
	Install   Operation = "install"
	Upgrade   Operation = "upgrade"
	Uninstall Operation = "delete"
	Rollback  Operation = "rollback"
)

// Hook is what Helm's annotations say of an object.
type Hook struct {
	Events []string
	Weight int
	// These say when Helm deletes the object.
	DeleteBeforeCreation, DeleteOnSuccess, DeleteOnFailure bool
}

// HookOf returns nil for an object that is no hook. Like Helm, it takes a weight that is no integer as 0.
func HookOf(obj tree.Object) *Hook {
	events := splitList(strings.ToLower(tree.Annotation(obj, HookAnnotation)))
	// Helm 2 had this event for what has since gone into a chart's folder crds.
	if events = slices.DeleteFunc(events, func(event string) bool { return event == "crd-install" }); len(events) == 0 {
		return nil
	}
	h := &Hook{Events: events}
	h.Weight, _ = strconv.Atoi(tree.Annotation(obj, "helm.sh/hook-weight"))
	if meta.IDOf(obj).Is(meta.CRDKind) { // which Helm never deletes, since its objects would go too
		return h
	}
	policies := splitList(strings.ToLower(tree.Annotation(obj, "helm.sh/hook-delete-policy")))
	h.DeleteBeforeCreation = len(policies) == 0 || slices.Contains(policies, "before-hook-creation")
	h.DeleteOnSuccess, h.DeleteOnFailure = slices.Contains(policies, "hook-succeeded"), slices.Contains(policies, "hook-failed")
	return h
}

// RunsOn reports whether the hook has an event such as "pre-install".
func (h *Hook) RunsOn(event string) bool { return slices.Contains(h.Events, event) }

// RunsIn reports whether the hook runs before or after one of some operations.
func (h *Hook) RunsIn(operations ...Operation) bool {
	return slices.ContainsFunc(operations, func(o Operation) bool { return h.RunsOn("pre-"+string(o)) || h.RunsOn("post-"+string(o)) })
}

// IsOnlyForOtherOperations is true for a hook of tests, deletes and rollbacks alone, which no install or upgrade may run.
func (h *Hook) IsOnlyForOtherOperations() bool {
	return !slices.ContainsFunc(h.Events, func(event string) bool {
		return !strings.HasPrefix(event, "test") && !strings.HasSuffix(event, "-delete") && !strings.HasSuffix(event, "-rollback")
	})
}

// helmKinds is the order in which Helm takes kinds, which decides between hooks of one weight and name.
var helmKinds = strings.Fields(`PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodDisruptionBudget ServiceAccount Secret
	ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding
	Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress
	APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration`)

// HelmRank is the place of a kind in Helm's order. Kinds that it does not know come last.
func HelmRank(kind string) int {
	if rank := slices.Index(helmKinds, kind); rank >= 0 {
		return rank
	}
	return len(helmKinds)
}
