package rollout

import (
	"context"
	"errors"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// subjectOf finds the workload of an application that the canary is for.
func (c *call) subjectOf(ctx context.Context, app []resources.Resource) (subject resources.Resource, id resources.ID, others []resources.Resource, err error) {
	if slices.Contains(app, nil) {
		return nil, id, nil, notValid("a resource is nil")
	}
	daemonSets, statefulSets := indexesOf(app, daemonSetKind), indexesOf(app, statefulSetKind)
	switch {
	case len(daemonSets)+len(statefulSets) == 0:
		return nil, id, nil, notValid("a canary needs a DaemonSet or a StatefulSet, and there is none among %s", plural(len(app), "object"))
	case c.choosesNodes() && len(daemonSets) > 0:
		statefulSets = nil
	case c.ordersUnits() && len(statefulSets) > 0:
		daemonSets = nil
	}
	at, err := c.changingWorkload(ctx, app, daemonSets, statefulSets)
	if err != nil {
		return nil, id, nil, err
	}
	id, err = c.complete(app[at].ID())
	return app[at], id, slices.Delete(slices.Clone(app), at, at+1), err
}

func indexesOf(app []resources.Resource, kind string) []int {
	var indexes []int
	for i, r := range app {
		if isKind(r.ID(), kind) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// changingWorkload returns the workload that changes, of the first kind that has one. If none does, any will do.
func (c *call) changingWorkload(ctx context.Context, app []resources.Resource, kinds ...[]int) (int, error) {
	all := slices.Concat(kinds...)
	if len(all) == 1 {
		return all[0], nil
	}
	for _, sets := range kinds {
		if at, found, err := c.changingSet(ctx, app, sets); found || err != nil {
			return at, err
		}
	}
	return all[0], nil
}

// changingSet returns the one of some workloads that has a new template or a canary in progress, if one has.
func (c *call) changingSet(ctx context.Context, app []resources.Resource, sets []int) (at int, found bool, err error) {
	seen := map[resources.ID]bool{}
	var names []string
	for _, i := range sets {
		id, err := c.complete(app[i].ID())
		if err == nil && seen[id] {
			err = named(id, notValid("it is given twice"))
		}
		if err != nil {
			return 0, false, err
		}
		seen[id] = true
		p, err := c.preview(ctx, app[i])
		if err != nil && !errors.Is(err, jujuerrors.NotFound) {
			return 0, false, err
		}
		if p.changesTemplate() || refuseInCanary(p.before) != nil {
			at, names = i, append(names, id.String())
		}
	}
	if len(names) > 1 {
		return 0, false, notContained("more than one %s has a new template (%s); give each a canary of its own", app[at].ID().Kind, some(names))
	}
	return at, len(names) == 1, nil
}

// inert reports whether a new object changes nothing until a pod asks for it or for what it grants.
func inert(id resources.ID) bool {
	switch id.Group {
	case "":
		return slices.Contains([]string{"ConfigMap", "Secret", "ServiceAccount"}, id.Kind)
	case "rbac.authorization.k8s.io":
		return true
	}
	return false
}

// applyOtherObjects applies the rest of the application as one batch, or refuses to.
func (st *starter) applyOtherObjects(ctx context.Context) error {
	if len(st.others) == 0 {
		return nil
	}
	batch := applier.New(st.batchOptions()...)
	batch.Apply(st.others...)
	if !st.applyOthers {
		plan, err := batch.Run(ctx, st.client, applier.DryRun(true))
		if err != nil {
			return err
		}
		if changes := uncontained(plan); len(changes) > 0 {
			return notContained("%w, and that would reach all pods at once and outlast an abort: %s", ErrOthersDiffer, some(changes))
		}
	}
	result, err := batch.Run(ctx, st.client)
	st.others, st.result.Others = nil, result.Items
	return err
}

func uncontained(plan applier.Result) []string {
	var changes []string
	for _, item := range plan.Items {
		switch {
		case item.Action == resources.Unchanged:
		case item.Action == resources.Configured && item.Change.Diff() == "": // only davit's bookkeeping
		case item.Action == resources.Created && inert(item.ID):
		default:
			changes = append(changes, item.ID.String())
		}
	}
	return changes
}

// batchOptions says to a batch what the options say to the workload's Apply.
func (c *call) batchOptions() []applier.Option {
	o := resources.ResolveApply(c.applyOptions()...)
	opts := []applier.Option{
		applier.Namespace(o.Namespace), applier.WithClock(o.Clock), applier.FieldManager(o.FieldManager),
		applier.Conflicts(o.Conflicts), applier.DryRun(o.DryRun), applier.Timeout(c.timeout),
		applier.Recreate(o.Recreate), applier.Propagation(o.Propagation), applier.AllowDataLoss(o.AllowDataLoss),
		applier.Adopt(o.Adopt), applier.RespectOwners(o.RespectOwners), applier.WithWaitOption(resources.Steady(c.steady)),
	}
	for _, manager := range o.TakeOver {
		opts = append(opts, applier.TakeOver(manager))
	}
	for key, value := range o.Labels {
		opts = append(opts, applier.Label{Key: key, Value: value})
	}
	for _, owner := range o.Owners {
		opts = append(opts, applier.Owner(owner))
	}
	return opts
}
