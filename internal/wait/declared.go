package wait

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/hold"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// A report says how far an object has come towards its live spec. This file holds it to what was declared.

// OverruledError ends a wait for a workload whose pods are no longer to be those that the run has declared.
type OverruledError struct {
	Target   int
	Conflict *errkind.ConflictError
}

func (e *OverruledError) Error() string { return e.Conflict.Error() }

// checkTemplate fails if someone has overruled the pod template that the run has written, as `kubectl rollout undo` does.
func (a *awaited) checkTemplate(live tree.Object) error {
	written := a.Expected.Written
	if !hasPodTemplate(written) || !hasLaterSpec(live, written) {
		return nil
	}
	if earlier := goal.RestartMark(a.Expected.Before); earlier != goal.RestartMark(written) && earlier == goal.RestartMark(live) {
		reason := "another writer has taken back its restart during the wait, so its pods do not have the settings that were declared"
		return &OverruledError{a.index, &errkind.ConflictError{ID: a.Ref.ID(), Fields: []string{"spec.template.metadata.annotations"}, Reason: reason}}
	}
	if a.Intent == nil {
		return nil
	}
	p, _, _ := policy.Of(a.Intent) // The apply has accepted it.
	if cmp.Or(a.Expected.Update, p.Update) == policy.Never {
		return nil
	}
	changes := slices.DeleteFunc(merge.Overruled(p.WithoutIgnored(a.Intent), a.Expected.Before, written, live), func(c merge.Change) bool {
		return !merge.Within(c.Path.String(), "spec.template")
	})
	if len(changes) == 0 {
		return nil
	}
	fields, managers := merge.Fields(changes), merge.Managers(live, changes, a.Expected.Manager)
	reason := fmt.Sprintf("%s changed %s during the wait, so its pods are not those that were declared",
		cmp.Or(strings.Join(managers, " and "), "another writer"), errkind.SomeOf(fields))
	return &OverruledError{a.index, &errkind.ConflictError{ID: a.Ref.ID(), Fields: fields, Managers: managers, Reason: reason}}
}

func hasPodTemplate(obj tree.Object) bool {
	return len(tree.List(obj, "spec", "template", "spec", "containers")) > 0
}

func hasLaterSpec(live, written tree.Object) bool {
	isSuccessor := live != nil && tree.UID(live) != tree.UID(written)
	return isSuccessor || tree.Int(live, "metadata", "generation") > tree.Int(written, "metadata", "generation")
}

// unlessUndeclaredHold takes back a verdict of held if it was someone else who set the hold. A canary is davit's own.
func (a *awaited) unlessUndeclaredHold(v verdict, live tree.Object) verdict {
	if a.Intent == nil || !isHeld(v.report) || canary.Text(live) != "" {
		return v
	}
	undeclared := hold.Undeclared(a.Intent, live)
	if len(undeclared) == 0 {
		return v
	}
	report := v.report
	report.Message += "; the hold by " + strings.Join(undeclared, " and ") + " was not declared, so it has to be lifted"
	report.Causes = slices.Clone(report.Causes)
	for i := range report.Causes {
		if report.Causes[i].Class == status.ClassHeld {
			report.Causes[i].Class = ""
		}
	}
	return verdict{report: report}
}

// unlessBelowMinimum takes back a verdict of done while an autoscaler has yet to raise the replicas to its minimum.
// An autoscaler leaves alone what has been scaled to zero.
func (a *awaited) unlessBelowMinimum(v verdict, live tree.Object) verdict {
	replicas := tree.Int(live, "spec", "replicas")
	if !v.done || replicas == 0 || replicas >= a.Expected.MinReplicas {
		return v
	}
	message := fmt.Sprintf("its autoscaler has yet to raise the replicas from %d to %d", replicas, a.Expected.MinReplicas)
	cause := status.Cause{Reason: "BelowMinReplicas", Message: message, Status: status.Waiting}
	return verdict{report: status.Report{Status: status.Waiting, Message: v.report.Message + "; " + message, Causes: []status.Cause{cause}, Pods: v.report.Pods}}
}
