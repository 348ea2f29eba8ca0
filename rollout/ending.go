package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// endingGrace is how long a promotion or an abort bears with a pod that is kept from starting.
const endingGrace = time.Minute

func leftOut(s *Snapshot) string {
	if down := s.slotsWhere(func(sl slot) bool { return sl.down }); len(down) > 0 {
		return "; not waited for, as NotReady: " + some(namesOf(down))
	}
	return ""
}

// stuck returns why it is no use to wait longer for some slots, or nil.
func (d *driver) stuck(ctx context.Context, s *Snapshot, slots []slot, progress int) error {
	causes := restrict(allowanceIn(d.state).failures(s), slots)
	if len(causes) == 0 {
		causes = d.lastingTroubles(ctx, s, slots, endingGrace)
	}
	switch {
	case len(causes) > 0:
		return ofKind(resources.ErrStuck, "is stuck: %s", s.describe(causes))
	case !d.overdue(progress):
		return nil
	case s.Revision == nil:
		return ofKind(jujuerrors.Timeout, "has made no progress for %s: %s", d.timeout, notObserved)
	}
	return ofKind(jujuerrors.Timeout, "%s", s.because(fmt.Sprintf("has made no progress for %s", d.timeout), s.whyNot(slots, d.withEvents(ctx)(s))))
}

// releasing is the last step. It ends the call with err.
func (d *driver) releasing(s *Snapshot, settings canary.Settings, phase Phase, message string, err error) step {
	return d.writing(func(ctx context.Context) error { return cmp.Or(d.release(ctx, s, settings, phase, message), err) })
}

// rewind is the first write of an abort. The strategy stays OnDelete, so that
// the controller's pace, or a pod that never gets ready, holds nothing up.
func (d *driver) rewind(ctx context.Context, s *Snapshot, state canary.State) error {
	i := slices.IndexFunc(s.revisions, func(r *appsv1.ControllerRevision) bool { return r.Name == state.From.Name })
	if i < 0 {
		return ofKind(jujuerrors.NotFound, "its old template is gone with ControllerRevision %s; remove the annotation %s and apply the old release",
			oneLine(state.From.Name), stored.CanaryAnnotation)
	}
	template, err := templateIn(s.revisions[i])
	if err != nil {
		return err
	}
	state = inPhase(state, canary.Aborting)
	err = d.swap(ctx, s, func(workload tree.Object) tree.Object {
		return state.Store(tree.With(state.Revert(workload), template, "spec", "template"))
	})
	if err == nil {
		d.adopt(state)
	}
	return err
}

// aborting returns the next step of an abort, after rewind.
func (d *driver) aborting(ctx context.Context, s *Snapshot) step {
	if s.Revision != nil && s.Revision.Name != d.state.From.Name {
		return finish(conflict("someone else has changed the template during the abort; abort the canary again"))
	}
	if d.verdict != nil { // A hook has failed. The phase stays, since a resume must go on with the abort.
		return finish(fmt.Errorf("the abort is %w: %s; abort the canary again to go on", ErrPaused, oneLine(d.verdict.Message)))
	}
	var p pace
	if s.Revision != nil {
		if p = s.workload.restore(d, s); p.take != nil {
			return p.take
		}
		if p.left+len(p.awaited) == 0 {
			return d.releasing(s, d.state.Old, Aborted, "no pod of the new revision is left"+leftOut(s), nil)
		}
		d.say("%s to return to the old revision", s.count(p.left+len(p.awaited)))
	}
	switch err := d.stuck(ctx, s, p.awaited, p.done); {
	case err == nil:
		return nil
	case s.Revision != nil && p.left == 0 && !p.owesHook:
		return d.releasing(s, d.state.Old, Aborted, "every pod of the new revision has been deleted",
			fmt.Errorf("the canary is aborted, but the return to the old revision %w", err))
	default:
		return finish(fmt.Errorf("the abort %w; abort the canary again to go on", err))
	}
}

// abandoned reports whether a pod has a template from after the canary began.
// Each such revision has a higher number than the old one had, even one that came back.
func (d *driver) abandoned(p Pod) bool {
	return !p.Current && p.Revision > d.state.From.Number && !slices.Contains(d.state.Units.Spared, p.Object.UID)
}

// mustReturn reports whether an abort has yet to delete a pod.
func (d *driver) mustReturn(p Pod) bool { return d.abandoned(p) && !p.Terminating }
