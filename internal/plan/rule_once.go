package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// SpecDigest tells one declaration of a Job from another. A label or an annotation
// of the Job itself is no reason to run a migration again. Sets store it, so it never changes.
func SpecDigest(intent tree.Object) string {
	spec, _ := json.Marshal(intent["spec"]) // a checked intent can be encoded, and its keys come out sorted
	sum := sha256.Sum256(spec)
	return hex.EncodeToString(sum[:])
}

func (s *subject) runsOnce() bool { return s.isApply() && s.policy.Update == policy.Once }

func hasSucceeded(d *Draft, s *subject) bool {
	return d.succeeded.Has(s.ID, SpecDigest(s.Intent))
}

// findUnseenSuccesses adds to what the set remembers the Jobs that have succeeded while no run watched. The run stores that before it writes.
func findUnseenSuccesses(d *Draft) {
	found := d.facts.Set
	for id, live := range found.Labelled {
		if digest := goal.OnceDigest(live); digest != "" && meta.HasSucceeded(live) && found.HasMember(live) && !found.Succeeded.Has(id, digest) {
			d.unseen = append(d.unseen, set.Success{ID: id, Digest: digest})
		}
	}
	slices.SortFunc(d.unseen, func(a, b set.Success) int { return a.ID.Compare(b.ID) })
	d.succeeded = found.Succeeded.WithAll(d.unseen)
}

// isSameSpec leaves out the time to live, which a run withholds for a while.
func isSameSpec(a, b tree.Object) bool {
	return tree.Equal(goal.WithTimeToLive(a, nil)["spec"], goal.WithTimeToLive(b, nil)["spec"])
}

// RunsAnew is true for an object that is deleted and created if it exists, whether it differs or not.
func (o Object) RunsAnew() bool { return o.Update == policy.Always }

// plainApply is the apply of a Job as if it had no policy update.
func plainApply(d *Draft, s *subject) TrialApply {
	plain := *s
	plain.Update = ""
	return TrialApply{Ref: s.Ref(), Intent: s.Intent, Live: s.Live, Options: d.goalOptions(&plain)}
}

// declaresLiveSpec reports whether an apply would leave the spec of the live Job alone.
func declaresLiveSpec(d *Draft, s *subject) bool {
	target, err := goal.Predict(s.ID, s.Intent, nil, s.Live, plainApply(d, s).Options)
	return err == nil && isSameSpec(target.Object, s.Live)
}

// askForPatchedJobs asks about the Jobs that seem to have another spec. Only the server can tell where admission has changed that.
func askForPatchedJobs(d *Draft) Question {
	var trials AskPatches
	for _, s := range d.where((*subject).runsOnce) {
		if s.Live != nil && !tree.Terminating(s.Live) && !meta.HasFailed(s.Live) && !hasSucceeded(d, s) && !declaresLiveSpec(d, s) {
			trials = append(trials, plainApply(d, s))
		}
	}
	return unlessEmpty(trials)
}

// runOnce decides for each Job that runs once whether it is left alone, goes on, or is started anew.
func runOnce(d *Draft) {
	for _, s := range d.where((*subject).runsOnce) {
		s.Update, s.SpecDigest, s.HasSucceeded = "", SpecDigest(s.Intent), hasSucceeded(d, s)
		patched := d.facts.Patched[s.ID]
		hasSameSpec := func() bool {
			return declaresLiveSpec(d, s) || patched != nil && isSameSpec(patched, s.Live)
		}
		switch {
		case s.Live == nil:
		case s.HasSucceeded && tree.Terminating(s.Live):
			s.Live = nil
		case s.HasSucceeded && !hasSameSpec():
			s.Update, s.isOfOtherDeclaration = policy.Never, true // That is so after a rollback.
			if s.IsSuperseded = meta.HasFailed(s.Live); s.IsSuperseded {
				s.Reason = "it has run to success before, and the object that has failed is of another declaration"
			}
		case !s.HasSucceeded && (tree.Terminating(s.Live) || meta.HasFailed(s.Live) || !hasSameSpec()):
			s.Update = policy.Always
		}
	}
}
