package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// appliers returns the entries of the server-side appliers that this Apply does not take over.
func (a *applying) appliers(live tree.Object) managed.Entries {
	return managed.Of(live).Appliers(a.manager).Where(func(e *managed.Entry) bool { return !marks.Covers(a.goal.TakeOver, e.Manager) })
}

// checkOwners refuses a write that would take a field from a server-side applier, where those are respected.
func (a *applying) checkOwners(ctx context.Context, live, target tree.Object) error {
	if !a.goal.RespectOwners || a.policy == Force {
		return nil
	}
	appliers := a.appliers(live)
	loss := managed.AtRisk(appliers, live, target)
	usesOtherVersion := slices.ContainsFunc(appliers, func(e *managed.Entry) bool { return e.APIVersion != live["apiVersion"] })
	if (!loss.IsEmpty() || usesOtherVersion) && a.api.Real() {
		// If the server does not say, the cautious answer stands.
		if answer, err := a.tryPatch(ctx, live, target); err == nil {
			loss = managed.Lost(appliers, live, answer)
		} else if kube.IsFailedTest(err) && a.hasMovedOn(ctx, live) {
			return nil // the write loses the same race, and is then checked again
		}
	}
	if loss.IsEmpty() {
		return nil
	}
	reason := "this would change " + errkind.SomeOf(loss.Fields) + ", declared by " + strings.Join(loss.Managers, " and ")
	return &errkind.ConflictError{ID: a.ref.ID(), Fields: loss.Fields, Managers: loss.Managers, Reason: reason}
}

// tryPatch returns what the server would make of a patch, whatever has happened to status since live was read.
func (a *applying) tryPatch(ctx context.Context, live, target tree.Object) (tree.Object, error) {
	patchType, patch, err := merge.TestedPatch(live, target)
	if err != nil {
		return nil, err
	}
	var answer kube.Answer
	err = a.api.Try(ctx, func() (err error) {
		answer, err = a.api.Patch(ctx, a.ref, patchType, patch, kube.WriteOptions{Manager: a.manager, DryRun: true})
		return err
	})
	return answer.Object, err
}

// warnOfTakenFields names what the writes took from server-side appliers, going by the server's own account.
func (a *applying) warnOfTakenFields() {
	for _, e := range a.landed {
		appliers := a.appliers(e.Before)
		if len(appliers) == 0 || len(managed.Of(e.After)) == 0 {
			continue
		}
		if loss := managed.Lost(appliers, e.Before, e.After); !loss.IsEmpty() {
			a.warn(fmt.Sprintf("this changes or removes %s, declared by %s, whose next apply may fail or put that back; --respect-owners prevents it",
				errkind.SomeOf(loss.Fields), strings.Join(loss.Managers, " and ")))
		}
	}
}

// withOwnership completes the undo of a write, which ended with err, by giving back the fields that
// changed hands. Only a server-side applier fails without them, so for any other owner a failure is a note.
func (w *writer) withOwnership(ctx context.Context, e journal.Entry, err error) error {
	if len(w.landed) == 0 && (err != nil || e.IsDelete()) {
		return err
	}
	failure := w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if returned, changed := managed.Returned(e.Before, e.After, live, e.Manager); changed && w.isSameObject(live, e.Before) {
			return returned.Store(live), nil
		}
		return nil, nil
	})
	if failure == nil {
		return err
	}
	failure = fmt.Errorf("restored, but its fields have not gone back to their managers: %w", failure)
	if len(managed.Of(e.Before).Appliers(e.Manager)) == 0 {
		w.note(failure.Error())
		return err
	}
	return errors.Join(err, failure)
}

// hasMovedOn reports whether someone has written the object since it was read as live.
func (a *applying) hasMovedOn(ctx context.Context, live tree.Object) bool {
	now, err := a.api.Find(ctx, a.ref)
	return err == nil && tree.Version(now) != tree.Version(live)
}
