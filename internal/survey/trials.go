package survey

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

func (v *surveyor) tryPatches(ctx context.Context, trials plan.AskPatches) {
	for _, trial := range trials {
		if patched, err := v.tryPatch(ctx, trial); err == nil {
			v.facts.Patched[trial.Ref.ID()] = patched
		}
	}
}

func (v *surveyor) tryPatch(ctx context.Context, trial plan.TrialApply) (tree.Object, error) {
	result, err := write.Apply(ctx, v.API, trial.Ref, write.Request{Intent: trial.Intent}, write.ApplyOptions{
		Options: write.Options{Manager: trial.Options.Manager, DryRun: true, WasRead: true, Live: trial.Live}, Goal: trial.Options,
	})
	return result.Live, err
}

// wouldChange is also true if the server does not say.
func (v *surveyor) wouldChange(ctx context.Context, trial plan.TrialApply) bool {
	patched, err := v.tryPatch(ctx, trial)
	return err != nil || len(merge.Changes(trial.Live, patched)) > 0
}

// tryCreates relies on the server decoding a dry run before it looks at anything else.
func (v *surveyor) tryCreates(ctx context.Context, trials plan.AskUnknownFields) {
	for _, trial := range trials {
		probe := tree.Without(trial.Intent, "metadata", "namespace")
		_, err := v.API.Create(ctx, trial.Ref, probe, kube.WriteOptions{Manager: goal.DefaultManager, DryRun: true})
		v.facts.UnknownFields[trial.Ref.ID()] = slices.DeleteFunc(slices.Clone(trial.Fields), func(field string) bool { return !kube.SaysUnknown(err, field) })
	}
}

func (v *surveyor) rehearse(ctx context.Context, wrapped plan.AskWrappers) {
	targets, hasAnswered := make([]goal.Target, len(wrapped)), make([]bool, len(wrapped))
	parallel.Each(wrapped, v.Concurrency, func(i int, o plan.Object) { targets[i], hasAnswered[i] = v.Rehearse(ctx, o) })
	v.facts.Wrappers = make(map[int]goal.Target, len(wrapped))
	for i, o := range wrapped {
		if hasAnswered[i] {
			v.facts.Wrappers[o.Entry] = targets[i]
		}
	}
}
