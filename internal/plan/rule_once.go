package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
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
	return d.facts.Set.Succeeded.Has(s.ID, SpecDigest(s.Intent))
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
	return err == nil && tree.Equal(target.Object["spec"], s.Live["spec"])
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
			return declaresLiveSpec(d, s) || patched != nil && tree.Equal(patched["spec"], s.Live["spec"])
		}
		switch {
		case s.Live == nil:
		case s.HasSucceeded && tree.Terminating(s.Live):
			s.Live = nil
		case s.HasSucceeded && !hasSameSpec():
			s.Update = policy.Never // It is that of another declaration, as after a rollback.
		case !s.HasSucceeded && (tree.Terminating(s.Live) || meta.HasFailed(s.Live) || !hasSameSpec()):
			s.Update = policy.Always
		}
	}
}
