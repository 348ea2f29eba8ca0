package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

const (
	changeCauseAnnotation = "kubernetes.io/change-cause"
	// observeTimeout bounds the wait for the controller to see a spec, before a step that needs its revision.
	observeTimeout = 30 * time.Second
)

// Revision is one template that a workload has had.
type Revision struct {
	// Number rises with each change. A template that comes back gets a new one.
	Number int64 `json:"number"`
	// Name is that of the ControllerRevision.
	Name string `json:"name"`
	// Hash is the controller-revision-hash label of its pods.
	Hash    string `json:"hash"`
	Current bool   `json:"current"`
	// Created is when the template was first seen.
	Created time.Time `json:"created"`
	// ChangeCause is the kubernetes.io/change-cause annotation that the workload had then.
	ChangeCause string                 `json:"changeCause,omitempty"`
	Template    corev1.PodTemplateSpec `json:"-"`
}

func newRevision(w workload, r *appsv1.ControllerRevision, current bool) Revision {
	var patch appsv1.DaemonSet             // A StatefulSet has its template in the same place.
	_ = json.Unmarshal(r.Data.Raw, &patch) // the number is of use without the template
	return Revision{
		Number: r.Revision, Name: r.Name, Hash: w.hashOf(r), Current: current, Created: r.CreationTimestamp.Time,
		ChangeCause: r.Annotations[changeCauseAnnotation], Template: patch.Spec.Template,
	}
}

// currentRevision is nil also when the revisions were read at another moment than the workload.
func currentRevision(w workload, revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision {
	r := w.latestRevision(revisions)
	if r == nil || len(r.Data.Raw) > 0 && !equality.Semantic.DeepEqual(newRevision(w, r, true).Template, *w.facts().template) {
		return nil
	}
	return r
}

// templateIn returns a revision's template, with any fields that the Go type lacks.
func templateIn(r *appsv1.ControllerRevision) (tree.Object, error) {
	patch, err := tree.Decode(r.Data.Raw)
	template := tree.Without(tree.Map(patch, "spec", "template"), "$patch")
	if err != nil || len(template) == 0 {
		return nil, notValid("ControllerRevision %s holds no template", r.Name)
	}
	return template, nil
}

// History returns the revisions that the cluster keeps of a workload, oldest
// first, numbered as `kubectl rollout history` numbers them.
func History(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) ([]Revision, error) {
	c, id, err := callOn(ctx, client, id, opts)
	if err != nil {
		return nil, err
	}
	r, err := c.readHistory(ctx, id)
	if err != nil {
		return nil, named(id, err)
	}
	current := currentRevision(r.workload, r.revisions)
	history := make([]Revision, len(r.revisions))
	for i, revision := range r.revisions {
		history[i] = newRevision(r.workload, revision, revision == current)
	}
	return history, nil
}

// readHistory reads the workload and its own revisions, oldest first.
func (c *call) readHistory(ctx context.Context, id resources.ID) (reading, error) {
	raw, err := c.api.Get(ctx, refOf(id))
	if err != nil {
		return reading{}, err
	}
	r, selector, err := newReading(id, raw)
	if err != nil {
		return reading{}, err
	}
	all := observe.NewServer(ctx, c.api).List(revisionsOf(id, selector))[0]
	r.revisions = ownedBy(r.workload.facts().object, observe.OfType[*appsv1.ControllerRevision](all))
	slices.SortFunc(r.revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return r, all.Err
}

// awaitHistory is readHistory once the latest template has its revision.
func (c *call) awaitHistory(ctx context.Context, id resources.ID) (r reading, err error) {
	observed, err := c.api.Poll(ctx, min(c.timeout, observeTimeout), func() (bool, error) {
		r, err = c.readHistory(ctx, id)
		return err == nil && (currentRevision(r.workload, r.revisions) != nil || !c.api.Real()), err
	})
	if err == nil && !observed {
		err = ofKind(jujuerrors.Timeout, "%s", notObserved)
	}
	return r, err
}

const notObserved = "its controller has not seen the latest spec"

// Undo gives a workload the template of a revision in its [History], or with 0
// that of the one before the current, as `kubectl rollout undo` does. It does
// not wait for the pods. An unknown revision is NotFound. During a canary it is
// [resources.ErrConflict]: use [Abort]. So is 0 if it stands for a canary that was taken back.
func Undo(ctx context.Context, client kubernetes.Interface, id resources.ID, revision int64, opts ...Option) (resources.Change, error) {
	c, id, err := callOn(ctx, client, id, opts)
	if err != nil {
		return resources.Change{}, err
	}
	change, err := c.undo(ctx, id, revision)
	return change, named(id, err)
}

func (c *call) undo(ctx context.Context, id resources.ID, number int64) (resources.Change, error) {
	r, err := c.awaitHistory(ctx, id)
	if err = cmp.Or(refuseInCanary(r.raw), err); err != nil {
		return resources.Change{}, err
	}
	to, err := pickRevision(r.revisions, number)
	if err != nil {
		return resources.Change{}, err
	}
	template, err := templateIn(to)
	if err != nil {
		return resources.Change{}, err
	}
	return c.edit(ctx, id, func(live tree.Object) (tree.Object, error) {
		switch err := refuseInCanary(live); {
		case err != nil || tree.Equal(tree.Map(live, "spec", "template"), template):
			return live, err
		case canary.TemplateOf(live) != canary.TemplateOf(r.raw):
			return nil, conflict("another writer has changed the template since its history was read")
		}
		return canary.Rewind(live, template, to.Annotations), nil
	})
}

func pickRevision(history []*appsv1.ControllerRevision, number int64) (*appsv1.ControllerRevision, error) {
	switch {
	case number < 0:
		return nil, notValid("the revision must not be negative")
	case number == 0 && len(history) < 2:
		return nil, ofKind(jujuerrors.NotFound, "there is no earlier revision to go back to")
	case number == 0 && wasTakenBack(history[len(history)-2], history[len(history)-1]):
		return nil, conflict("the revision before the current one, %d, is that of a canary which was aborted or undone; give the number of the one that you want", history[len(history)-2].Revision)
	case number == 0:
		return history[len(history)-2], nil
	}
	var kept []string
	for _, r := range history {
		if r.Revision == number {
			return r, nil
		}
		kept = append(kept, fmt.Sprint(r.Revision))
	}
	slices.Reverse(kept)
	return nil, ofKind(jujuerrors.NotFound, "there is no revision %d; the history has %s", number, cmp.Or(some(kept), "none"))
}

// wasTakenBack reports whether a revision came with a canary, and the workload has since returned to where that began.
// The controller copies the annotations of a workload to a new revision.
func wasTakenBack(previous, current *appsv1.ControllerRevision) bool {
	state, err := canary.Decode(previous.Annotations[stored.CanaryAnnotation])
	return err == nil && state.From.Name == current.Name
}

func heldByOnDelete(workload tree.Object) bool {
	return tree.String(workload, "spec", "updateStrategy", "type") == string(appsv1.OnDeleteDaemonSetStrategyType)
}

func refuseInCanary(live tree.Object) error {
	if canary.Text(live) != "" {
		return conflict("a canary is in progress; promote or abort it first")
	}
	return nil
}
