package applier

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// preflight lists the problems that only the server can show, still before any write.
func (b *batch) preflight(ctx context.Context) ([]error, error) {
	var problems []error
	crds := map[kube.Kind]tree.Object{}
	for _, o := range b.ops {
		var more []error
		var err error
		switch {
		case o.inspection == nil:
		case o.verb != apply:
			more, err = b.checkData(ctx, o)
		case o.unserved != nil && (o.kind.Resource == "" || !b.api.Real()):
			more = []error{o.refuse("", o.unserved)}
		case stageOf(o.key) == custom:
			more = append(b.checkCustom(ctx, o, crds), b.checkUnknownFields(ctx, o)...)
		default:
			more = b.checkUnknownFields(ctx, o)
		}
		if err != nil {
			return problems, fmt.Errorf("%s: %w", o.ID, err)
		}
		problems = append(problems, more...)
	}
	return problems, nil
}

func errHoldsData(doing, lost string) error {
	return fmt.Errorf("%w: %s it would destroy %s", resources.ErrHoldsData, doing, lost)
}

// checkData guards the deletes that the caller did not ask for by name
// alone, and notes for an undo what the others take along.
func (b *batch) checkData(ctx context.Context, o *op) ([]error, error) {
	doing := "replacing"
	if o.verb == deleteUnlessApplied {
		doing = "pruning"
	}
	guarded := !b.AllowDataLoss && (o.verb == deleteUnlessApplied || b.applied[o.key] != nil)
	mayOwnClaims := len(b.ops) > 1 && b.Propagation != resources.Orphan && (o.is("StatefulSet.apps") || stageOf(o.key) == custom)
	if o.liveObject() == nil || !guarded && !mayOwnClaims {
		return nil, nil
	}
	lost, err := guard.Guard{API: b.api}.HoldsData(ctx, o.liveObject())
	if o.lost = lost; lost == "" || !guarded {
		return nil, err
	}
	return []error{o.refuse("", errHoldsData(doing, lost))}, nil
}

func refuseUnknownFields(ops []*op) []error {
	var problems []error
	for _, o := range where(ops, func(o *op) bool { return o.verb == apply && o.inspection != nil }) {
		problems = append(problems, o.refuseUnknown(func(string) bool { return true })...)
	}
	return problems
}

func (o *op) refuseUnknown(confirmed func(field string) bool) []error {
	if len(o.inspection.UnknownFields) == 0 {
		return nil
	}
	var problems []error
	for _, p := range schema.Check(o.intent()) {
		if p.Unknown && confirmed(p.Field) {
			problems = append(problems, o.refuse(p.Field, notValid("%s", p.Message)))
		}
	}
	return problems
}

// checkUnknownFields asks the server about fields that the compiled types lack.
// It decodes a dry run before it looks at anything else. If it does not say, the write will.
func (b *batch) checkUnknownFields(ctx context.Context, o *op) []error {
	switch {
	case len(o.inspection.UnknownFields) == 0:
		return nil
	case !b.api.Real():
		return refuseUnknownFields([]*op{o})
	case b.isUnchanged(ctx, o):
		return nil
	}
	probe := tree.Without(o.intent(), "metadata", "namespace")
	_, err := b.api.Create(ctx, o.ref(), probe, kube.WriteOptions{Manager: "davit", DryRun: true})
	return o.refuseUnknown(func(field string) bool {
		return apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "unknown field "+strconv.Quote(field))
	})
}

// checkCustom holds a custom resource that will be written to its CRD, where that
// may be read. A batch of one needs no such check: its refusal leaves nothing to undo.
func (b *batch) checkCustom(ctx context.Context, o *op, crds map[kube.Kind]tree.Object) []error {
	if len(b.ops) == 1 || o.inspection.Observation {
		return nil
	}
	crd, known := crds[o.kind]
	if definition := b.definitions[kindOf(o.key).String()]; definition != nil {
		crd = definition.intent()
	} else if !known && !b.isUnchanged(ctx, o) {
		crd, _ = b.api.Find(ctx, kube.CRDs().Ref("", o.kind.Resource+"."+o.kind.Group))
		crds[o.kind] = crd
	}
	var problems []error
	for _, p := range schema.CheckCustom(o.intent(), crd) {
		problems = append(problems, o.refuse(p.Field, notValid("%s", p.Message)))
	}
	return problems
}

// isUnchanged reports whether an op is sure to write nothing, going by what was read.
func (b *batch) isUnchanged(ctx context.Context, o *op) bool {
	if o.live == nil || !canDryRun(o) {
		return false
	}
	if o.verb != apply || o.live.Object == nil {
		return o.verb != apply && o.live.Object == nil
	}
	change, err := b.offline(ctx, o)
	return err == nil && change.Action == resources.Unchanged
}

func canDryRun(o *op) bool {
	runner, ok := o.resource.(resources.DryRunner)
	return ok && runner.CanDryRun(o.resource)
}

// awaitsBatch reports whether a dry run failed only for want of something that the batch creates or changes.
func (b *batch) awaitsBatch(o *op, err error) bool {
	if b.redefined(o) && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	message := kube.StatusOf(err).Message
	return (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) && slices.ContainsFunc(b.ops, func(other *op) bool {
		return other.Action == resources.Created && (strings.Contains(message, strconv.Quote(other.key.Name)+" not found") ||
			strings.Contains(message, "with name "+other.key.Name+" was found"))
	})
}
