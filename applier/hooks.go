package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// HelmHooks runs the objects that have the annotation helm.sh/hook when and in the order that Helm would, with
// their weights and delete policies. Hooks do not become members of the set.
//
// A run that applies needs a [Set]: one with no members gets the install hooks, and any other the upgrade hooks. A
// queue that only deletes runs the delete hooks. A run that would change nothing runs no hook, and neither does
// [DeleteSet] or [Rollback].
//
// Without the option, an object that is only a test, delete or rollback hook is skipped with a warning, and an
// install or upgrade hook is applied like any other object.
type HelmHooks bool

func (v HelmHooks) to(o *Options) { o.HelmHooks = bool(v) }

// hookRun is which of Helm's hooks a run has.
type hookRun struct {
	isUninstall bool
	pre, post   []plan.Hook
	// passed holds the hooks that an after names, and that nothing has to wait for.
	passed []meta.ID
}

// isHook reports whether an inspection, which may be nil, shows one of Helm's hooks.
func isHook(inspection *resources.Inspection) bool {
	return inspection != nil && inspection.Intent != nil && policy.HookOf(inspection.Intent.Object) != nil
}

// setHooksAside takes the hooks that are no ordinary objects out of the plan. Those whose event comes are put back by scheduleHooks.
func (b *batch) setHooksAside() error {
	b.HelmHooks = b.HelmHooks && b.replay == nil
	b.hooks.isUninstall = !slices.ContainsFunc(b.queued, (*task).isApply)
	for _, t := range b.queued {
		hook := policy.HookOf(t.intent())
		isDeclared := hook != nil && !t.inspection.Observation && (t.isApply() || b.hooks.isUninstall && !t.synced)
		if isDeclared && (b.HelmHooks || t.isApply() && hook.IsOnlyForOtherOperations() && b.replay == nil) {
			t.hook, t.verb = hook, plan.Keep
		}
	}
	if b.HelmHooks && !b.hooks.isUninstall && b.Set == "" {
		return notValid("Helm's hooks need a set, which tells an install from an upgrade")
	}
	return nil
}

// noteSkippedHooks says why each hook is not applied, unless it is scheduled later. One that the set has already stays a member.
func (b *batch) noteSkippedHooks() {
	for _, t := range where(b.tasks, func(t *task) bool { return t.hook != nil }) {
		why := "it is Helm's hook for " + strings.Join(t.hook.Events, " and ")
		t.Action, t.Message, t.Change.Warnings = Skipped, why, nil
		if t.isMember = b.set != nil && b.set.isMember(t.object.Live); t.isMember {
			t.Action = Kept
		}
		if !b.HelmHooks {
			t.Change.Warnings = []string{"not applied, since " + why + ", which no install or upgrade runs"}
		}
	}
}

// scheduleHooks puts the hooks of the run's two events in the plan, once the rest of that is known.
func (b *batch) scheduleHooks(ctx context.Context) error {
	b.hooks.pre, b.hooks.post = nil, nil
	if !b.HelmHooks || b.isIdle(ctx) {
		return b.resolveAfterHooks()
	}
	operation := policy.Upgrade
	if b.hooks.isUninstall {
		operation = policy.Uninstall
	} else if b.set == nil || len(b.set.members) == 0 {
		operation = policy.Install
	}
	hooks := where(b.tasks, func(t *task) bool { return t.hook != nil })
	slices.SortStableFunc(hooks, func(x, y *task) int {
		return cmp.Or(cmp.Compare(x.hook.Weight, y.hook.Weight), cmp.Compare(x.ID.Name, y.ID.Name),
			cmp.Compare(policy.HelmRank(x.ID.Kind), policy.HelmRank(y.ID.Kind)), cmp.Compare(x.ID.Kind, y.ID.Kind))
	})
	b.hooks.pre, b.hooks.post = b.schedule(hooks, "pre-"+string(operation)), b.schedule(hooks, "post-"+string(operation))
	problems := append(b.checkQueue(), b.resolveAfterHooks())
	for _, hook := range slices.Concat(b.hooks.pre, b.hooks.post) {
		problems = append(problems, b.checkHook(ctx, b.tasks[hook.Object])...)
	}
	return errors.Join(problems...)
}

