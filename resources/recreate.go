package resources

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// explain turns the refusal of a patch into an ImmutableError where that is
// what it is. The server has no reason code for it and many wordings, but an
// object that is valid as a new one and not as an update cannot be reached in place.
func (a *application) explain(ctx context.Context, err error) error {
	status := kube.StatusOf(err)
	causes := slices.DeleteFunc(slices.Clone(status.Details.Causes), func(c metav1.StatusCause) bool { return c.Field == "" })
	if status.Code != http.StatusUnprocessableEntity || len(causes) == 0 || a.live == nil {
		return err
	}
	worded := slices.ContainsFunc(causes, saysImmutable)
	probe := a.validateNew(ctx, creatable(a.sent))
	if apierrors.IsInvalid(probe) && worded && a.declaration != nil { // the old object's defaults may be what is invalid
		probe = a.validateNew(ctx, a.declaration.Fresh())
	}
	switch {
	case apierrors.IsInvalid(probe) && worded:
		return probe
	case probe != nil && (apierrors.IsInvalid(probe) || !worded), !a.api.Real() && !worded:
		return err
	}
	if worded {
		causes = slices.DeleteFunc(causes, func(c metav1.StatusCause) bool { return !saysImmutable(c) })
	}
	immutable := &ImmutableError{ID: idOf(a.ref), detail: gist(causes[0].Message)}
	changed := merge.Fields(merge.Effective(merge.Changes(a.live, a.sent)))
	for _, cause := range causes {
		immutable.Fields = append(immutable.Fields, blamed(cause, changed)...)
	}
	immutable.Fields = slices.Compact(immutable.Fields)
	return immutable
}

// saysImmutable decides where the server cannot be asked about a new object.
func saysImmutable(cause metav1.StatusCause) bool {
	return slices.ContainsFunc([]string{
		"immutable", "may not change", "may not be changed", "cannot change", "cannot be changed", "updates to ",
	}, func(wording string) bool { return strings.Contains(cause.Message, wording) })
}

// gist returns a cause without the value that it quotes or the diff that follows it.
func gist(message string) string {
	message, _, _ = strings.Cut(message, "\n")
	if i := strings.LastIndex(message, ": "); i >= 0 {
		message = message[i+2:]
	}
	if len(message) > 120 { // a list of what may change
		return ""
	}
	return message
}

// blamed returns the fields behind a cause. One that blames a whole spec lists
// the fields that may change, so the culprits are the changed ones that it does not.
func blamed(cause metav1.StatusCause, changed []string) []string {
	if cause.Field != "spec" {
		return []string{cause.Field}
	}
	allowed, _, _ := strings.Cut(cause.Message, "\n")
	inSpec := slices.DeleteFunc(slices.Clone(changed), func(field string) bool { return !merge.Within(field, "spec") })
	culprits := slices.DeleteFunc(slices.Clone(inSpec), func(field string) bool {
		names := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' })
		return len(names) > 1 && strings.Contains(allowed, "'"+names[1]+"'") || strings.Contains(allowed, "."+names[len(names)-1]+"`")
	})
	for _, fields := range [][]string{culprits, inSpec} {
		if len(fields) > 0 {
			return fields
		}
	}
	return []string{cause.Field}
}

// validateNew asks the server whether obj could be created once live has gone.
func (a *application) validateNew(ctx context.Context, obj tree.Object) error {
	return a.api.Try(ctx, func() error {
		_, err := a.api.Create(ctx, a.ref, withoutAllocations(obj, a.live), kube.WriteOptions{Manager: a.manager, DryRun: true})
		if err == nil || isHeldByOld(err) {
			return nil
		}
		return sanitized(err, a.live, obj)
	})
}

// isHeldByOld is true for a refusal that comes after validation and that the
// old object explains: it has the name, or the quota.
func isHeldByOld(err error) bool {
	status := kube.StatusOf(err)
	return apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) && strings.Contains(status.Message, "exceeded quota")
}

// withoutAllocations clears the addresses and ports that a Service shares with
// the old one, which holds them until it is deleted.
func withoutAllocations(obj, old tree.Object) tree.Object {
	if obj["kind"] != "Service" || obj["apiVersion"] != "v1" {
		return obj
	}
	obj = tree.Copy(obj)
	spec, held := tree.Map(obj, "spec"), []any{tree.At(old, "spec", "healthCheckNodePort")}
	for _, port := range tree.Maps(old, "spec", "ports") {
		held = append(held, port["nodePort"])
	}
	for _, port := range tree.Maps(spec, "ports") {
		if slices.Contains(held, port["nodePort"]) {
			delete(port, "nodePort")
		}
	}
	if slices.Contains(held, spec["healthCheckNodePort"]) {
		delete(spec, "healthCheckNodePort")
	}
	if ip := spec["clusterIP"]; ip != "None" && ip == tree.At(old, "spec", "clusterIP") {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	return obj
}

// recreate replaces live, which cannot be changed in place.
func (a *application) recreate(ctx context.Context) error {
	if !a.options.AllowDataLoss {
		if lost, err := guard.HoldsData(ctx, a.api, a.live); err != nil {
			return err
		} else if lost != "" {
			return fmt.Errorf("%w: recreating it would destroy %s", ErrHoldsData, lost)
		}
	}
	// From here on the object that the caller read is meant to go.
	a.policy = ForceConflicts
	if a.declaration == nil {
		a.intent = a.sent
	}
	goal := func(live tree.Object) (tree.Object, error) { return a.goal(ctx, live) }
	fresh, err := goal(nil)
	if err == nil {
		err = a.validateNew(ctx, fresh)
	}
	if err == nil {
		err = a.delete(ctx, metav1.DeletePropagationBackground)
	}
	if err == nil {
		err = a.awaitGone(ctx)
	}
	if err != nil {
		return err
	}
	if a.dryRun { // the server would say that the name is taken
		a.land(fresh)
		return nil
	}
	return a.converge(ctx, nil, goal)
}

// creatable returns an object that the server has filled in, in a form that it accepts as new.
func creatable(obj tree.Object) tree.Object {
	obj = schema.Writable(obj)
	for _, path := range schema.Generated(obj) {
		obj = tree.Without(obj, path...)
	}
	return obj
}
