package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// stateLimit leaves half of what an object's annotations may hold to others.
const stateLimit = 128 << 10

// StartCanary applies a workload that exists so that only a few pods get its new
// template: a DaemonSet's on some healthy nodes, all at once, or a StatefulSet's
// highest unit that does not match [Last]. It waits for those pods, lets them
// [Soak], and then does what [Promote] does, unless it is [Manual].
//
// It pauses, with a [*PausedError], when a pod of the new revision
// crashes more often than [MaxRestarts] allows, cannot pull its image,
// cannot be created, scheduled or set up, is not ready within the [Timeout], or
// fails the [Check] or a hook. The pods then stay as they are, to be looked at.
//
// A change of a DaemonSet's nodeSelector, required node affinity, tolerations or nodeName,
// or of a StatefulSet's replicas, ordinals or retention of claims, is
// [ErrNotContained], and nothing is written. A template that does not change is
// applied and waited for, and the phase is [Unneeded]. If a canary of the same
// template is in progress, the call carries it on with its first nodes and
// limits, unless it is paused. One of another template is [resources.ErrConflict].
//
// app is the workload alone, or a whole application in which one DaemonSet's template
// changes, or else one StatefulSet's. An option that is for one of those kinds picks that kind.
// Of the other objects, new ConfigMaps, Secrets, accounts and
// roles are created first. Any other difference is [ErrOthersDiffer] without [ApplyOthers].
func StartCanary(ctx context.Context, client kubernetes.Interface, app []resources.Resource, opts ...Option) (Canary, error) {
	c, err := newCall(ctx, client, opts,
		driving("WithApplyOption", "Nodes", "NodeSelector", "SpreadOver", "Soak", "Manual", "MaxRestarts", "ApplyOthers", "Check")...)
	if err != nil {
		return Canary{}, err
	}
	c.namespace = resources.ResolveApply(c.applyOptions()...).Namespace
	subject, id, others, err := c.subjectOf(ctx, app)
	if err != nil {
		return Canary{ID: id}, err
	}
	st := &starter{driver: newDriver(c, id), subject: subject, others: others}
	backoff := c.api.Backoff()
	for err = st.start(ctx); errors.Is(err, errStale); err = st.start(ctx) {
		if err = backoff.Contend(ctx, conflict("other writers kept changing it")); err != nil {
			break
		}
	}
	return st.drive(ctx, err)
}

// starter begins one canary.
type starter struct {
	*driver
	subject resources.Resource
	others  []resources.Resource // nil once they have been applied
}

// preview is the workload around a plain Apply, as the server would store it.
type preview struct{ before, after tree.Object }

func (p preview) changesTemplate() bool {
	return p.before != nil && canary.TemplateOf(p.before) != canary.TemplateOf(p.after)
}

// preview asks the server, since only it knows which differences its defaults make up for.
func (c *call) preview(ctx context.Context, subject resources.Resource) (preview, error) {
	if runner, ok := subject.(resources.DryRunner); !ok || !runner.CanDryRun(subject) {
		return preview{}, named(subject.ID(), ofKind(jujuerrors.NotSupported, "a canary needs a dry run, and a %T is no resources.DryRunner", subject))
	}
	change, err := subject.Apply(run.With(ctx, run.Run{DryRun: true, Directive: &goal.Directive{ID: meta.ID(subject.ID()), Canary: &goal.Canary{}}}), c.client, c.inPlace(resources.DryRun(true))...)
	switch {
	case errors.Is(err, resources.ErrImmutable):
		return preview{}, jujuerrors.WithType(err, ErrNotContained)
	case err != nil || change.Before == nil || change.After == nil:
		return preview{}, err
	}
	return preview{change.Before.Object, change.After.Object}, nil
}

// inPlace returns the options of an Apply that never recreates, which would replace every pod.
func (c *call) inPlace(more ...resources.ApplyOption) []resources.ApplyOption {
	return slices.Concat(c.applyOptions(), more, []resources.ApplyOption{resources.Recreate(false)})
}

func (c *call) dryRun() bool { return resources.ResolveApply(c.apply...).DryRun }

// start checks everything before its first write. It is errStale if the workload changes meanwhile.
func (st *starter) start(ctx context.Context) error {
	st.result.Warnings = nil
	if _, err := st.awaitHistory(ctx, st.id); err != nil {
		return explainAbsence(err)
	}
	p, err := st.preview(ctx, st.subject)
	if err != nil {
		return err
	}
	s, err := st.snapshot(ctx, st.id)
	switch {
	case err != nil:
		return err
	case !goal.IsAsPreviewed(p.before, s.raw):
		return errStale
	case canary.Text(s.raw) != "":
		return st.carryOn(ctx, s, p)
	case !p.changesTemplate():
		return st.applyPlainly(ctx, s, p)
	}
	state, keep, err := st.plan(s, p)
	if err != nil {
		return err
	}
	if st.last != "" && !slices.ContainsFunc(s.slots, newLineup(s, state, nil).isLast) {
		st.result.Warnings = []string{fmt.Sprintf("no pod matches %q now, so no unit may be kept for the end", st.last)}
	}
	if err := st.applyOtherObjects(ctx); err != nil {
		return err
	}
	if st.dryRun() {
		st.result.Nodes, st.result.Unit = state.Nodes, state.Units.Canary
		st.end(Planned, "the new revision would go to "+some(state.Chosen()))
		return nil
	}
	return st.begin(ctx, p, state, keep)
}

