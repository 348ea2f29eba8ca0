package applier

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	sets "github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/resources"
)

// HelmHooks says whether the objects that have the annotation helm.sh/hook run when and in the order that Helm would run them, with
// their weights and delete policies. In a [Set] they do by default, and HelmHooks(false) skips them. Hooks do not become members.
//
// A set gets the install hooks until one of its runs has succeeded, and then the upgrade hooks. It stores its hooks, so that
// [Rollback] and [DeleteSet] run theirs. A run that would change nothing, not even a hook, runs none.
//
// Without a set, an install or upgrade hook is applied like any other object, and other hooks are skipped. There
// HelmHooks(true) makes a queue that only deletes run the delete hooks, and is NotValid for any other.
//
// [Applier.Run] and [Rollback] take it. [Resume] and [Abort] refuse it. [Disown] refuses it if it is true.
type HelmHooks bool

func (v HelmHooks) to(o *Options) { o.HelmHooks, o.SkipsHelmHooks = bool(v), !bool(v) }

// RenderedInCluster says that the queue is a chart which was rendered with lookups in this cluster, so that a [TakeOver] from
// "helm" may change the values of its Secrets. Without it that is [resources.ErrHoldsData], since the chart may have made new passwords.
//
// [Applier.Run] takes it.
type RenderedInCluster bool

func (v RenderedInCluster) to(o *Options) { o.RenderedInCluster = bool(v) }

// IsUpgrade reports whether a run of a set that applies some objects would be an upgrade in Helm's terms, and not an install. It is if
// a run of the set has succeeded, or if the set is new and its application runs already. It takes the options of that run, and writes nothing.
func IsUpgrade(ctx context.Context, client kubernetes.Interface, set string, objects []resources.Resource, opts ...Option) (bool, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	store, err := openSet(ctx, client, set, opts)
	if err != nil {
		return false, err
	}
	if found, err := store.ReadParent(ctx); err != nil || found.Installed != "" {
		return found.Installed == sets.IsInstalled, err
	}
	j := job{client: client, options: Resolve(append(slices.Clone(opts), Set(set), DryRun(true), AllowEmpty(true))...)}
	for _, r := range objects {
		j.entries = append(j.entries, declare.Entry{Verb: plan.Apply, Resource: r})
	}
	d := newDriver(ctx, j)
	d.request.OnlyAsksIfUpgrade = true
	if err = d.declare(ctx); err == nil {
		err = d.plan(ctx)
	}
	return d.execution.Plan().IsUpgrade, err
}

// withStoredHooks gives the delete of a set the hooks that the set has stored. A run that cannot start is left to say why.
func (j job) withStoredHooks(ctx context.Context) (job, error) {
	o := j.options
	if !o.DeleteSet || len(j.entries) > 0 {
		return j, nil
	}
	ctx = run.Begin(ctx, kube.ServerOf(j.client))
	store, err := openSet(ctx, j.client, o.Set, []Option{Namespace(o.Namespace), WithClock(o.Clock)})
	if err != nil {
		return j, nil //nolint:nilerr // The run lists that with its other problems.
	}
	hooks, whyNot, err := store.ReadHooks(ctx)
	if whyNot != "" {
		j.warnings = []string{fmt.Sprintf("set %s: no hook runs, and what its hooks have made is not named, since they cannot be read: %s", store, whyNot)}
	}
	if hooks != nil {
		j.entries = declare.Hooks(hooks)
		j.options.Policies = slices.Concat(Options{}.withDeclaring(hooks.Settings.Declaring).Policies, o.Policies)
	}
	return j, err
}
