package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/resources"
)

// holdToExpected fails a run that would do more than the plan of its option Expect shows, and holds each of its writes to that.
// It finds out by a dry run of the very plan that it is about to execute.
func (d *driver) holdToExpected(ctx context.Context) error {
	onlyLooks := d.execution.Plan().Continues && !d.request.HoldsLease && !d.DryRun // It starts again under the Lease before it writes.
	if d.Expect == nil || onlyLooks {
		return nil
	}
	s, err := d.checkCluster(ctx)
	if err != nil {
		return err
	}
	dryRun := execute.New(ctx, d.execution.Plan(), d.batch.Values, d.shared.AsDryRun())
	dryRun.PassOver(d.execution)
	if err := dryRun.Run(ctx); err != nil {
		for i, item := range dryRun.Items() {
			if item.Err != nil {
				d.execution.Refuse(i, item.Err)
			}
		}
		return err
	}
	if err := d.refuseExcess(d.Expect.excessOf(d.withoutBegunJobs(d.describe(dryRun, s)))); err != nil {
		return err
	}
	d.execution.HoldTo(dryRun.Previews())
	return nil
}

// withoutBegunJobs leaves only the declarations of the hooks and Jobs that the expected plan runs, if the run goes on with an open one.
// Their objects come and go as they run, so an earlier call has made the plan's account of those out of date.
func (d *driver) withoutBegunJobs(now *Plan) *Plan {
	if !d.execution.Plan().Continues {
		return now
	}
	planned, isBegun := byID(d.Expect.Objects), map[resources.ID]bool{}
	for _, o := range d.execution.Plan().Objects {
		id := resources.ID(o.ID)
		isBegun[id] = isBegun[id] || o.ProgressKey != "" && slices.ContainsFunc(planned[id], PlannedObject.isWritten)
	}
	for i, o := range now.Objects {
		if isBegun[o.ID()] {
			now.Objects[i].Action = resources.Unchanged
		}
	}
	return now
}

// checkCluster returns the seal of the expected plan, if that was made for this cluster.
func (d *driver) checkCluster(ctx context.Context) (seal, error) {
	api, expected := d.shared.API, d.Expect.Cluster
	if err := checkPlanVersion(d.Expect.Version); err != nil {
		return seal{}, err
	}
	if api.Real() && expected.Digest == "" {
		return seal{}, notValid("the plan names no cluster, since its dry run could read neither the ConfigMap kube-root-ca.crt in its namespace nor the Namespace kube-public")
	}
	witness, err := survey.ReadWitness(ctx, api, expected.Namespace)
	if err != nil {
		return seal{}, fmt.Errorf("finding out whether the plan is for this cluster: %w", err)
	}
	s := sealOf(witness, api)
	if s.cluster() != expected {
		return seal{}, fmt.Errorf("%w: it was made for another cluster, or before its namespace was deleted", ErrStale)
	}
	return s, nil
}

// refuseExcess marks the objects at fault, and returns the error of a stale plan, or nil.
func (d *driver) refuseExcess(found []excess) error {
	if len(found) == 0 {
		return nil
	}
	places := map[resources.ID]int{}
	for i, o := range d.execution.Plan().Objects {
		places[resources.ID(o.ID)] = i
	}
	errs := make([]error, len(found))
	for i, e := range found {
		if errs[i] = fmt.Errorf("%w: %s", ErrStale, printable.Escape(e.text)); e.id != (resources.ID{}) {
			errs[i] = fmt.Errorf("%s: %w", e.id, errs[i])
		}
		if place, isInRun := places[e.id]; isInRun {
			d.execution.Refuse(place, errs[i])
		}
	}
	return execute.JoinSome(errs)
}
