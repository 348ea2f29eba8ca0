package observe

import (
	"cmp"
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

	"github.com/davit-k8s/davit/internal/builtin"
	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// gatherer reads around one object. What it cannot read it notes and does without.
type gatherer struct {
	src   source
	judge status.Judge
	kind  meta.Kind
	item  *Item
	obj   status.Object

	status.Related
	podItems   []*Item
	incomplete bool // something has not been read yet, so there is no judgement
	failed     bool // a read has failed
}

// report judges in two steps, so that a healthy object costs few reads.
func (g *gatherer) report(now time.Time) status.Report {
	judge := func() status.Report {
		if g.incomplete {
			return status.Report{}
		}
		return g.judge.Compute(g.obj, g.Related, now)
	}
	if g.obj.GetDeletionTimestamp() != nil {
		g.readHolders()
		return judge()
	}
	_, isJob := g.obj.(*batchv1.Job)
	first := judge()
	if decided := g.judge.Rules[g.kind.GroupKind()] != nil || isJob && first.Status == status.Active; decided && !g.judge.PodReports {
		return first
	}
	g.readPods()
	g.readDefinition()
	if g.judge.SkipNotReadyNodes {
		g.readNodes()
	}
	if report := judge(); g.incomplete || report.Status == status.Active && len(report.Causes) == 0 {
		return report
	}
	g.readRevisions()
	if !g.judge.SkipNotReadyNodes {
		g.readNodes()
	}
	g.readClaims()
	g.readEvents()
	report := judge()
	if g.readArrivals(report.Causes); len(g.Arrived) > 0 {
		return judge()
	}
	return report
}

// readArrivals looks for the objects that causes call missing. One that may
// not be read stays missing.
func (g *gatherer) readArrivals(causes []status.Cause) {
	groups := map[string]string{
		"Secret": "", "ConfigMap": "", "ServiceAccount": "", "PriorityClass": "scheduling.k8s.io", "RuntimeClass": "node.k8s.io",
	}
	for _, cause := range causes {
		kind, name, _ := strings.Cut(cause.Object, "/")
		group, known := groups[kind]
		if !known || cause.Class != status.ClassMissing {
			continue
		}
		q := query{collection: meta.MustBuiltin(group, kind).Ref(g.obj.GetNamespace(), ""), keys: []key{named(name)}, polled: true}
		if found, _ := g.find(q); len(found) > 0 {
			g.Arrived = append(g.Arrived, cause.Object)
		}
	}
}

func (g *gatherer) readPods() {
	if _, ok := g.obj.(*corev1.Pod); ok {
		g.setPods([]*Item{g.item})
	}
	selector, ok := PodSelector(g.obj)
	if !ok {
		return
	}
	owners := []string{g.obj.GetName()}
	if _, ok := g.obj.(*appsv1.Deployment); ok {
		g.ReplicaSets = find[*appsv1.ReplicaSet](g, meta.MustBuiltin("apps", "ReplicaSet"), selector, byController, owners)
		owners = namesOf(g.ReplicaSets)
	}
	g.setPods(g.findItems(meta.MustBuiltin("", "Pod"), selector, byController, owners))
}

func (g *gatherer) setPods(items []*Item) { g.podItems, g.Pods = items, objectsOf[*corev1.Pod](items) }

// readHolders reads what may hold up a deletion.
func (g *gatherer) readHolders() {
	if _, ok := g.obj.(*corev1.PersistentVolumeClaim); ok {
		g.Pods = find[*corev1.Pod](g, meta.MustBuiltin("", "Pod"), "", byClaim, []string{g.obj.GetName()})
	} else if g.judge.PodReports || slices.Contains(g.obj.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		g.readPods()
	}
}

// readDefinition reads the CRD of a custom resource that has no conditions yet.
func (g *gatherer) readDefinition() {
	custom, ok := g.obj.(*unstructured.Unstructured)
	_, hasClient := meta.Builtin(g.kind.GroupVersionKind)
	isCustom := ok && !hasClient && !builtin.IsGroup(g.kind.Group)
	if !isCustom || len(tree.Maps(custom.Object, "status", "conditions")) > 0 {
		return
	}
	if found := find[*unstructured.Unstructured](g, meta.CRDs(), "", byName, []string{g.kind.Resource + "." + g.kind.Group}); len(found) > 0 {
		g.Definition = found[0]
	}
}

func (g *gatherer) readRevisions() {
	if _, ok := g.obj.(*appsv1.DaemonSet); ok {
		selector, _ := PodSelector(g.obj)
		g.Revisions = find[*appsv1.ControllerRevision](g, meta.MustBuiltin("apps", "ControllerRevision"), selector, byController, []string{g.obj.GetName()})
	}
}

// readNodes reads the nodes of a DaemonSet's pods. Other workloads' pods are
// moved off a node that is down.
func (g *gatherer) readNodes() {
	if _, ok := g.obj.(*appsv1.DaemonSet); !ok {
		return
	}
	var names []string
	for _, pod := range g.Pods {
		if node := daemon.NodeOf(pod); node != "" && (g.judge.SkipNotReadyNodes || troubled(pod)) {
			names = append(names, node)
		}
	}
	unread := g.Unread
	g.Nodes = find[*corev1.Node](g, meta.MustBuiltin("", "Node"), "", byName, names)
	if !g.judge.SkipNotReadyNodes {
		g.Unread = unread // few who deploy may read nodes, and the pods say nearly as much
	}
}

func (g *gatherer) readClaims() {
	var names []string
	for _, pod := range g.podItems {
		if phase := tree.String(pod.Tree, "status", "phase"); phase == string(corev1.PodPending) || phase == "" {
			names = append(names, claimsOf(pod.Tree)...)
		}
	}
	g.Claims = find[*corev1.PersistentVolumeClaim](g, meta.MustBuiltin("", "PersistentVolumeClaim"), "", byName, names)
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
	g.StorageClasses = find[*storagev1.StorageClass](g, meta.MustBuiltin("storage.k8s.io", "StorageClass"), "", byName, classes)
}

func (g *gatherer) unboundClaims() []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(g.Claims), func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
}

