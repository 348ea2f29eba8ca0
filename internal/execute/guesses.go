package execute

import (
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/health"
	"github.com/davit-k8s/davit/resources"
)

// keepAfterGuesses turns the undo off if all the failures of a walk are waits that timed out on guesses
// alone, since an undo might then delete what is healthy. It returns what would settle the guesses, or else nil.
func (e *Execution) keepAfterGuesses(errs []error) error {
	var advice []error
	for _, err := range errs {
		if err == nil {
			continue
		}
		failed, isWait := errors.AsType[*resources.WaitError](err)
		if !isWait || !hasTimedOutOnGuesses(failed) {
			return nil
		}
		for _, p := range failed.Unfinished {
			advice = append(advice, fmt.Errorf("%s: its operator calls it ready, and davit only guesses otherwise, so nothing is undone; "+
				"if the operator is right, give it the annotation %s: %s", p.ID, health.ReadyAnnotation, p.Report.SettledBy))
		}
	}
	e.NoRollback = e.NoRollback || len(advice) > 0
	return JoinSome(advice)
}

func hasTimedOutOnGuesses(failed *resources.WaitError) bool {
	isKnown := func(p resources.Progress) bool { return p.Report.SettledBy == "" }
	return errors.Is(failed.Err, jujuerrors.Timeout) && len(failed.Unfinished) > 0 && !slices.ContainsFunc(failed.Unfinished, isKnown)
}
