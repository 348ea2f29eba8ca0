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
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// Sharing says how an Apply treats what other tools own. Package resources describes each field.
type Sharing struct {
	TakeOver      []string
	Adopt         Adoption
	RespectOwners bool
}

// Adoption says which existing objects an Apply may adopt. Its zero value is AdoptAlways.
type Adoption string

// The adoption policies.
const (
	AdoptAlways  Adoption = "always"
	AdoptUnowned Adoption = "unowned"
	AdoptNever   Adoption = "never"
)

// Check refuses an unknown policy.
func (a Adoption) Check() error {
	if !slices.Contains([]Adoption{"", AdoptAlways, AdoptUnowned, AdoptNever}, a) {
		return errkind.NotValid("the adoption policy %q is not always, unowned or never", a)
	}
	return nil
}

// CheckAdoption returns the warning or the refusal that a manager gets for declaring live, which may be nil.
func (s Sharing) CheckAdoption(live, intent tree.Object, manager string) (warning, refusal string) {
	if live == nil || tree.At(live, "metadata", "annotations", record.Key(manager)) != nil {
		return "", ""
	}
	owner, isOwned := marks.OwnerOf(live, intent)
	switch {
	case s.Adopt == AdoptNever && isOwned:
		return "", "it exists and belongs to " + owner.Name + ", and no object may be adopted"
	case s.Adopt == AdoptNever:
		return "", "it exists, and no object may be adopted"
	case !isOwned || owner.IsAmong(s.TakeOver):
		return "", ""
	case s.Adopt == AdoptUnowned:
		return "", "it belongs to " + owner.Name + ", and only unowned objects may be adopted"
	}
	return "it belongs to " + owner.Name + ", which may overwrite or delete it; davit adopts it, and --adopt unowned would refuse", ""
}

func (a *applying) checkAdoption(live tree.Object) error {
	warning, refusal := a.options.CheckAdoption(live, a.Intent, a.manager)
	if refusal != "" {
		return a.conflict(refusal)
	}
	if warning != "" {
		a.warn(warning)
	}
	return nil
}

func (a *applying) mergeOptions() merge.Options {
	return merge.Options{TakeOver: a.options.TakeOver, RespectOwners: a.options.RespectOwners}
}

func (a *applying) warnOfLeftovers(live, target tree.Object, options merge.Options) {
	for _, left := range a.declaration.Leftovers(live, target, options) {
		a.warn(fmt.Sprintf("%s declared %s, which davit does not declare and leaves in place; --take-over %[1]s removes that", left.Manager, errkind.SomeOf(left.Fields)))
	}
}

// appliers returns the entries of the server-side appliers that this Apply does not take over.
func (a *applying) appliers(live tree.Object) managed.Entries {
	return managed.Of(live).Appliers(a.manager).Where(func(e *managed.Entry) bool { return !marks.Covers(a.options.TakeOver, e.Manager) })
}

// checkOwners refuses a write that would take a field from a server-side applier, where those are respected.
func (a *applying) checkOwners(ctx context.Context, live, target tree.Object) error {
	if !a.options.RespectOwners || a.policy == Force {
		return nil
	}
	appliers := a.appliers(live)
	loss := managed.AtRisk(appliers, live, target)
	usesOtherVersion := slices.ContainsFunc(appliers, func(e *managed.Entry) bool { return e.APIVersion != live["apiVersion"] })
	if (!loss.IsEmpty() || usesOtherVersion) && a.api.Real() && !a.run.Offline {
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
