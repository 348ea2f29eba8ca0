package applier

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/resources"
)

func (s *setRun) parentID() kube.ID {
	return kube.ID{Kind: "ConfigMap", Namespace: s.Namespace, Name: s.Parent}
}

// wanted is the scope of the members that stay, with those that could not be listed.
func (s *setRun) wanted() set.Scope {
	scope := set.NewScope().Union(s.unread)
	for _, t := range where(s.b.tasks, (*task).remains) {
		// A resource that shows nothing cannot be marked, and its kind may be none that the server has.
		if t.isInspected() {
			s.Add(scope, t.key().GroupKind(), t.key().Namespace)
		}
	}
	return scope
}

// isParentCurrent reports whether the parent is as the run would leave it.
func (s *setRun) isParentCurrent() bool {
	wanted := s.wanted()
	return s.listed.Equal(wanted) && s.hasParentOwners() && (s.parent == nil || len(wanted.Kinds()) > 0)
}

// widenParent makes the parent cover the new members before the first of them is written.
func (s *setRun) widenParent(ctx context.Context) (err error) {
	if wide := s.listed.Union(s.wanted()); !wide.Equal(s.listed) || !s.hasParentOwners() {
		s.widened, err = s.writeParent(ctx, wide)
	}
	return err
}

// narrowParent makes the parent cover only the members that stay.
func (s *setRun) narrowParent(ctx context.Context) (err error) {
	if wanted := s.wanted(); !wanted.Equal(s.listed.Union(wanted)) || len(wanted.Kinds()) == 0 {
		_, err = s.writeParent(ctx, wanted)
	}
	return err
}

// restoreParent puts the parent back, unless it must go on covering something that a failed run has left.
func (s *setRun) restoreParent(ctx context.Context) (err error) {
	isLeft := func(t *task) bool {
		return t.changed() && t.key() != kube.ID{Kind: kube.NamespaceKind, Name: s.Namespace}
	}
	switch {
	case s.committed: // the members are back, and need their parent
		_, err = s.writeParent(ctx, s.listed)
	case s.widened.Undo != nil && !slices.ContainsFunc(s.b.tasks, isLeft):
		err = s.widened.Undo(run.With(ctx, run.Run{Gate: s.gate}), s.b.client)
	}
	return err
}

// writeParent stores a scope. An empty one deletes the parent.
func (s *setRun) writeParent(ctx context.Context, scope set.Scope) (resources.Change, error) {
	ctx = run.With(ctx, run.Run{Gate: s.gate})
	parent, clock := resources.New(&unstructured.Unstructured{Object: s.withParentOwners(s.Encode(scope))}), resources.WithClock(s.b.Clock)
	if len(scope.Kinds()) == 0 {
		return parent.Delete(ctx, s.b.client, clock)
	}
	return parent.Apply(ctx, s.b.client, clock)
}
