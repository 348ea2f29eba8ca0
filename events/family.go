package events

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
)

// concurrency bounds the workloads that are read at once.
const concurrency = 16

// member identifies a pod or one of its owners.
type member struct{ kind, namespace, name, uid string }

func memberOf(ref corev1.ObjectReference) member {
	return member{ref.Kind, ref.Namespace, ref.Name, string(ref.UID)}
}

// ref returns the address of a pod or a built-in workload, and is false for any other kind.
func (m member) ref() (meta.Ref, bool) {
	group, known := map[string]string{
		"Pod": "", "ReplicationController": "", "ReplicaSet": "apps", "Deployment": "apps", "StatefulSet": "apps", "DaemonSet": "apps",
		"Job": "batch", "CronJob": "batch",
	}[m.kind]
	if !known || m.namespace == "" || m.name == "" {
		return meta.Ref{}, false
	}
	return meta.MustBuiltin(group, m.kind).Ref(m.namespace, m.name), true
}

// is reports whether m is obj. A kubelet knows a static pod by a UID of its
// own, which the pod that mirrors it in the API has in an annotation.
func (m member) is(obj tree.Object) bool {
	static := tree.Annotation(obj, corev1.MirrorPodAnnotationKey)
	return obj != nil && (tree.UID(obj) == m.uid || static != "" && static == m.uid)
}

// family knows which objects are, or descend from, those in a reader's queries.
type family struct {
	api      *kube.API
	root     Query
	subjects map[subject]Query
	included map[member]bool
	// ahead holds what was read in bulk for the events of the last list.
	ahead map[meta.Ref]observe.Found
}

func newFamily(api *kube.API, root Query, subjects map[subject]Query) *family {
	return &family{api: api, root: root, subjects: subjects, included: map[member]bool{}}
}

// read fetches in bulk the pods, and the workloads that a list of events is about.
func (f *family) read(ctx context.Context, events []corev1.Event) error {
	podKind := meta.MustBuiltin("", "Pod")
	pods, err := observe.Scope{Collection: podKind.Ref(f.root.Namespace, ""), Labels: f.root.PodSelector}.List(ctx, f.api)
	if err != nil {
		return fmt.Errorf("finding its pods: %w", err)
	}
	clear(f.included)
	f.ahead = map[meta.Ref]observe.Found{}
	var workloads []meta.Ref
	for _, e := range events {
		ref, known := memberOf(e.InvolvedObject).ref()
		if _, seen := f.ahead[ref]; !known || seen || !f.mayInclude(ref.Kind.Kind) {
			continue
		}
		if f.ahead[ref] = (observe.Found{}); ref.Kind != podKind {
			workloads = append(workloads, ref)
		}
	}
	for _, pod := range pods.Items {
		f.ahead[podKind.Ref(tree.Namespace(pod), tree.Name(pod))] = observe.Found{Object: pod}
	}
	for i, found := range observe.FindAll(ctx, f.api, workloads, concurrency) {
		f.ahead[workloads[i]] = found
	}
	// A pod's last events can come after it has gone.
	for _, pod := range pods.Items {
		if _, err := f.has(ctx, member{"Pod", tree.Namespace(pod), tree.Name(pod), tree.UID(pod)}); err != nil {
			return err
		}
	}
	return nil
}

// forgetAhead makes later lookups go to the server, where a name may have come back.
func (f *family) forgetAhead() { f.ahead = nil }

// includes reports whether the subject of an event belongs to the family. One
// that may not be read is taken not to, since nothing says that it does.
func (f *family) includes(ctx context.Context, about corev1.ObjectReference) (bool, error) {
	m := memberOf(about)
	included, err := f.has(ctx, m)
	if apierrors.IsForbidden(err) && (m.kind != "Pod" || f.root.Kind == "Pod") {
		f.included[m] = false
		return false, nil
	}
	return included, err
}

func (f *family) has(ctx context.Context, m member) (bool, error) {
	ref, readable := m.ref()
	if included, known := f.included[m]; known || !readable || !f.mayInclude(m.kind) {
		return included, nil
	}
	found, read := f.ahead[ref]
	if !read {
		found.Object, found.Err = f.api.Find(ctx, ref)
	}
	if found.Err != nil {
		return false, fmt.Errorf("finding its pods: %w", found.Err)
	}
	if f.included[m] = false; !m.is(found.Object) { // which also ends a cycle of owners
		return false, nil
	}
	included, err := f.descends(ctx, found.Object)
	if f.included[m] = included; err != nil {
		delete(f.included, m)
	}
	return included, err
}

func (f *family) isRoot(m member) bool {
	q, wanted := f.subjects[subject{m.kind, m.name}]
	return wanted && (q.OwnedPods || q.Kind == "Pod") && (q.UID == "" || m.uid == string(q.UID))
}

func (f *family) descends(ctx context.Context, obj tree.Object) (bool, error) {
	if f.root.Kind == "Pod" {
		return f.isRoot(member{kind: "Pod", name: tree.Name(obj), uid: tree.UID(obj)}), nil
	}
	for _, ref := range tree.Maps(obj, "metadata", "ownerReferences") {
		owner := member{tree.String(ref, "kind"), tree.Namespace(obj), tree.String(ref, "name"), tree.String(ref, "uid")}
		if f.isRoot(owner) {
			return true, nil
		}
		if included, err := f.has(ctx, owner); included || err != nil {
			return included, err
		}
	}
	return false, nil
}

// mayInclude saves looking up kinds that a built-in workload never has below it.
func (f *family) mayInclude(kind string) bool {
	switch f.root.Kind {
	case "Pod", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "Node":
		return kind == "Pod"
	case "Deployment":
		return kind == "Pod" || kind == "ReplicaSet"
	case "CronJob":
		return kind == "Pod" || kind == "Job"
	}
	return true
}
