// Package survey makes every read and dry run that a decision needs. It answers the questions
// of a draft, and decides nothing itself.
package survey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/tree"
)

// Survey is what the reads go through.
type Survey struct {
	API *kube.API
	// Set is nil without one.
	Set         *release.Store
	Concurrency int
	// Rehearse returns what the wrapper of an object would send, if it can say.
	Rehearse func(context.Context, plan.Object) (goal.Target, bool)
	// YieldsToLease makes the survey end with [ErrBusy] if another run has the set's Lease.
	YieldsToLease bool
	// MayLackRights makes a kind of the set that may not be listed an answer, and not an error.
	MayLackRights bool
	// Rights is shared by the surveys of one run.
	Rights *Rights
}

// ErrBusy means that nothing has been read of the set, since it may be half of another run's work.
var ErrBusy = errors.New("another run has the set's Lease")

// surveyor is one survey under way.
type surveyor struct {
	Survey
	facts *plan.Snapshot
	// owners is the data guard's reading, which may have begun ahead of need.
	owners     guard.Owners
	readsAhead sync.WaitGroup
	// listed holds the contents of the Namespaces and CRDs that have been looked into.
	listed map[meta.Ref][]tree.Object
}

// Complete answers the questions of a draft until it has no more.
// An error ends the survey. The failed read of a single object is an answer, which the rules judge.
func (s Survey) Complete(ctx context.Context, draft *plan.Draft) error {
	v := &surveyor{Survey: s, facts: draft.Snapshot(), listed: map[meta.Ref][]tree.Object{}}
	defer v.readsAhead.Wait()
	ctx, stopReadingAhead := context.WithCancel(ctx)
	defer stopReadingAhead()
	for question := draft.Next(); question != nil; question = draft.Next() {
		if err := v.answer(ctx, question); err != nil {
			return err
		}
	}
	return nil
}

func (v *surveyor) answer(ctx context.Context, question plan.Question) (err error) {
	switch q := question.(type) {
	case plan.AskKinds:
		return v.resolveKinds(ctx, q)
	case plan.AskKindNames:
		v.resolveNames(ctx, q)
	case plan.AskBatch:
		return v.readBatch(ctx, q)
	case plan.AskObjects:
		v.readEach(ctx, q)
	case plan.AskPatches:
		v.tryPatches(ctx, q)
	case plan.AskNoOps:
		v.facts.AreNoOps = !slices.ContainsFunc(q, func(trial plan.TrialApply) bool { return v.wouldChange(ctx, trial) })
	case plan.AskUnknownFields:
		v.tryCreates(ctx, q)
	case plan.AskWrappers:
		v.rehearse(ctx, q)
	case plan.AskLosses:
		v.findLosses(ctx, q)
	case plan.AskContents:
		v.readContents(ctx, q)
	case plan.AskLists:
		v.list(ctx, q)
	case plan.AskRights:
		v.findUnlistedRights(ctx, q)
	case plan.AskDenials:
		v.findDenials(ctx, q)
	case plan.AskHelmRecords:
		v.readHelmRecords(ctx, marks.Release(q))
	case plan.AskHelmObjects:
		v.searchForHelmObjects(ctx, marks.Release(q))
	case plan.AskLeftovers:
		v.searchForLeftovers(ctx, q)
	case plan.AskRevisions:
		if v.facts.Revisions, err = v.Set.Headers(ctx); q.IsOptional && apierrors.IsForbidden(err) {
			return nil
		}
	case plan.AskStrays:
		v.searchForStrays(ctx)
	case plan.AskSeals:
		return v.readSeals(ctx, q)
	case plan.AskJournals:
		journals, err := ReadJournals(ctx, v.Set, q)
		maps.Copy(v.facts.Journals, journals)
		return err
	case plan.AskHealth:
		v.findTroubles(ctx, q)
	case plan.AskCurrentRevision:
		v.facts.Current, err = v.Set.ReadCurrent(ctx, v.facts.Revisions.WithDeleted(v.facts.Set.LatestRevision))
	case plan.AskDamage:
		v.facts.IsDamaged, err = v.Set.IsDamaged(ctx, int(q))
	default:
		return fmt.Errorf("the survey cannot answer a %T", question)
	}
	return err
}
