package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file finds out how a run stands to those that its set has open.

// openRuns is what the rules know of that.
type openRuns struct {
	declared *openrun.Declared
	// continued is the open run that this one goes on with, or nil.
	continued *set.Run
	// isLooking is true if the run only looks whether the continued one has anything to do yet.
	isLooking bool
	// failures counts how often the same declarations have failed.
	failures int
}

func (d *Draft) runs() set.Runs { return d.facts.Set.Runs }

func hasOpenRun(d *Draft) bool { return len(d.runs().Open) > 0 }

// declaredOf returns the run's declarations as a journal has them.
func declaredOf(d *Draft) openrun.Declared {
	if d.open.declared == nil {
		declarations := make([]openrun.Declaration, len(d.Declarations))
		for i, declared := range d.Declarations {
			declarations[i] = d.forJournal(declared)
		}
		declared, err := openrun.Declare(d.Settings.Identity, declarations, d.Namespace)
		if d.open.declared = &declared; err != nil {
			d.halt(nil, errkind.NotValid("set %s cannot keep a journal: %w", d.Set, err))
		}
	}
	return *d.open.declared
}

// forJournal leaves out the run's own namespace, which a value has only once it has been applied.
func (r *Request) forJournal(d Declaration) openrun.Declaration {
	out := openrun.Declaration{IsDelete: d.Verb == Delete, IsSynced: d.IsSynced, Origin: d.storedOrigin(), Intent: d.Intent}
	if out.ID = revision.ObjectID(r.withoutDefaultNamespace(d.ID)); out.ID.Namespace == "" && d.Intent != nil {
		out.Intent = tree.Without(d.Intent, "metadata", "namespace")
	}
	switch {
	case d.Observation && out.IsDelete: // All that a delete needs is which object is meant.
		out.Origin, out.Intent = revision.Declared, openrun.Tree{"apiVersion": d.Intent["apiVersion"], "kind": d.ID.Kind, "metadata": tree.Object{"name": d.ID.Name, "namespace": d.ID.Namespace}}
	case d.Observation:
		out.Intent = nil
	}
	return out
}

func (c Content) storedOrigin() revision.Origin {
	switch {
	case c.Intent == nil:
		return revision.Foreign
	case c.Observation:
		return revision.Observed
	case c.Origin == Wrapped:
		return revision.Wrapped
	}
	return revision.Declared
}

// askForSeals asks whether the values of the declared Secrets are those of the run that declared the same otherwise.
func askForSeals(d *Draft) Question {
	if d.runs().IsEmpty() || declaredOf(d).Seal == "" {
		return nil
	}
	var question AskSeals
	if latest, isOpen := d.runs().Latest(); isOpen && latest.Digest == declaredOf(d).Digest && len(latest.Journals) > 0 {
		question = append(question, latest.Journals[0])
	}
	if failure := d.runs().Failure; failure != nil && failure.Digest == declaredOf(d).Digest && failure.Seal != nil {
		question = append(question, *failure.Seal)
	}
	return unlessEmpty(question)
}

// declaresTheSame compares the run with an earlier one. Where that has no seal to be read, all but the values of Secrets has to do.
func declaresTheSame(d *Draft, digest string, sealed *parcel.Address) bool {
	if digest != declaredOf(d).Digest {
		return false
	}
	return sealed == nil || d.facts.Seals[sealed.Name] == "" || d.facts.Seals[sealed.Name] == declaredOf(d).Seal
}

// findContinuedRun lets the run go on with the newest open one, if that declares the same.
func findContinuedRun(d *Draft) {
	latest, isOpen := d.runs().Latest()
	var sealed *parcel.Address
	if len(latest.Journals) > 0 {
		sealed = &latest.Journals[0]
	}
	if !isOpen || !declaresTheSame(d, latest.Digest, sealed) {
		if d.Resumes {
			d.halt(nil, fmt.Errorf("%w: another run has closed or replaced the open run of set %s", errkind.ErrConflict, d.Set))
		}
		return
	}
	d.open.continued, d.plan.Continues, d.Wait = &latest, true, d.Wait || latest.Wait
	mayOnlyLook := d.NoBlock && !d.HoldsLease && !d.ExpectsChanges && !d.DryRun && !d.has((*subject).isForeign)
	d.open.isLooking = mayOnlyLook && latest.State == set.Suspended && latest.NoBlock
}

