package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/tree"
)

// try deletes the old pods on the chosen nodes, all at once.
func (daemonSet) try(d *driver, s *Snapshot) pace {
	old := outdated(s.chosen(d.state))
	if len(old) == 0 {
		return pace{}
	}
	return pace{take: d.writing(func(ctx context.Context) error { return d.deletePods(ctx, old) })}
}

// promote waits for the controller, which has the declared strategy back.
func (ds daemonSet) promote(ctx context.Context, d *driver, s *Snapshot) step {
	live := s.slotsWhere(slot.isUp)
	behind := filter(live, func(n slot) bool { return !n.isUpToDate() })
	accountsForAllNodes := len(live) > 0 && len(live)+len(s.NotReady()) >= int(ds.Status.DesiredNumberScheduled)
	switch {
	case !d.state.IsOnTrial(s.raw):
		return finish(errOtherTemplate())
	case d.state.New.OnDelete():
		return d.releasing(s, d.state.New, Promoted,
			fmt.Sprintf("its own strategy is OnDelete, so the old pods on %s stay until they are deleted", s.count(len(outdated(live)))), nil)
	case heldByOnDelete(s.raw):
		return finish(conflict("someone else has set the update strategy to OnDelete during the promotion; pause the canary, then resume or abort it"))
	case s.Revision != nil && len(behind) == 0 && accountsForAllNodes:
		return d.releasing(s, d.state.New, Promoted, "the new revision is on "+s.count(len(live))+leftOut(s), nil)
	}
	d.say("the new revision is ready on %d of %s", len(live)-len(behind), s.count(len(live)))
	if err := d.stuck(ctx, s, behind, len(live)-len(behind)); err != nil {
		return finish(fmt.Errorf("the promotion %w; abort the canary, or promote it again", err))
	}
	return nil
}

// restore deletes the pods of the new revision in waves.
func (daemonSet) restore(d *driver, s *Snapshot) pace {
	awaited := s.slotsWhere(d.returning)
	p := pace{awaited: awaited, left: len(filter(s.Pods(), d.mustReturn)), done: len(d.touched) - len(awaited)}
	if wave := d.wave(s, len(awaited)); len(wave) > 0 {
		p.take = d.writing(func(ctx context.Context) error { return d.replace(ctx, wave) })
	}
	return p
}

// returning reports whether a node has lost its new pod, and the old one is not available yet.
func (d *driver) returning(n slot) bool {
	if !n.isUp() || n.isUpToDate() {
		return false
	}
	pod := n.pod()
	if pod != nil && !pod.Current {
		return pod.Terminating && (d.abandoned(*pod) || slices.Contains(d.state.Nodes, n.name))
	}
	return d.touched[n.name] || slices.Contains(d.state.Nodes, n.name)
}

// wave returns the nodes whose new pods may go now, with only those pods.
func (d *driver) wave(s *Snapshot, returning int) []slot {
	room := max(len(d.state.Nodes), maxUnavailable(d.state.Old, len(s.slots))) - returning
	var urgent, serving []slot
	for _, n := range s.slots {
		covered := n.isUpToDate() // by the other pod of a surge
		switch n.pods = filter(n.pods, d.mustReturn); {
		case len(n.pods) == 0:
		case covered || !n.isAvailable() || slices.Contains(d.state.Nodes, n.name):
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

func (d *driver) replace(ctx context.Context, nodes []slot) error {
	var pods []Pod
	for _, n := range nodes {
		d.touched[n.name], pods = true, append(pods, n.pods...)
	}
	return d.deletePods(ctx, pods)
}
