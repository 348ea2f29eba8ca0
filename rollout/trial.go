package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/status"
)

// trial returns the next step of a running canary.
func (d *driver) trial(ctx context.Context, s *Snapshot) step {
	chosen := s.chosen(d.state)
	// Beside the chosen slots, these have the new revision: those that are new, or whose pod was replaced.
	awaited := s.slotsWhere(func(sl slot) bool { return sl.isUp() && sl.hasCurrentPod() && !sl.isUpToDate() })
	behind := filter(chosen, func(sl slot) bool { return !sl.isUpToDate() })
	awaited = append(awaited, filter(behind, func(sl slot) bool { return !sl.isUp() || !sl.hasCurrentPod() })...)
	if d.verdict == nil {
		d.verdict = d.judge(ctx, s, awaited)
	}
	if d.verdict != nil {
		return d.pausing(s)
	}
	if s.Revision != nil { // Until then, a pod that is deleted could come back with the old template.
		switch p := s.workload.try(d, s); {
		case p.take != nil:
			return p.take
		case len(p.awaited) > 0:
			d.say("the new revision is on trial on %s; waiting for %s", some(namesOf(chosen)), some(namesOf(p.awaited)))
			return d.pausingIfLate(ctx, s, p.awaited)
		case len(behind) == 0:
			return d.soaking(ctx, s, chosen, awaited)
		}
	}
	d.say("the new revision is ready on %d of %s: %s", len(chosen)-len(behind), plural(len(chosen), "canary "+s.facts.noun), some(namesOf(chosen)))
	return d.pausingIfLate(ctx, s, awaited)
}

// chosen returns those of the canary's slots that should still run a pod.
func (s *Snapshot) chosen(state canary.State) []slot {
	names := state.Chosen()
	return s.slotsWhere(func(sl slot) bool { return sl.wanted && slices.Contains(names, sl.name) })
}

// judge returns why the canary must pause, or nil.
func (d *driver) judge(ctx context.Context, s *Snapshot, awaited []slot) *PausedError {
	switch {
	case !d.state.IsOnTrial(s.raw):
		return &PausedError{Reason: s.facts.changed, Message: "someone else has changed the template"}
	case !heldByOnDelete(s.raw):
		return &PausedError{Reason: s.facts.changed, Message: "someone else changed the update strategy, so more pods may have the new revision"}
	}
	if deserted := s.workload.deserted(s, d.state); deserted != nil {
		return deserted
	}
	causes := allowanceIn(d.state).failures(s)
	if len(causes) == 0 {
		causes = s.restartsOver(d.state.MaxRestarts, d.state.Forgiven)
	}
	if len(causes) == 0 {
		causes = d.lastingTroubles(ctx, s, awaited, s.facts.trialGrace)
	}
	if len(causes) == 0 {
		return nil
	}
	return &PausedError{Reason: causes[0].Reason, Message: s.describe(causes), Causes: causes}
}

// pausing records the verdict.
func (d *driver) pausing(s *Snapshot) step {
	verdict := d.verdict
	return d.writing(func(ctx context.Context) error {
		state := d.paused(d.state, verdict.Reason, verdict.Message)
		if err := d.store(ctx, s, state); err != nil {
			return fmt.Errorf("the canary has failed (%s), and recording the pause: %w", state.Pause.Message, err)
		}
		paused := pausedError(d.id, state)
		paused.Causes = verdict.Causes
		return paused
	})
}

// late reports whether the pods should be ready by now. From the first soak on
// they have its length again, so that a pod that flaps cannot hold the call for ever.
func (d *driver) late() bool {
	waited := d.now().Sub(d.since)
	if d.soaked {
		waited -= d.state.Soak()
	}
	return waited >= d.timeout
}

func (d *driver) pausingIfLate(ctx context.Context, s *Snapshot, awaited []slot) step {
	if !d.late() {
		return nil
	}
	var causes []status.Cause
	message := fmt.Sprintf("its pods have not stayed ready within %s", d.timeout)
	if s.Revision == nil {
		message = notObserved
	} else {
		causes = s.whyNot(awaited, d.withEvents(ctx)(s))
	}
	d.verdict = &PausedError{Reason: ReasonTimeout, Message: s.because(message, causes), Causes: causes}
	return d.pausing(s)
}

// soaking returns the next step once the pods in the chosen slots are available.
func (d *driver) soaking(ctx context.Context, s *Snapshot, chosen, awaited []slot) step {
	if !d.soaked {
		d.soaked, d.since = true, d.now()
	}
	state, pods := d.state, fingerprint(chosen)
	isSoaking := state.Soaking != nil && state.Soaking.Pods == pods && !state.Soaking.Since.After(d.now())
	if state.Soak() > 0 && !isSoaking {
		if pause := d.pausingIfLate(ctx, s, awaited); pause != nil {
			return pause
		}
		state.Soaking = &canary.Soaking{Since: d.now().UTC(), Pods: pods}
		return d.storing(s, state)
	}
	if state.Soak() > 0 && d.now().Sub(state.Soaking.Since) < state.Soak() {
		d.say("soaking for %s on %s", state.Soak(), some(namesOf(chosen)))
		if d.now().Sub(d.checked) >= probeInterval && !d.passesCheck(ctx, s) && d.verdict != nil {
			return d.pausing(s)
		}
		return nil
	}
	if len(awaited) > 0 {
		d.say("waiting for the new revision on %s", some(namesOf(awaited)))
		return d.pausingIfLate(ctx, s, awaited)
	}
	return d.passing(s)
}

// passing is the step at the end of the soak.
func (d *driver) passing(s *Snapshot) step {
	return func(ctx context.Context) (bool, error) {
		if !d.passesCheck(ctx, s) {
			return false, nil // the next look finds the verdict, or that ctx has ended
		}
		state := inPhase(d.state, canary.Promoting)
		if state.Manual || state.Checked && d.check == nil {
			state.Phase, state.Soaking = canary.Passed, d.state.Soaking
		}
		return d.storing(s, state)(ctx)
	}
}

// passesCheck calls the embedder's check. One that fails because the call was cancelled is no verdict.
func (d *driver) passesCheck(ctx context.Context, s *Snapshot) bool {
	if d.check == nil {
		return true
	}
	err := (*d.check)(ctx, s)
	if d.checked = d.now(); err != nil && ctx.Err() == nil {
		d.verdict = &PausedError{Reason: ReasonCheck, Message: "the check failed: " + err.Error()}
	}
	return err == nil
}

// fingerprint changes when a pod is replaced, restarts or turns unready, also while nobody watches.
func fingerprint(slots []slot) string {
	var facts []string
	for _, sl := range slots {
		pod := sl.pod()
		facts = append(facts, fmt.Sprint(pod.Object.UID, " ", pod.Restarts, " ", readySince(pod.Object).Unix()))
	}
	return canary.Digest(facts)
}

func readySince(pod *corev1.Pod) time.Time {
	return podCondition(pod, corev1.PodReady).LastTransitionTime.Time
}
