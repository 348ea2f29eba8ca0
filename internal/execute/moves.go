package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/set"
)

// This file completes the taking back of a move between sets that an earlier process or call has begun.

// sourceTimeout bounds the wait for the Lease of the old set. The run holds its own meanwhile, which that set's run may be waiting for.
const sourceTimeout = time.Minute

// relist makes the old sets list those of some objects that have their marks again.
func (k setKeeper) relist(ctx context.Context, moves []plan.Move) error {
	returned, err := k.findReturned(ctx, moves)
	if err != nil {
		return err
	}
	for source, members := range returned {
		switch err := k.relistIn(ctx, source, members); {
		case kube.IsNamespaceMissing(err):
			k.run.Reporter.Warn(fmt.Errorf("set %s has gone with its namespace, so nothing prunes what has moved back to it", source))
		case err != nil:
			return fmt.Errorf("set %s does not list what has moved back to it: %w", source, err)
		}
	}
	return nil
}

func (k setKeeper) findReturned(ctx context.Context, moves []plan.Move) (map[set.Set]set.List, error) {
	e, returned := k.run, map[set.Set]set.List{}
	var refs []meta.Ref
	var sources []set.Set
	for _, m := range moves {
		kind, err := e.API.Resolve(ctx, m.Kind)
		if err == nil {
			refs, sources = append(refs, kind.Ref(m.ID.Namespace, m.ID.Name)), append(sources, m.From)
		} else if !kube.IsKindAbsent(err) {
			return nil, fmt.Errorf("%s: %w", m.ID, err)
		}
	}
	for i, found := range observe.FindBatch(ctx, e.API.Uncached(), refs, e.Concurrency) {
		switch id, source := refs[i].ID(), sources[i]; {
		case found.Err != nil && !kube.IsKindAbsent(found.Err):
			return nil, fmt.Errorf("%s: %w", id, found.Err)
		case source.Has(found.Object) && returned[source] == nil:
			returned[source] = set.List{id: set.StandingOf(id, found.Object)}
		case source.Has(found.Object):
			returned[source][id] = set.StandingOf(id, found.Object)
		}
	}
	return returned, nil
}

func (k setKeeper) relistIn(ctx context.Context, source set.Set, members set.List) error {
	e := k.run
	if at := slices.IndexFunc(e.Sources, func(r *release.Run) bool { return r.Store.Set == source && r.Lock.IsHeld() }); at >= 0 {
		return e.Sources[at].Relist(ctx, members)
	}
	r := release.NewRun(release.NewStore(e.API, source, e.Concurrency), e.Reporter.Warn)
	if err := r.Lock.Take(ctx, sourceTimeout, 0, func(string) {}, func(error) {}); err != nil { // Its gate tells of a lost Lease.
		return err
	}
	defer r.LetGo(ctx)
	return r.Relist(ctx, members)
}
