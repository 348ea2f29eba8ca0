package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// endingGrace is how long a promotion or an abort bears with a pod that is kept from starting.
const endingGrace = time.Minute

// promoting returns the next step of a promotion. The state stays until the
// end, so that an abort is possible for as long as something can go wrong.
func (d *driver) promoting(ctx context.Context, s *Snapshot) step {
	live := s.where(Node.isUp)
	behind := filter(live, func(n Node) bool { return !n.isUpToDate() })
	switch {
	case !d.state.IsOnTrial(s.raw):
		return finish(errOtherTemplate())
	case d.state.New.OnDelete():
		return d.releasing(s, d.state.New, Promoted,
			fmt.Sprintf("its own strategy is OnDelete, so the old pods on %s stay until they are deleted", plural(len(outdated(live)), "node")), nil)
	case heldByOnDelete(s.raw):
		return finish(conflict("someone else has set the update strategy to OnDelete during the promotion; pause the canary, then resume or abort it"))
	case s.Revision != nil && len(behind) == 0 && s.accountsForAllNodes(live):
		return d.releasing(s, d.state.New, Promoted, "the new revision is on "+plural(len(live), "node")+leftOut(s), nil)
	}
	d.say("the new revision is ready on %d of %s", len(live)-len(behind), plural(len(live), "node"))
	if err := d.stuck(ctx, s, behind, len(live)-len(behind)); err != nil {
		return finish(fmt.Errorf("the promotion %w; abort the canary, or promote it again", err))
	}
	return nil
}

// accountsForAllNodes reports whether the live nodes, with those that are down, are all that the controller counts.
func (s *Snapshot) accountsForAllNodes(live []Node) bool {
	return len(live) > 0 && len(live)+len(s.NotReady()) >= int(s.DaemonSet.Status.DesiredNumberScheduled)
}

func leftOut(s *Snapshot) string {
	if down := s.NotReady(); len(down) > 0 {
		return "; not waited for, as NotReady: " + some(namesOf(down))
	}
	return ""
}

// stuck returns why it is no use to wait longer for some nodes, or nil.
func (d *driver) stuck(ctx context.Context, s *Snapshot, nodes []Node, progress int) error {
	causes := restrict(d.failures(s), nodes)
	if len(causes) == 0 {
		causes = d.lastingTroubles(ctx, s, nodes, endingGrace)
	}
	switch {
	case len(causes) > 0:
		return ofKind(resources.ErrStuck, "is stuck: %s", describe(causes))
	case !d.overdue(progress):
		return nil
	case s.Revision == nil:
		return ofKind(jujuerrors.Timeout, "has made no progress for %s: %s", d.timeout, notObserved)
	}
	return ofKind(jujuerrors.Timeout, "%s", because(fmt.Sprintf("has made no progress for %s", d.timeout), s.whyNot(nodes, d.withEvents(ctx)(s))))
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
	err = d.swap(ctx, s, func(ds tree.Object) tree.Object {
		return state.Store(tree.With(state.Revert(ds), template, "spec", "template"))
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
	left := filter(s.Pods(), func(p Pod) bool { return d.abandoned(p) && !p.Terminating })
	awaited := s.where(d.returning)
	if wave := d.wave(s, len(awaited)); len(wave) > 0 && s.Revision != nil {
		return d.writing(func(ctx context.Context) error { return d.replace(ctx, wave) })
	}
	const done = "no pod of the new revision is left"
	if s.Revision != nil && len(left)+len(awaited) == 0 {
		return d.releasing(s, d.state.Old, Aborted, done+leftOut(s), nil)
	}
	d.say("%s to return to the old revision", plural(len(left)+len(awaited), "node"))
	switch err := d.stuck(ctx, s, awaited, len(d.touched)-len(awaited)); {
	case err == nil:
		return nil
	case s.Revision != nil && len(left) == 0:
		return d.releasing(s, d.state.Old, Aborted, "every pod of the new revision has been deleted",
			fmt.Errorf("the canary is aborted, but the return to the old revision %w", err))
	default:
		return finish(fmt.Errorf("the abort %w; abort the canary again to go on", err))
	}
}

// abandoned reports whether a pod has a template from after the canary began.
// Each such revision has a higher number than the old one had, even one that came back.
func (d *driver) abandoned(p Pod) bool { return !p.Current && p.Revision > d.state.From.Number }

// returning reports whether a node has lost its new pod, and the old one is not available yet.
func (d *driver) returning(n Node) bool {
	if !n.isUp() || n.isUpToDate() {
		return false
	}
	pod := n.Pod()
	if pod != nil && !pod.Current {
		return pod.Terminating && (d.abandoned(*pod) || slices.Contains(d.state.Nodes, n.Name))
	}
	return d.touched[n.Name] || slices.Contains(d.state.Nodes, n.Name)
}

// wave returns the nodes whose new pods may go now, with only those pods.
func (d *driver) wave(s *Snapshot, returning int) []Node {
	room := max(len(d.state.Nodes), maxUnavailable(d.state.Old, len(s.Nodes))) - returning
	var urgent, serving []Node
	for _, n := range s.Nodes {
		covered := n.isUpToDate() // by the other pod of a surge
		switch n.Pods = filter(n.Pods, func(p Pod) bool { return d.abandoned(p) && !p.Terminating }); {
		case len(n.Pods) == 0:
		case covered || !n.Pods[0].Available || slices.Contains(d.state.Nodes, n.Name):
			urgent = append(urgent, n)
		default:
			serving = append(serving, n)
		}
	}
	return append(urgent, serving[:min(len(serving), max(room-len(urgent), 0))]...)
}

func maxUnavailable(settings canary.Settings, nodes int) int {
	amount := intstr.Parse(fmt.Sprint(tree.At(settings.Strategy, "rollingUpdate", "maxUnavailable")))
	n, _ := intstr.GetScaledValueFromIntOrPercent(&amount, nodes, true) // 0 if there is none
	return n
}

func (d *driver) replace(ctx context.Context, nodes []Node) error {
	var pods []Pod
	for _, n := range nodes {
		d.touched[n.Name], pods = true, append(pods, n.Pods...)
	}
	return d.deletePods(ctx, pods)
}
