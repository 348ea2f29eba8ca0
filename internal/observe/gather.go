package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// gatherer reads around one object. What it cannot read it notes and does without.
type gatherer struct {
	src   source
	judge status.Judge
	kind  kube.Kind
	obj   status.Object

	status.Related
	err error // there is no judgement: the context ended, or a cache is still filling
}

// report judges in two steps, so that a healthy object costs few reads.
func (g *gatherer) report(ctx context.Context, now time.Time) status.Report {
	judge := func() status.Report { return g.judge.Compute(g.obj, g.Related, now) }
	if g.obj.GetDeletionTimestamp() != nil {
		g.readHolders(ctx)
		return judge()
	}
	_, isJob := g.obj.(*batchv1.Job)
	if first := judge(); g.judge.Rules[g.kind.GroupKind()] != nil || isJob && first.Status == status.Active {
		return first
	}
	g.readPods(ctx)
	g.readDefinition(ctx)
	if g.judge.SkipNotReadyNodes {
		g.readNodes(ctx)
	}
	if report := judge(); report.Status == status.Active && len(report.Causes) == 0 || g.err != nil {
		return report
	}
	g.readRevisions(ctx)
	if !g.judge.SkipNotReadyNodes {
		g.readNodes(ctx)
	}
	g.readClaims(ctx)
	g.readEvents(ctx)
	report := judge()
	if g.readArrivals(ctx, report.Causes); len(g.Arrived) > 0 {
		return judge()
	}
	return report
}

// readArrivals looks for the objects that causes call missing. One that may
// not be read stays missing.
func (g *gatherer) readArrivals(ctx context.Context, causes []status.Cause) {
	groups := map[string]string{
		"Secret": "", "ConfigMap": "", "ServiceAccount": "", "PriorityClass": "scheduling.k8s.io", "RuntimeClass": "node.k8s.io",
	}
	for _, cause := range causes {
		kind, name, _ := strings.Cut(cause.Object, "/")
		group, known := groups[kind]
		if !known || cause.Class != status.ClassMissing {
			continue
		}
		q := query{collection: kube.MustBuiltin(group, kind).Ref(g.obj.GetNamespace(), ""), keys: []key{named(name)}, polled: true}
		if found, err := g.src.find(ctx, q); len(found) > 0 {
			g.Arrived = append(g.Arrived, cause.Object)
		} else if err != nil && ctx.Err() != nil {
			g.err = err
		}
	}
}

// PodSelector returns the label selector of a built-in workload's pods, and
// whether obj is such a workload. The selector may be empty.
func PodSelector(obj status.Object) (string, bool) {
	var selector *metav1.LabelSelector
	switch obj := obj.(type) {
	case *appsv1.DaemonSet:
		selector = obj.Spec.Selector
	case *appsv1.Deployment:
		selector = obj.Spec.Selector
	case *appsv1.StatefulSet:
		selector = obj.Spec.Selector
	case *appsv1.ReplicaSet:
		selector = obj.Spec.Selector
	case *batchv1.Job:
		selector = obj.Spec.Selector
	case *corev1.ReplicationController:
		selector = &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}
	default:
		return "", false
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		parsed = labels.Everything()
	}
	return parsed.String(), true
}

func (g *gatherer) readPods(ctx context.Context) {
	if pod, ok := g.obj.(*corev1.Pod); ok {
		g.Pods = []*corev1.Pod{pod}
	}
	selector, ok := PodSelector(g.obj)
	if !ok {
		return
	}
	owners := []string{g.obj.GetName()}
	if _, ok := g.obj.(*appsv1.Deployment); ok {
		g.ReplicaSets = find[*appsv1.ReplicaSet](ctx, g, kube.MustBuiltin("apps", "ReplicaSet"), selector, byController, owners)
		owners = namesOf(g.ReplicaSets)
	}
	g.Pods = find[*corev1.Pod](ctx, g, kube.MustBuiltin("", "Pod"), selector, byController, owners)
}

// readHolders reads what may hold up a deletion.
func (g *gatherer) readHolders(ctx context.Context) {
	if _, ok := g.obj.(*corev1.PersistentVolumeClaim); ok {
		g.Pods = find[*corev1.Pod](ctx, g, kube.MustBuiltin("", "Pod"), "", byClaim, []string{g.obj.GetName()})
	} else if slices.Contains(g.obj.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		g.readPods(ctx)
	}
}

