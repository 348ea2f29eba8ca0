package applier

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// This file turns the options of a run into those that the other packages take.

func (o Options) withDefaults() Options {
	o.Namespace, o.Concurrency = cmp.Or(o.Namespace, metav1.NamespaceDefault), cmp.Or(o.Concurrency, defaultConcurrency)
	if o.NoBlock {
		o.LeaseTimeout = cmp.Or(o.LeaseTimeout, new(time.Duration))
	}
	o.Timeout, o.UndoTimeout = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.UndoTimeout, defaultTimeout)
	return o
}

// api returns the API for the run's own requests. ctx must be in a run.
func (o Options) api(ctx context.Context, client kubernetes.Interface) *kube.API {
	api := run.API(ctx, client, o.Clock).Until(nil)
	if o.DryRun || o.Expects { // A dry run compares what was listed with what the server answers, which is JSON.
		return api
	}
	return api.Compact()
}

// declaring returns the options that shape the declarations, as a revision stores them.
func (o Options) declaring() revision.Options {
	stored := revision.Options{RespectOwners: o.RespectOwners, Labels: make(map[string]string, len(o.Labels))}
	if o.FieldManager != goal.DefaultManager {
		stored.FieldManager = o.FieldManager
	}
	for _, label := range o.Labels {
		stored.Labels[label.Key] = label.Value
	}
	for _, owner := range o.Owners {
		stored.Owners = append(stored.Owners, revision.Owner(owner))
	}
	for _, p := range o.Policies {
		stored.Policies = append(stored.Policies, revision.Policy{
			ID: revision.ObjectID(p.ID), Step: p.Step, After: revision.ObjectID(p.After), NoWait: p.NoWait, Update: string(p.Update), Ignore: p.Ignore, Shared: p.Shared, Keep: p.Keep,
			Restart: string(p.Restart), ForwardOnly: p.ForwardOnly,
		})
	}
	return stored
}

// withDeclaring undoes declaring: it returns o with a revision's options in place of its own.
func (o Options) withDeclaring(stored revision.Options) Options {
	o.FieldManager, o.Labels, o.Owners, o.Policies = stored.FieldManager, nil, nil, nil
	o.RespectOwners = o.RespectOwners || stored.RespectOwners
	for key, value := range stored.Labels {
		o.Labels = append(o.Labels, Label{Key: key, Value: value})
	}
	for _, owner := range stored.Owners {
		o.Owners = append(o.Owners, Owner(owner))
	}
	for _, p := range stored.Policies {
		o.Policies = append(o.Policies, Policy{
			ID: resources.ID(p.ID), Step: p.Step, After: resources.ID(p.After), NoWait: p.NoWait, Update: Update(p.Update), Ignore: p.Ignore, Shared: p.Shared, Keep: p.Keep,
			Restart: Restart(p.Restart), ForwardOnly: p.ForwardOnly,
		})
	}
	return o
}

// forPlanner returns what the options ask of the rules. They must have their defaults.
func (o Options) forPlanner(api *kube.API) plan.Request {
	return plan.Request{
		Declaring: o.declaring(), Settings: o.settings(), Namespace: o.Namespace, NoBlock: o.NoBlock, Retry: o.Retry,
		AllowEmpty: o.AllowEmpty, NoPrune: o.NoPrune, DeleteSet: o.DeleteSet, Teardown: o.Teardown, History: o.History, HasMessage: o.Message != "",
		TakeOver: o.TakeOver, Adopt: goal.Adoption(o.Adopt), HelmHooks: o.HelmHooks, CreateNamespace: o.CreateNamespace,
		SkipsHooks: o.SkipsHelmHooks, IsRenderedInCluster: o.RenderedInCluster,
		Recreate: o.Recreate, AllowDataLoss: o.AllowDataLoss, OrphansDependants: o.Propagation == resources.Orphan,
		InOrder: o.InOrder, Wait: o.Wait, DryRun: o.DryRun, NoRollback: o.NoRollback,
		Server: plan.Server{IsReal: api.Real(), HasDiscovery: api.HasDiscovery()},
	}
}

// forExecutor returns what the options ask of the operations. They must lack their defaults, which a mock is not to see.
func (o Options) forExecutor() execute.Options {
	applies, deletes := o.forResources()
	o = o.withDefaults()
	return execute.Options{
		Namespace: o.Namespace, Applies: applies, Deletes: deletes, Waits: o.WaitOptions, Propagation: o.Propagation,
		Concurrency: o.Concurrency, Timeout: o.Timeout, UndoTimeout: o.UndoTimeout, DryRun: o.DryRun, NoRollback: o.NoRollback, NoBlock: o.NoBlock,
		FailsOnConflict: o.Conflicts == resources.FailOnConflict, AllowDataLoss: o.AllowDataLoss, Author: o.Author, Message: o.Message,
	}
}

// writeOption is an option that Apply and Delete share.
type writeOption interface {
	resources.ApplyOption
	resources.DeleteOption
}

// forResources returns what to pass to Apply and Delete: only what was set, so that a mock sees no more.
func (o Options) forResources() (applies []resources.ApplyOption, deletes []resources.DeleteOption) {
	both := func(set bool, opt writeOption) {
		if set {
			applies, deletes = append(applies, opt), append(deletes, opt)
		}
	}
	both(o.Namespace != "", resources.Namespace(o.Namespace))
	both(o.FieldManager != "", resources.FieldManager(o.FieldManager))
	both(o.Conflicts != "", o.Conflicts)
	both(o.DryRun, resources.DryRun(true))
	both(o.Clock != nil, resources.WithClock(o.Clock))
	if o.Propagation != "" {
		deletes = append(deletes, o.Propagation)
	}
	if o.Recreate {
		applies = append(applies, resources.Recreate(true))
	}
	if o.AllowDataLoss {
		applies = append(applies, resources.AllowDataLoss(true))
	}
	if o.Adopt != "" {
		applies = append(applies, o.Adopt)
	}
	if o.RespectOwners {
		applies = append(applies, resources.RespectOwners(true))
	}
	for _, label := range o.Labels {
		applies = append(applies, resources.Label(label))
	}
	for _, owner := range o.Owners {
		applies = append(applies, resources.Owner(owner))
	}
	return applies, deletes
}
