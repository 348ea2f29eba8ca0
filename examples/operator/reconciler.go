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

// Reconcile never waits for a rollout. It reports how far that is, and is called again. All that the
// release has to remember meanwhile is in the cluster, so the operator may be restarted at any moment.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var site Website
	if err := r.sites.Get(ctx, request.NamespacedName, &site); err != nil || site.DeletionTimestamp != nil {
		// The garbage collector deletes the children, and the set's parent, with their owner.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	report, err := r.deploy(ctx, &site)
	switch {
	case errors.Is(err, applier.ErrBusy), ctx.Err() != nil:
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

// deploy takes a site's children one step towards what it declares, all or nothing, and reports how far that is.
func (r *reconciler) deploy(ctx context.Context, site *Website) (status.Report, error) {
	queue := applier.New(
		applier.Namespace(site.Namespace), applier.Set("website-"+site.Name), applier.FieldManager(manager),
		applier.Wait(true), applier.NoBlock(true), applier.SuspendOnCancel(true),
		applier.Owner{
			APIVersion: groupVersion.String(), Kind: "Website", Namespace: site.Namespace, Name: site.Name, UID: site.UID,
			Controller: true, BlockOwnerDeletion: true,
		},
	)
	queue.Apply(children(site)...)
	result, err := queue.Run(ctx, r.children)
	switch {
	case err == nil:
		return worstOf(result), nil
	case errors.Is(err, applier.ErrInProgress):
		return status.Worst(worstOf(result), status.Report{Status: status.Waiting, Message: err.Error()}), nil
	case !result.RetryAt.IsZero(): // The release has failed, and davit knows when to try it again.
		return status.Report{Status: status.Error, Message: err.Error()}, nil
	}
	return status.Report{}, err
}

// worstOf returns the worst report of the objects that a run has judged.
func worstOf(result applier.Result) status.Report {
	var reports []status.Report
	for _, item := range result.Items {
		if item.Report.Status != "" && item.Report.Status != status.Terminated {
			reports = append(reports, item.Report)
		}
	}
	return status.Worst(reports...)
}
