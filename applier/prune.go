package applier

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// KeepAnnotation stops a set from ever deleting a member on which it is "true".
const KeepAnnotation = "davit-k8s.github.io/keep"

// planPrunes adds an op for each labelled object that the batch does not name, and judges it.
func (s *setRun) planPrunes(ctx context.Context, labelled map[resources.ID]tree.Object) ([]error, error) {
	b := s.b
	for _, o := range b.ops {
		delete(labelled, o.key)
	}
	var left []*op
	for _, id := range sortedIDs(labelled) {
		obj := labelled[id]
		kind, err := b.api.Resolve(ctx, tree.GVK(obj))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		o := &op{entry: entry{prune, identityOf(obj)}, Item: Item{ID: id, Action: Skipped}, key: id, kind: kind, inspection: &resources.Inspection{}}
		o.setLive(obj)
		s.judge(o)
		left = append(left, o)
	}
	b.ops = append(b.ops, left...)
	s.keepHolders(left)
	s.wanted = s.remaining()
	return s.guardData(ctx, where(left, func(o *op) bool { return o.Action != Kept }))
}

// judge keeps an object that is not the set's to delete.
func (s *setRun) judge(o *op) {
	obj := o.liveObject()
	o.member = s.Has(obj)
	switch controller := tree.Controller(obj); {
	case !o.member:
		o.keep("it only inherited the set's label")
	case controller != nil:
		o.keep(fmt.Sprintf("%s %s controls it", controller["kind"], controller["name"]))
	case tree.Annotation(obj, KeepAnnotation) == "true":
		o.keep("it has the annotation " + KeepAnnotation)
	case tree.Annotation(obj, "helm.sh/resource-policy") == "keep":
		o.keep("it has the annotation helm.sh/resource-policy")
	}
}

func (o *op) keep(why string) { o.Action, o.Message = Kept, why }

func remains(o *op) bool { return o.verb == apply || o.Action == Kept && o.member }

// keepHolders keeps what would take a remaining member along: its Namespace, its CRD or its owner.
func (s *setRun) keepHolders(left []*op) {
	for again := true; again; {
		again = false
		staying, owners := where(s.b.ops, remains), map[string]*op{}
		for _, o := range staying {
			for _, obj := range []tree.Object{o.liveObject(), o.intent()} {
				for _, owner := range tree.Maps(obj, "metadata", "ownerReferences") {
					owners[tree.String(owner, "uid")] = o
				}
			}
		}
		for _, o := range where(left, func(o *op) bool { return o.Action != Kept }) {
			held := owners[tree.UID(o.liveObject())]
			if held == nil && stageOf(o.key) == foundations {
				held = heldBy(o.key, staying)
			}
			isHome := o.is(namespaceKind) && o.key.Name == s.Namespace
			switch {
			case held != nil:
				o.keep("deleting it would delete " + held.ID.String())
			case isHome && len(staying) > 0:
				o.keep("it holds the set's parent")
			}
			again = again || o.Action == Kept
		}
	}
	if s.home != nil && s.home.verb == prune {
		s.home = nil // of an earlier plan
	}
	for _, o := range left {
		if o.is(namespaceKind) && o.key.Name == s.Namespace && o.Action != Kept {
			s.home = o
		}
	}
}

// remaining is the scope of the members that stay.
func (s *setRun) remaining() set.Scope {
	scope := set.NewScope()
	for _, o := range where(s.b.ops, remains) {
		// A resource that shows nothing cannot be marked, and its kind may be none that the server has.
		if o.inspection != nil {
			s.Add(scope, kindOf(o.key), o.key.Namespace)
		}
	}
	return scope
}

// guardData refuses the prunes that would destroy data.
func (s *setRun) guardData(ctx context.Context, prunes []*op) ([]error, error) {
	if s.b.AllowDataLoss {
		return nil, nil
	}
	expendable := func(obj tree.Object) bool {
		return s.Has(obj) || tree.Namespace(obj) == s.Namespace && tree.Name(obj) == s.Parent
	}
	g := guard.Guard{API: s.b.api, Owners: &guard.Owners{}}
	var problems []error
	for _, o := range where(prunes, func(o *op) bool { return !tree.Terminating(o.liveObject()) }) {
		var lost string
		var err error
		if s.b.DeleteSet {
			lost, err = g.TakesAlong(ctx, o.liveObject(), expendable)
		} else {
			lost, err = g.HoldsData(ctx, o.liveObject())
		}
		if err != nil {
			return problems, fmt.Errorf("%s: %w", o.ID, err)
		}
		if lost != "" {
			problems = append(problems, o.refuse("", errHoldsData("pruning", lost)))
		}
	}
	return problems, nil
}

// prune deletes a member that left, as it was when it was judged. If someone
// has changed it since, it is judged again.
func (s *setRun) prune(ctx context.Context, o *op) (resources.Change, error) {
	const tries = 5
	for try := 1; ; try++ {
		change, err := s.b.delete(ctx, o, resources.FailOnConflict)
		if !errors.Is(err, resources.ErrConflict) || change.Undo != nil || try == tries || s.b.Conflicts == resources.FailOnConflict {
			return change, err
		}
		uid := tree.UID(o.liveObject())
		live, err := s.b.api.Find(ctx, o.ref())
		if err != nil {
			return resources.Change{}, fmt.Errorf("%s: %w", o.ID, err)
		}
		if o.setLive(live); live == nil {
			continue
		}
		s.b.update(o, func() {
			if s.judge(o); tree.UID(live) != uid {
				o.keep("it is a newer object of the same name")
			}
		})
		if o.Action == Kept {
			return resources.Change{}, nil
		}
	}
}