func (g *gatherer) readEvents() {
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
	g.Events = find[*corev1.Event](g, meta.MustBuiltin("", "Event"), "", bySubject, names)
}

// troubled reports whether a pod is anything but ready or done.
func troubled(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return pod.DeletionTimestamp != nil || !ready && pod.Status.Phase != corev1.PodSucceeded
}

// find reads the objects of a kind that are filed under the names.
func find[T status.Object](g *gatherer, kind meta.Kind, selector string, by index, names []string) []T {
	return objectsOf[T](g.findItems(kind, selector, by, names))
}

func (g *gatherer) findItems(kind meta.Kind, selector string, by index, names []string) []*Item {
	if len(names) == 0 {
		return nil
	}
	q := query{collection: kind.Ref(g.obj.GetNamespace(), ""), labels: selector}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		q.keys = append(q.keys, key{by, name})
	}
	items, err := g.find(q)
	if err != nil {
		why := cmp.Or(strings.ToLower(string(apierrors.ReasonForError(err))), "no answer")
		g.Unread = append(g.Unread, kind.Resource+" ("+why+")")
	}
	return items
}

// find returns an error only for a read that has failed.
func (g *gatherer) find(q query) ([]*Item, error) {
	items, err := g.src.find(q)
	if errors.Is(err, ErrNotRead) {
		g.incomplete = true
		return nil, nil
	}
	g.failed = g.failed || err != nil
	return items, err
}

func namesOf[T metav1.Object](objects []T) []string {
	names := make([]string, len(objects))
	for i, obj := range objects {
		names[i] = obj.GetName()
	}
	return names
}