func explainAbsence(err error) error {
	if errors.Is(err, jujuerrors.NotFound) {
		return errors.Join(err, errors.New("a canary needs a release that is running; apply the first one plainly"))
	}
	return err
}

// plan returns the canary's first state, and the revisionHistoryLimit that it needs, if any.
func (st *starter) plan(s *Snapshot, p preview) (canary.State, int64, error) {
	if err := s.workload.checkContained(p); err != nil {
		return canary.State{}, 0, err
	}
	if s.Revision == nil {
		return canary.State{}, 0, conflict("%s, so there is no revision for an abort to return to", notObserved)
	}
	inUse := map[int64]bool{s.Revision.Number: true}
	for _, pod := range s.Pods() {
		inUse[pod.Revision] = true
	}
	state, keep := canary.Between(p.before, p.after, len(inUse))
	if err := s.workload.choose(st.options, s, &state); err != nil {
		return canary.State{}, 0, err
	}
	state.Phase, state.Started = canary.Running, st.now().UTC()
	state.From = canary.Revision{Name: s.Revision.Name, Number: s.Revision.Number}
	state.SoakMillis, state.MaxRestarts, state.Manual, state.Checked = st.soak.Milliseconds(), st.maxRestarts, st.manual, st.check != nil
	if len(state.Encode()) > stateLimit {
		return canary.State{}, 0, notValid("the state of a canary on %s does not fit in an annotation; choose fewer", s.count(len(state.Chosen())))
	}
	return state, keep, nil
}

// changed returns those of some fields that the Apply changes.
func (p preview) changed(fields []string) []string {
	changes := merge.Fields(merge.Changes(p.before, p.after))
	return filter(fields, func(field string) bool {
		return slices.ContainsFunc(changes, func(change string) bool { return merge.Within(change, field) })
	})
}

// begin sends the declaration, OnDelete and the state in one write.
func (st *starter) begin(ctx context.Context, p preview, state canary.State, keep int64) error {
	answer, err := st.applyAs(ctx, goal.Canary{Previewed: p.before, State: &state, HistoryLimit: keep})
	if err != nil {
		return err
	}
	st.adopt(state)
	if answer == nil || state.IsOnTrial(answer) {
		return nil
	}
	// A webhook has answered the write otherwise than the dry run.
	state.Template = canary.TemplateOf(answer)
	return st.store(ctx, &Snapshot{raw: answer}, state)
}

// applyAs applies the user's workload as the canary's own write, and returns the answer.
func (st *starter) applyAs(ctx context.Context, c goal.Canary) (tree.Object, error) {
	directed := run.With(ctx, run.Run{Directive: &goal.Directive{ID: meta.ID(st.id), Canary: &c}})
	change, err := st.subject.Apply(directed, st.client, st.inPlace()...)
	if st.result.Warnings = append(st.result.Warnings, change.Warnings...); change.After == nil {
		return nil, err
	}
	return change.After.Object, err
}

// carryOn takes up the canary that is in progress, if it is of this template.
func (st *starter) carryOn(ctx context.Context, s *Snapshot, p preview) error {
	state, err := s.storedState()
	if err != nil {
		return err
	}
	state.Units = st.amendUnits(state.Units)
	switch st.adopt(state); {
	case state.Phase == canary.Aborting:
		return errAborting()
	case !state.IsOnTrial(p.after):
		return conflict("a canary of another template is in progress; promote or abort it first")
	case state.Phase == canary.Paused:
		return pausedError(st.id, state)
	case st.checkHooks(state) != nil:
		return st.checkHooks(state)
	case st.manual && !state.Manual && state.Phase != canary.Promoting:
		state.Manual = true // a request not to promote is never dropped
	}
	if err := st.applyOtherObjects(ctx); err != nil || st.dryRun() {
		st.ended = true
		return err
	}
	state.Checked = state.Checked || st.check != nil
	if state.Phase != canary.Running {
		err = st.resume(ctx, s, state)
	} else if heldByOnDelete(s.raw) {
		err = st.store(ctx, s, state)
	}
	if err != nil {
		return err
	}
	_, err = st.subject.Apply(ctx, st.client, st.inPlace()...)
	return err
}

// applyPlainly is for a declaration that has no new template to try.
func (st *starter) applyPlainly(ctx context.Context, s *Snapshot, p preview) error {
	before, after := canary.SettingsOf(p.before), canary.SettingsOf(p.after)
	if old := outdated(s.slotsWhere(func(sl slot) bool { return holdsBack(before, sl) && !holdsBack(after, sl) })); len(old) > 0 {
		change := "lowering the partition"
		if before.OnDelete() {
			change = "leaving OnDelete"
		}
		return notContained("the template is the same, and %s would replace the old pods on %s", change, s.count(len(old)))
	}
	if err := st.applyOtherObjects(ctx); err != nil {
		return err
	}
	_, err := st.applyAs(ctx, goal.Canary{Previewed: p.before})
	if err != nil {
		return err
	}
	message := "the template does not change"
	if !st.dryRun() {
		report, waitErr := st.waitActive(ctx, st.subject, st.id.Namespace, true)
		message, err = message+"; "+cmp.Or(report.Message, "its status is not known"), waitErr
	}
	st.end(Unneeded, message)
	return err
}

// holdsBack reports whether a strategy keeps the controller from replacing a slot's pod.
func holdsBack(settings canary.Settings, sl slot) bool {
	return settings.OnDelete() || sl.index < settings.Partition()
}
