package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// revert takes back a patch, as far as the server allows.
func (w *writer) revert(ctx context.Context, e journal.Entry) error {
	before := w.withLivingOwners(e.Before)
	after, _ := w.withSuccessors(e.After)
	if w.run.DirectiveFor(w.ref.ID()).KeepsRestart {
		before = goal.WithRestartMark(before, goal.RestartMark(after))
	}
	var oneWay []string // the fields that the server will not take back
	var unrestored error
	reverted := func(live tree.Object) (tree.Object, error) {
		if !w.isSameObject(live, e.Before) {
			return nil, nil // someone else has deleted it, and that stands
		}
		target, mustWrite := w.revertedUnderPresentSchema(before, after, live)
		target, unrestored = keepStoredVersions(keepFields(target, live, oneWay), live)
		if !mustWrite && tree.Equal(target, live) {
			return nil, nil
		}
		return target, w.guardEarlierSchema(ctx, live, target)
	}
	refusal := w.converge(ctx, nil, reverted)
	for err := refusal; err != nil; err = w.converge(ctx, nil, reverted) {
		more := slices.DeleteFunc(blamedFields(err), func(field string) bool { return slices.Contains(oneWay, field) })
		if len(more) == 0 {
			return refusal
		}
		oneWay = append(oneWay, more...)
	}
	if refusal != nil {
		unrestored = errors.Join(unrestored, fmt.Errorf("restored except for %s: %w", errkind.SomeOf(oneWay), refusal))
	}
	if w.ref.ID().Is(meta.StatefulSetKind) && w.isSameObject(w.live, e.Before) {
		return errors.Join(unrestored, w.finishStatefulSet(ctx, e))
	}
	return unrestored
}

// guardEarlierSchema keeps an undo from dropping a field of a CRD that someone else has begun to use. A status does not
// count, since the operator that wrote it is undone too. Neither does a failed read, since the undo may be what mends that.
func (w *writer) guardEarlierSchema(ctx context.Context, live, target tree.Object) error {
	if !w.ref.ID().Is(meta.CRDKind) {
		return nil
	}
	isOthers := func(obj tree.Object, field string) bool {
		return !merge.Within(field, "status") && len(w.run.Journal.Of(meta.IDOf(obj))) == 0
	}
	if lost, _ := w.guard().DroppedValue(ctx, live, target, isOthers); lost != "" {
		return fmt.Errorf("%w: spared, since its earlier schema would destroy %s", errkind.ErrHoldsData, lost)
	}
	return nil
}

// blamedFields returns the fields for which the server has found a write invalid, each up to its first list.
func blamedFields(err error) []string {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	var fields []string
	for _, cause := range kube.StatusOf(err).Details.Causes {
		if field, _, _ := strings.Cut(cause.Field, "["); field != "" && field != "metadata" {
			fields = append(fields, field)
		}
	}
	return slices.Compact(fields)
}

// keepFields returns target with live's values in some fields.
func keepFields(target, live tree.Object, fields []string) tree.Object {
	for _, field := range fields {
		path := strings.Split(field, ".")
		if value := tree.At(live, path...); value != nil {
			target = tree.With(target, value, path...)
		} else {
			target = tree.Without(target, path...)
		}
	}
	return target
}

// keepStoredVersions keeps in a CRD, unserved, the versions that have been its storage
// version. Objects may be stored in them, so the server does not let them go. The error names them.
func keepStoredVersions(target, live tree.Object) (tree.Object, error) {
	if !meta.IDOf(live).Is(meta.CRDKind) {
		return target, nil
	}
	var kept []string
	for _, version := range tree.Maps(live, "spec", "versions") {
		name := tree.String(version, "name")
		isWanted := slices.ContainsFunc(tree.Maps(target, "spec", "versions"), func(v tree.Object) bool { return v["name"] == name })
		if !isWanted && slices.Contains(tree.List(live, "status", "storedVersions"), version["name"]) {
			retired := tree.With(tree.With(version, false, "served"), false, "storage")
			target = tree.With(target, append(slices.Clone(tree.List(target, "spec", "versions")), retired), "spec", "versions")
			kept = append(kept, name)
		}
	}
	if len(kept) == 0 {
		return target, nil
	}
	return target, fmt.Errorf("restored, except that version %s stays in spec.versions, not served, since status.storedVersions lists it", errkind.SomeOf(kept))
}
