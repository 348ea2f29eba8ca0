package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// reading is what was read of one workload. The lists may hold what others own.
type reading struct {
	id        resources.ID
	raw       tree.Object // nil if the workload is absent
	workload  workload
	revisions []*appsv1.ControllerRevision
	pods      []*corev1.Pod
	nodes     []*corev1.Node
	nodesErr  error // a refusal to list nodes, which leaves the rest of use
}

func newReading(id resources.ID, raw tree.Object) (r reading, selector string, err error) {
	r = reading{id: id, raw: raw, workload: daemonSet{&appsv1.DaemonSet{}}}
	if id.Kind == statefulSetKind {
		r.workload = statefulSet{&appsv1.StatefulSet{}}
	}
	object := r.workload.facts().object
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw, object); err != nil {
		return r, "", fmt.Errorf("the server's answer is not a %s: %w", id.Kind, err)
	}
	selector, _ = observe.PodSelector(object)
	return r, selector, nil
}

// snapshot reads one workload that must exist.
func (c *call) snapshot(ctx context.Context, id resources.ID) (*Snapshot, error) {
	raw, err := c.api.Get(ctx, refOf(id))
	if err != nil {
		return nil, named(id, err)
	}
	s, err := c.readAround(id, raw, observe.NewServer(ctx, c.api))
	return s, named(id, err)
}

// snapshots reads several workloads, and the nodes once. An absent one is nil.
func (c *call) snapshots(from observe.Lister, ids []resources.ID) ([]*Snapshot, error) {
	found := make([]*Snapshot, len(ids))
	for i, id := range ids {
		raw, err := from.Find(refOf(id))
		if err == nil && raw != nil {
			found[i], err = c.readAround(id, raw, from)
		}
		if err != nil {
			return nil, named(id, err)
		}
	}
	return found, nil
}

func (c *call) readAround(id resources.ID, raw tree.Object, from observe.Lister) (*Snapshot, error) {
	r, selector, err := newReading(id, raw)
	if err != nil {
		return nil, err
	}
	scopes := []observe.Scope{revisionsOf(id, selector), {Collection: meta.MustBuiltin("", "Pod").Ref(id.Namespace, ""), Labels: selector}}
	if id.Kind == daemonSetKind { // A StatefulSet needs no right outside its namespace.
		scopes = append(scopes, observe.Scope{Collection: meta.MustBuiltin("", "Node").Ref("", "")})
	}
	lists := from.List(scopes...)
	for _, nodes := range lists[2:] {
		r.nodes, r.nodesErr = observe.OfType[*corev1.Node](nodes), nodes.Err
	}
	revisions, pods := lists[0], lists[1]
	if err := cmp.Or(revisions.Err, pods.Err, unlessForbidden(r.nodesErr)); err != nil {
		return nil, err
	}
	r.revisions, r.pods = observe.OfType[*appsv1.ControllerRevision](revisions), observe.OfType[*corev1.Pod](pods)
	return r.snapshot(c.now()), nil
}

func revisionsOf(id resources.ID, selector string) observe.Scope {
	return observe.Scope{Collection: meta.MustBuiltin(appsv1.GroupName, "ControllerRevision").Ref(id.Namespace, ""), Labels: selector}
}

func unlessForbidden(err error) error {
	if errors.Is(err, jujuerrors.Forbidden) {
		return nil
	}
	return err
}

// eventsAbout reads the events of a few objects. They only add detail, so what cannot be read is left out.
func (c *call) eventsAbout(ctx context.Context, namespace string, names []string) []*corev1.Event {
	scopes := make([]observe.Scope, len(names))
	for i, name := range names {
		scopes[i] = observe.EventsAbout(namespace, name)
	}
	var events []*corev1.Event
	for _, list := range observe.NewServer(ctx, c.api).List(scopes...) {
		events = append(events, observe.OfType[*corev1.Event](list)...)
	}
	return events
}
