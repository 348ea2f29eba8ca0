package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// listTimeout ends a list that a dead link would hold for ever. The server gives up after a minute.
const listTimeout = 70 * time.Second

// reading is what was read of one DaemonSet. The lists may hold what others own.
type reading struct {
	id        resources.ID
	raw       tree.Object // nil if the DaemonSet is absent
	ds        *appsv1.DaemonSet
	revisions []*appsv1.ControllerRevision
	pods      []*corev1.Pod
	nodes     []*corev1.Node
	nodesErr  error // a refusal to list nodes, which leaves the rest of use
}

func newReading(id resources.ID, raw tree.Object) (r reading, selector string, err error) {
	r = reading{id: id, raw: raw, ds: &appsv1.DaemonSet{}}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw, r.ds); err != nil {
		return r, "", fmt.Errorf("the server's answer is not a DaemonSet: %w", err)
	}
	selector, _ = observe.PodSelector(r.ds)
	return r, selector, nil
}

// snapshot reads one DaemonSet that must exist.
func (c *call) snapshot(ctx context.Context, id resources.ID) (*Snapshot, error) {
	raw, err := c.api.Get(ctx, refOf(id))
	if err != nil {
		return nil, named(id, err)
	}
	return c.readAround(ctx, id, raw, &nodeList{})
}

// snapshots reads several DaemonSets, and the nodes once. An absent one is nil.
func (c *call) snapshots(ctx context.Context, ids []resources.ID) ([]*Snapshot, error) {
	found, nodes := make([]*Snapshot, len(ids)), &nodeList{}
	for i, id := range ids {
		raw, err := c.api.Find(ctx, refOf(id))
		if err == nil && raw != nil {
			found[i], err = c.readAround(ctx, id, raw, nodes)
		}
		if err != nil {
			return nil, named(id, err)
		}
	}
	return found, nil
}

// nodeList is the nodes, once they have been read.
type nodeList struct {
	read  bool
	items []*corev1.Node
	err   error
}

// readAround sends three lists. They are not paged, so that their number does
// not grow with the cluster, and typed, since protobuf takes a fraction of the time.
func (c *call) readAround(ctx context.Context, id resources.ID, raw tree.Object, nodes *nodeList) (*Snapshot, error) {
	r, selector, err := newReading(id, raw)
	if err != nil {
		return nil, named(id, err)
	}
	lists, ctx := errgroup.WithContext(ctx)
	lists.Go(func() (err error) {
		r.revisions, err = c.listRevisions(ctx, id.Namespace, selector)
		return err
	})
	lists.Go(func() (err error) {
		r.pods, err = list(ctx, c, "pods", metav1.ListOptions{LabelSelector: selector}, c.client.CoreV1().Pods(id.Namespace).List,
			func(l *corev1.PodList) []corev1.Pod { return l.Items })
		return err
	})
	if !nodes.read {
		nodes.items, nodes.err = list(ctx, c, "nodes", metav1.ListOptions{}, c.client.CoreV1().Nodes().List,
			func(l *corev1.NodeList) []corev1.Node { return l.Items })
		nodes.read = true
	}
	if err := cmp.Or(lists.Wait(), unlessForbidden(nodes.err)); err != nil {
		return nil, named(id, err)
	}
	r.nodes, r.nodesErr = nodes.items, nodes.err
	return r.snapshot(c.now()), nil
}

func unlessForbidden(err error) error {
	if errors.Is(err, jujuerrors.Forbidden) {
		return nil
	}
	return err
}

func (c *call) listRevisions(ctx context.Context, namespace, selector string) ([]*appsv1.ControllerRevision, error) {
	return list(ctx, c, "controller revisions", metav1.ListOptions{LabelSelector: selector}, c.client.AppsV1().ControllerRevisions(namespace).List,
		func(l *appsv1.ControllerRevisionList) []appsv1.ControllerRevision { return l.Items })
}

// eventsAbout reads the events of a few objects. They only add detail, so what cannot be read is left out.
func (c *call) eventsAbout(ctx context.Context, namespace string, names []string) []*corev1.Event {
	var events []*corev1.Event
	for _, name := range names {
		opts := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.name", name).String()}
		found, err := list(ctx, c, "events", opts, c.client.CoreV1().Events(namespace).List,
			func(l *corev1.EventList) []corev1.Event { return l.Items })
		if err != nil {
			break
		}
		events = append(events, found...)
	}
	return events
}

// list retries what is transient.
func list[List, Item any](
	ctx context.Context, c *call, what string, opts metav1.ListOptions,
	send func(context.Context, metav1.ListOptions) (List, error), itemsOf func(List) []Item,
) ([]*Item, error) {
	var answer List
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		answer, err = send(ctx, opts)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", what, err)
	}
	items := itemsOf(answer)
	pointers := make([]*Item, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers, nil
}

// retry is kube's Try for a request of the typed clients.
func (c *call) retry(ctx context.Context, send func(context.Context) error) error {
	return c.api.Try(ctx, func() error {
		if err := ctx.Err(); err != nil {
			return kube.Classify(err)
		}
		bounded, cancel := context.WithTimeout(kube.Quiet(ctx), listTimeout)
		defer cancel()
		return kube.Classify(send(bounded))
	})
}

// mirrored is snapshots from watches, with no request.
func (c *call) mirrored(m *observe.Mirror, ids []resources.ID) ([]*Snapshot, error) {
	found := make([]*Snapshot, len(ids))
	for i, id := range ids {
		raw, err := m.Find(refOf(id))
		if err != nil {
			return nil, err
		}
		if raw == nil {
			continue
		}
		r, selector, err := newReading(id, raw)
		revisions, revisionsErr := m.List(kube.MustBuiltin(appsv1.GroupName, "ControllerRevision"), id.Namespace, selector)
		pods, podsErr := m.List(kube.MustBuiltin("", "Pod"), id.Namespace, selector)
		nodes, nodesErr := m.List(kube.MustBuiltin("", "Node"), "", "")
		if err := cmp.Or(err, revisionsErr, podsErr, unlessForbidden(nodesErr)); err != nil {
			return nil, err
		}
		r.revisions, r.pods = typed[*appsv1.ControllerRevision](revisions), typed[*corev1.Pod](pods)
		r.nodes, r.nodesErr = typed[*corev1.Node](nodes), nodesErr
		found[i] = r.snapshot(c.now())
	}
	return found, nil
}

func typed[T status.Object](objects []status.Object) []T {
	out := make([]T, 0, len(objects))
	for _, obj := range objects {
		if t, ok := obj.(T); ok {
			out = append(out, t)
		}
	}
	return out
}
