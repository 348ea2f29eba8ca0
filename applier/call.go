package applier

import (
	"context"
	"errors"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// call is the one write path: Apply or Delete on the value that was queued.
func (b *batch) call(ctx context.Context, o *op) (resources.Change, error) {
	if b.hooks.Gate != nil {
		if err := b.hooks.Gate(ctx, o.ref()); err != nil {
			return resources.Change{}, err
		}
	}
	switch {
	case o.verb == prune:
		return b.set.prune(ctx, o)
	case o.verb != apply:
		return b.delete(ctx, o)
	case b.DryRun:
		return b.dryApply(ctx, o)
	}
	change, err := b.apply(ctx, o)
	if errors.Is(err, jujuerrors.NotValid) && change.Undo == nil && b.redefined(o) {
		_, _ = b.api.Poll(ctx, schemaLag, func() (bool, error) {
			change, err = b.apply(ctx, o)
			return !errors.Is(err, jujuerrors.NotValid) || change.Undo != nil, nil
		})
	}
	return change, err
}

// schemaLag is how long the server may go on validating by a CRD that has been changed.
const schemaLag = 2 * time.Second

// redefined reports whether this run has changed the CRD of an op's kind.
func (b *batch) redefined(o *op) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	crd := b.definitions[kindOf(o.key).String()]
	return crd != nil && crd.Change.Action == resources.Configured
}

func (b *batch) apply(ctx context.Context, o *op, more ...resources.ApplyOption) (resources.Change, error) {
	if o.live != nil {
		more = append(more, *o.live)
	}
	if o.replaces && o.inspection != nil && o.inspection.Observation {
		more = append(more, resources.ForceConflicts) // the object that it observed is meant to be gone
	}
	return o.resource.Apply(ctx, b.client, slices.Concat(b.applies, more)...)
}

func (b *batch) delete(ctx context.Context, o *op, more ...resources.DeleteOption) (resources.Change, error) {
	if o.live != nil {
		more = append(more, *o.live)
	}
	return o.resource.Delete(ctx, b.client, slices.Concat(b.deletes, more)...)
}

// offline is a dry run of an apply that sends no write request.
func (b *batch) offline(ctx context.Context, o *op) (resources.Change, error) {
	hooks := b.hooks
	hooks.DryRun, hooks.Offline, hooks.Kind, hooks.Gate = true, true, o.kind, nil
	return b.apply(run.With(ctx, hooks), o, resources.DryRun(true))
}

// dryApply asks the server, unless the answer depends on writes that a dry run does not make.
func (b *batch) dryApply(ctx context.Context, o *op) (resources.Change, error) {
	const unchecked = "not checked by the server, since it depends on an earlier write of the batch"
	switch {
	case o.replaces || kube.IsKindAbsent(o.unserved):
		o.setLive(nil)
	case o.unserved != nil: // a version that the batch adds
		return resources.Change{Action: resources.Configured, Warnings: []string{unchecked}}, nil
	default:
		if change, err := b.apply(ctx, o); err == nil || !b.awaitsBatch(o, err) {
			return change, err
		}
	}
	change, err := b.offline(ctx, o)
	change.Warnings = append(change.Warnings, unchecked)
	return change, err
}

// settle waits for what must hold before anything that comes after the write.
func (b *batch) settle(ctx context.Context, o *op, change resources.Change) error {
	switch {
	case o.inspection == nil || !b.api.Real():
	case o.verb != apply && o.replaces && change.Before != nil:
		return b.awaitGone(ctx, []*op{o})
	case o.verb == apply && o.is(crdKind) && change.After != nil:
		if crd := change.After.Object; change.Action != resources.Unchanged || !isEstablished(crd) {
			return b.awaitServed(ctx, o, crd)
		}
	}
	return nil
}