func (b *batch) schedule(hooks []*task, event string) []plan.Hook {
	var scheduled []plan.Hook
	for _, t := range where(hooks, func(t *task) bool { return t.hook.RunsOn(event) }) {
		if t.object.Verb == plan.RunHook { // it runs before the release too
			again := *t
			again.resource, again.wasRead = t.resource.Clone(), false
			t, b.tasks = &again, append(b.tasks, &again)
		}
		t.object.Verb, t.object.MustSucceed = plan.RunHook, runsToSuccess(t.key())
		t.Action, t.Message, t.isMember, t.update = Skipped, "the hook for "+event, false, ""
		if t.hook.DeleteBeforeCreation {
			t.update = policy.Always
		}
		scheduled = append(scheduled, plan.Hook{Object: slices.Index(b.tasks, t), CleanUp: t.hook.DeleteOnSuccess})
	}
	return scheduled
}

// checkHook lists what the check of an ordinary apply would have found.
func (b *batch) checkHook(ctx context.Context, t *task) []error {
	if err := t.inspection.Err; err != nil {
		t.Action, t.Err = Failed, err
		return []error{err}
	}
	if err := b.checkHookRival(t); err != nil {
		return []error{t.refuse("", err)}
	}
	return b.checkApply(ctx, t, map[meta.Kind]tree.Object{})
}

func (b *batch) checkHookRival(t *task) error {
	if b.set == nil {
		return nil
	}
	return b.set.checkRival(t.object.Live)
}

// cleanUp deletes a hook as its delete policy asks, and waits until it has gone. That is not undone.
func (b *batch) cleanUp(ctx context.Context, t *task) error {
	if b.DryRun || t.written == nil || t.written.isCleanedUp || t.Change.After == nil {
		return nil
	}
	t.written.isCleanedUp = true
	if !b.AllowDataLoss {
		lost, err := guard.Guard{API: b.api}.HoldsData(ctx, t.Change.After.Object)
		if err != nil {
			return t.named(err)
		}
		if lost != "" {
			b.warn(fmt.Errorf("%s: kept against its delete policy, since deleting it would destroy %s", t.ID, lost))
			return nil
		}
	}
	ctx = run.With(ctx, b.scope())
	if _, err := b.delete(ctx, t, nil, b.cleanUpPropagation(ctx, t)); err != nil {
		return err
	}
	b.update(t, func() { t.Message += ", deleted by its policy" })
	_, err := resources.WaitGone(ctx, b.client, []resources.Resource{t.resource}, b.waitOptions(nil)...)
	return err
}

// cleanUpPropagation makes the delete of a hook that was cut short last until its pods have stopped.
func (b *batch) cleanUpPropagation(ctx context.Context, t *task) resources.Propagation {
	if t.object.MustSucceed && !t.isOpen {
		if live, err := b.api.Find(ctx, t.object.Ref()); err != nil || meta.IsAtWork(live) {
			return resources.Foreground
		}
	}
	return resources.Background
}

// cleanUpAfterFailedHook does what Helm does when a hook has failed: it deletes
// that one if its policy says so, and then those of its event that had succeeded.
func (b *batch) cleanUpAfterFailedHook(ctx context.Context) {
	for _, hooks := range [][]plan.Hook{b.hooks.pre, b.hooks.post} {
		failed := slices.IndexFunc(hooks, func(hook plan.Hook) bool {
			t := b.tasks[hook.Object]
			return t.written != nil && t.Err == nil && t.object.MustSucceed && !t.isOpen
		})
		if failed < 0 {
			continue
		}
		if t := b.tasks[hooks[failed].Object]; t.hook.DeleteOnFailure {
			b.warn(b.cleanUp(ctx, t))
		}
		for _, hook := range hooks[:failed] {
			if hook.CleanUp {
				b.warn(b.cleanUp(ctx, b.tasks[hook.Object]))
			}
		}
	}
}
