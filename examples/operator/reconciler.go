package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

const readyCondition = "Ready"

// reconciler reads Websites through controller-runtime, and manages their children through davit.
type reconciler struct {
	sites    client.Client
	children kubernetes.Interface
	// period is how soon a site is looked at again. That sends no request while nothing has changed. It
	// finds what has no event here, such as a pod's failure, and what davit's cache heard a moment late.
	period time.Duration
}

// Reconcile never waits for a rollout. It reports how far that is, and is called again.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var site Website
	if err := r.sites.Get(ctx, request.NamespacedName, &site); err != nil || site.DeletionTimestamp != nil {
		// The garbage collector deletes the children, and the set's parent, with their owner.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	report, err := r.deploy(ctx, &site)
	switch {
	case errors.Is(err, applier.ErrBusy):
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		report = status.Report{Status: status.Error, Message: err.Error()}
	}
	before := client.MergeFrom(site.DeepCopyObject().(*Website))
	if meta.SetStatusCondition(&site.Status.Conditions, report.Condition(readyCondition, site.Generation)) {
		err = errors.Join(err, client.IgnoreNotFound(r.sites.Status().Patch(ctx, &site, before)))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.period}, nil
}

// deploy brings a site's children to what it declares, all or nothing, and returns the worst of their reports.
func (r *reconciler) deploy(ctx context.Context, site *Website) (status.Report, error) {
	declared := children(site)
	queue := applier.New(
		applier.Namespace(site.Namespace), applier.Set("website-"+site.Name), applier.FieldManager(manager),
		applier.LeaseTimeout(0),
		applier.Owner{
			APIVersion: groupVersion.String(), Kind: "Website", Namespace: site.Namespace, Name: site.Name, UID: site.UID,
			Controller: true, BlockOwnerDeletion: true,
		},
	)
	queue.Apply(declared...)
	if _, err := queue.Run(ctx, r.children); err != nil {
		return status.Report{}, err
	}
	var reports []status.Report
	for _, result := range resources.ComputeStatuses(ctx, r.children, declared, time.Now()) {
		if result.Err != nil {
			return status.Report{}, result.Err
		}
		reports = append(reports, result.Report)
	}
	return status.Worst(reports...), nil
}