// HeldOffError is the problem of a run that does not block, and whose declarations have failed a short while ago.
type HeldOffError struct{ set.Failure }

func (e *HeldOffError) Error() string { return e.Cause }

// holdOff keeps a controller from applying, and undoing, the same release in a loop.
func holdOff(d *Draft) {
	failure := d.runs().Failure
	if failure == nil || !declaresTheSame(d, failure.Digest, failure.Seal) {
		return
	}
	if d.open.failures = failure.Count; d.NoBlock && !d.Retry && !d.DryRun && d.Now.Before(failure.Until) {
		d.halt(nil, &HeldOffError{*failure})
	}
}

// HoldOffAfter returns for how long declarations are not tried again once they have failed so many times.
func HoldOffAfter(failures int) time.Duration {
	const first, mostDoublings = 10 * time.Minute, 20
	return first << min(max(failures-1, 0), mostDoublings)
}

// askForJournals leaves them to the plan under the Lease, where there will be one.
func askForJournals(d *Draft) Question {
	if !d.HoldsLease && !d.DryRun {
		return nil
	}
	var question AskJournals
	for _, run := range d.runs().Open {
		question = append(question, run.Journals...)
	}
	return unlessEmpty(question)
}

// recorded is one change of an open run.
type recorded struct {
	journal *openrun.Journal
	openrun.Change
}

// changesOf returns what some open runs were to do to each object, oldest first.
func changesOf(d *Draft, runs ...set.Run) map[meta.ID][]recorded {
	changes := map[meta.ID][]recorded{}
	for _, run := range runs {
		for _, address := range run.Journals {
			if j := d.facts.Journals[address.Name].Journal; j != nil {
				for _, c := range j.Changes {
					changes[c.Object()] = append(changes[c.Object()], recorded{j, c})
				}
			}
		}
	}
	return changes
}

// recallBefore lets the waits of a run that goes on know what its earlier attempts have changed.
func recallBefore(d *Draft) {
	if d.open.continued == nil {
		return
	}
	changes := changesOf(d, *d.open.continued)
	for _, s := range d.where(func(s *subject) bool { return len(changes[s.ID]) > 0 }) {
		if s.BeforeOpenRun = changes[s.ID][0].Before; s.BeforeOpenRun == nil {
			s.BeforeOpenRun = tree.Object{}
		}
		s.HasNewTemplate = d.open.continued.State != set.Failed && slices.Contains(d.open.continued.Templates, set.KeyOf(s.ID, ""))
	}
}

// carryOver gives an object that an open run has deleted, and has yet to make again, what it was to take over from the old one.
func carryOver(d *Draft) {
	if !hasOpenRun(d) {
		return
	}
	changes := changesOf(d, d.runs().Open...)
	for _, s := range d.where(func(s *subject) bool { return s.isApply() && (s.Live == nil || tree.Terminating(s.Live)) }) {
		s.Directive.AwaitsVacancy = true
		for _, run := range d.runs().Open {
			if replicas, isKnown := run.Replicas[set.KeyOf(s.ID, "")]; isKnown {
				s.Directive.Predecessor, s.Directive.AdoptsPods = tree.Object{"spec": tree.Object{"replicas": replicas}}, true
			}
		}
		for _, c := range slices.DeleteFunc(changes[s.ID], func(c recorded) bool { return !c.Recreates || c.Before == nil }) {
			s.Directive.Predecessor, s.Directive.AdoptsPods = c.Before, c.Orphans
		}
	}
}