// readDefinition reads the CRD of a custom resource that has no conditions yet.
func (g *gatherer) readDefinition(ctx context.Context) {
	custom, ok := g.obj.(*unstructured.Unstructured)
	if _, builtin := kube.Builtin(g.kind.GroupVersionKind); !ok || builtin || scheme.Scheme.IsGroupRegistered(g.kind.Group) ||
		len(tree.Maps(tree.Map(custom.Object, "status"), "conditions")) > 0 {
		return
	}
	if found := find[*unstructured.Unstructured](ctx, g, kube.CRDs(), "", byName, []string{g.kind.Resource + "." + g.kind.Group}); len(found) > 0 {
		g.Definition = found[0]
	}
}

func (g *gatherer) readRevisions(ctx context.Context) {
	if _, ok := g.obj.(*appsv1.DaemonSet); ok {
		selector, _ := PodSelector(g.obj)
		g.Revisions = find[*appsv1.ControllerRevision](ctx, g, kube.MustBuiltin("apps", "ControllerRevision"), selector, byController, []string{g.obj.GetName()})
	}
}

// readNodes reads the nodes of a DaemonSet's pods. Other workloads' pods are
// moved off a node that is down.
func (g *gatherer) readNodes(ctx context.Context) {
	if _, ok := g.obj.(*appsv1.DaemonSet); !ok {
		return
	}
	var names []string
	for _, pod := range g.Pods {
		if node := status.NodeOf(pod); node != "" && (g.judge.SkipNotReadyNodes || troubled(pod)) {
			names = append(names, node)
		}
	}
	unread := g.Unread
	g.Nodes = find[*corev1.Node](ctx, g, kube.MustBuiltin("", "Node"), "", byName, names)
	if !g.judge.SkipNotReadyNodes {
		g.Unread = unread // few who deploy may read nodes, and the pods say nearly as much
	}
}

func (g *gatherer) readClaims(ctx context.Context) {
	var names []string
	for _, pod := range g.Pods {
		if pod.Status.Phase == corev1.PodPending || pod.Status.Phase == "" {
			names = append(names, claimsOf(pod)...)
		}
	}
	g.Claims = find[*corev1.PersistentVolumeClaim](ctx, g, kube.MustBuiltin("", "PersistentVolumeClaim"), "", byName, names)
	if claim, ok := g.obj.(*corev1.PersistentVolumeClaim); ok {
		g.Claims = append(g.Claims, claim)
	}
	var classes []string
	for _, claim := range g.unboundClaims() {
		if class := claim.Annotations[corev1.BetaStorageClassAnnotation]; class != "" {
			classes = append(classes, class)
		} else if class := claim.Spec.StorageClassName; class != nil && *class != "" {
			classes = append(classes, *class)
		}
	}
	g.StorageClasses = find[*storagev1.StorageClass](ctx, g, kube.MustBuiltin("storage.k8s.io", "StorageClass"), "", byName, classes)
}

func (g *gatherer) unboundClaims() []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(g.Claims), func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
}

func (g *gatherer) readEvents(ctx context.Context) {
	if _, custom := g.obj.(*unstructured.Unstructured); custom || !g.kind.Namespaced {
		return // their conditions say it all
	}
	names := append(namesOf(g.unboundClaims()), g.obj.GetName())
	for _, set := range g.ReplicaSets {
		if set.Spec.Replicas == nil || set.Status.Replicas < *set.Spec.Replicas {
			names = append(names, set.Name)
		}
	}
	for _, pod := range g.Pods {
		if troubled(pod) {
			names = append(names, pod.Name)
		}
	}
	g.Events = find[*corev1.Event](ctx, g, kube.MustBuiltin("", "Event"), "", bySubject, names)
}

// troubled reports whether a pod is anything but ready or done.
func troubled(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return pod.DeletionTimestamp != nil || !ready && pod.Status.Phase != corev1.PodSucceeded
}

// find reads the objects of a kind that are filed under the names.
func find[T status.Object](ctx context.Context, g *gatherer, kind kube.Kind, selector string, by index, names []string) []T {
	if len(names) == 0 {
		return nil
	}
	q := query{collection: kind.Ref(g.obj.GetNamespace(), ""), labels: selector}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		q.keys = append(q.keys, key{by, name})
	}
	objects, err := g.src.find(ctx, q)
	switch {
	case errors.Is(err, errFilling), err != nil && ctx.Err() != nil:
		g.err = err
	case err != nil:
		why := cmp.Or(strings.ToLower(string(apierrors.ReasonForError(err))), "no answer")
		g.Unread = append(g.Unread, kind.Resource+" ("+why+")")
	}
	found := make([]T, 0, len(objects))
	for _, obj := range objects {
		if typed, ok := obj.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func namesOf[T metav1.Object](objects []T) []string {
	names := make([]string, len(objects))
	for i, obj := range objects {
		names[i] = obj.GetName()
	}
	return names
}
