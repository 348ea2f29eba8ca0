package applier

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// parentState is what a run stores in its set's parent.
type parentState struct {
	set.State
	owners []tree.Object
}

// storedParent is the latest that a run knows the parent to hold.
type storedParent struct {
	parentState
	mu sync.Mutex // for the writes that go side by side with those of members
	// isInDoubt is true after a write that failed, since that may have landed.
	isInDoubt bool
}

func (s *setRun) parentRef() meta.Ref {
	return meta.MustBuiltin("", "ConfigMap").Ref(s.Namespace, s.Parent)
}

// readParent finds out what the parent holds.
func (s *setRun) readParent(ctx context.Context) error {
	object, err := s.b.api.Find(ctx, s.parentRef())
	if err == nil {
		if s.found.State, err = s.Read(object); err != nil {
			err = notValid("%w", err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.parentRef(), err)
	}
	s.found.owners = merge.DeclaredOwners(object, write.DefaultManager)
	s.existed, s.parent, s.stored.parentState = object != nil, object, s.found
	return nil
}

// wanted is what the parent holds once the run has succeeded.
func (s *setRun) wanted() parentState {
	state := parentState{set.State{Scope: set.NewScope().Union(s.unread), List: s.carriedOver()}, s.parentOwners()}
	remaining := where(s.b.tasks, (*task).remains)
	// The kind of a resource that shows nothing may be none that the server has.
	for _, t := range where(remaining, (*task).isInspected) {
		s.Add(state.Scope, t.key().GroupKind(), t.key().Namespace)
	}
	for _, t := range remaining {
		if s.IsWithin(state.Scope, t.key()) {
			state.List.Remove(t.key())
			state.List[t.key()] = t.standing()
		}
	}
	if keepsGoing := len(remaining) > 0 || s.history.limit > 0; keepsGoing && !s.isEnding() {
		state.Notes = set.Notes{History: s.history.limit, Succeeded: s.stored.Succeeded}
		if s.history.limit > 0 {
			state.LatestRevision = cmp.Or(s.history.own, s.found.LatestRevision)
		}
	}
	return state
}

// carriedOver returns the entries of the list that no task speaks for: the members that could not be read, and the outsiders.
func (s *setRun) carriedOver() set.List {
	list := set.List{}
	for id, standing := range s.found.List {
		if s.IsWithin(s.unread, id) || standing == set.Outsider && !s.IsWithin(s.found.Scope, id) {
			list[id] = standing
		}
	}
	for _, id := range s.outsiders {
		list[id] = set.Outsider
	}
	return list
}

// standing says how to list a member that remains.
func (t *task) standing() set.Standing {
	switch {
	case !t.isInspected() || t.policy.Update.RunsToSuccess() || t.hook != nil:
		return set.Optional
	case t.Change.After != nil:
		return set.StandingOf(t.key(), t.Change.After.Object)
	}
	return set.StandingOf(t.key(), t.intent(), t.object.Live)
}

// isEnding reports whether the run ends the set, so that its history and all else that it remembers go.
func (s *setRun) isEnding() bool {
	return s.b.DeleteSet || s.prunesNamespace()
}

func (s *setRun) namespaceID() meta.ID { return meta.ID{Kind: meta.NamespaceKind, Name: s.Namespace} }

func (s *setRun) prunesNamespace() bool {
	return slices.ContainsFunc(s.b.tasks, func(t *task) bool { return t.object.Verb == plan.Prune && t.key() == s.namespaceID() })
}

// needsParent is false for a state with nothing to remember.
func (state parentState) needsParent() bool { return len(state.Scope.Kinds()) > 0 || !state.IsEmpty() }

// isParentCurrent reports whether the run can leave the parent alone. A list
// that cannot be trusted is rebuilt only by a run that writes anyway.
func (s *setRun) isParentCurrent() bool {
	wanted := s.wanted()
	if !s.isListComplete {
		wanted.List = s.found.List
	}
	return s.parentHolds(wanted)
}

// parentHolds reports whether storing a state would change nothing.
func (s *setRun) parentHolds(state parentState) bool {
	p := &s.stored
	switch {
	case p.isInDoubt:
		return false
	case s.parent == nil || !state.needsParent():
		return s.parent == nil && !state.needsParent()
	}
	isSameList := (p.List == nil) == (state.List == nil) && p.List.Matches(state.List)
	return isSameList && p.Scope.Equal(state.Scope) && p.Equal(state.Notes) && areSameOwners(p.owners, state.owners)
}

func areSameOwners(a, b []tree.Object) bool {
	return slices.EqualFunc(a, b, func(a, b tree.Object) bool { return a["uid"] == b["uid"] })
}

// widenParent makes the parent cover the old members and the new, before the first of them is written.
func (s *setRun) widenParent(ctx context.Context) error {
	if s.b.DeleteSet {
		return nil
	}
	wide, before := s.wanted(), s.found.List
	if !s.isListComplete {
		before = s.members
	}
	wide.Scope, wide.List = s.found.Scope.Union(wide.Scope), before.Union(wide.List)
	wide.Notes = set.Notes{History: max(s.found.History, wide.History), LatestRevision: cmp.Or(wide.LatestRevision, s.found.LatestRevision), Succeeded: s.stored.Succeeded}
	return s.writeParent(ctx, wide)
}

// restoreParent puts the members back after a failed run that has left nothing changed. No undo takes back what the notes have gained.
func (s *setRun) restoreParent(ctx context.Context) error {
	restored := s.found
	if !s.committed && !s.isCreatedInVain() {
		restored.Notes = s.stored.Notes
	}
	return s.writeParent(ctx, restored)
}

// isCreatedInVain reports whether an undone run has made a set that has no reason to stay, or no namespace to stay in.
func (s *setRun) isCreatedInVain() bool {
	losesNamespace := func(t *task) bool { return s.createsNamespace(t) && t.written != nil && t.written.whySpared == nil }
	return !s.existed && (len(s.stored.Succeeded) == 0 || slices.ContainsFunc(s.b.tasks, losesNamespace))
}

// createsNamespace reports whether a task makes the set's own namespace, which an undo deletes after the parent.
func (s *setRun) createsNamespace(t *task) bool {
	return t.isApply() && t.key() == s.namespaceID() && t.object.Live == nil
}

// hasSucceeded reports whether the set remembers that a Job or a Pod ran to success with the declaration that has this digest.
func (s *setRun) hasSucceeded(id meta.ID, digest string) bool {
	s.stored.mu.Lock()
	defer s.stored.mu.Unlock()
	return s.stored.Succeeded.Has(id, digest)
}

// rememberSuccess stores a success at once. The run must hold the Lease. It is safe for concurrent use.
func (s *setRun) rememberSuccess(ctx context.Context, id meta.ID, digest string) error {
	s.stored.mu.Lock()
	defer s.stored.mu.Unlock()
	state := s.stored.parentState
	state.Succeeded = state.Succeeded.With(id, digest)
	err := s.writeParent(ctx, state)
	s.stored.parentState = state // after a failure, the run's last write of the parent tries again
	return err
}

// bookkeepingContext is for the writes of the parent and the revisions, which are no members.
func (s *setRun) bookkeepingContext(ctx context.Context) context.Context {
	return run.With(ctx, run.Run{Gate: s.gate})
}

// writeParent stores a state, unless the parent holds it. One with nothing to remember deletes the parent.
func (s *setRun) writeParent(ctx context.Context, state parentState) (err error) {
	if s.parentHolds(state) {
		return nil
	}
	ctx = s.bookkeepingContext(ctx)
	opts := write.Options{Conflicts: write.Force, WasRead: !s.stored.isInDoubt, Live: s.parent}
	var result write.Result
	if state.needsParent() {
		amend := func(_, target tree.Object) (tree.Object, error) { return state.AddTo(target), nil }
		result, err = write.Apply(ctx, s.b.api, s.parentRef(), write.Request{Intent: s.declare(state)}, write.ApplyOptions{Options: opts, Amend: amend})
	} else {
		_, err = write.Delete(ctx, s.b.api, s.parentRef(), write.DeleteOptions{Options: opts})
	}
	if s.stored.isInDoubt = err != nil; err != nil {
		return fmt.Errorf("%s: %w", s.parentRef(), err)
	}
	s.parent, s.stored.parentState = result.Live, state
	return nil
}

// declare returns the declaration of a parent that holds a state.
func (s *setRun) declare(state parentState) tree.Object {
	declaration, isListed := s.Declaration(state.State)
	if !isListed {
		s.b.warn(fmt.Errorf("set %s has too many members to list, so the marks on the objects decide which they are", s))
	}
	return tree.WithOwners(declaration, state.owners)
}
