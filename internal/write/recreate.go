package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// explain turns the refusal of a patch into an ImmutableError where that is
// what it is. The server has no reason code for it and many wordings, but an
// object that is valid as a new one and not as an update cannot be reached in place.
func (a *applying) explain(ctx context.Context, err error) error {
	if kube.SaysCannotResize(err) && a.live != nil {
		return &errkind.ImmutableError{ID: a.ref.ID(), Fields: []string{"spec.resources.requests.storage"}, Detail: "its storage class does not allow expansion"}
	}
	status := kube.StatusOf(err)
	causes := slices.DeleteFunc(slices.Clone(status.Details.Causes), func(c metav1.StatusCause) bool { return c.Field == "" })
	if status.Code != http.StatusUnprocessableEntity || len(causes) == 0 || a.live == nil {
		return err
	}
	worded := slices.ContainsFunc(causes, kube.SaysImmutable)
	probe := a.validateNew(ctx, schema.Creatable(a.sent))
	if apierrors.IsInvalid(probe) && worded && a.goal.Declaration != nil { // the old object's defaults may be what is invalid
		probe = a.validateNew(ctx, a.goal.Declaration.Fresh())
	}
	switch {
	case apierrors.IsInvalid(probe) && worded:
		return probe
	case probe != nil && (apierrors.IsInvalid(probe) || !worded), !a.api.Real() && !worded:
		return err
	}
	if worded {
		causes = slices.DeleteFunc(causes, func(c metav1.StatusCause) bool { return !kube.SaysImmutable(c) })
	}
	immutable := &errkind.ImmutableError{ID: a.ref.ID(), Detail: kube.Gist(causes[0])}
	if merge.Within(causes[0].Field, "status.storedVersions") {
		immutable.Fields, immutable.Detail = []string{"spec.versions"}, needsMigration
		return immutable
	}
	changed := merge.Fields(merge.Effective(merge.Changes(a.live, a.sent)))
	for _, cause := range causes {
		immutable.Fields = append(immutable.Fields, blamed(cause, changed)...)
	}
	immutable.Fields = slices.Compact(immutable.Fields)
	return immutable
}

const needsMigration = "a version that status.storedVersions lists can go only after a storage migration has rewritten its objects and taken it off that list"

// withDataAtStake adds to an ImmutableError what recreating the object would destroy, so that nobody is led to try.
func (a *applying) withDataAtStake(ctx context.Context, err error) error {
	if immutable, ok := errors.AsType[*errkind.ImmutableError](err); ok {
		lost, unknown := a.guard().HoldsData(ctx, a.live)
		if immutable.Destroys = lost; unknown != nil {
			immutable.Destroys = "what it owns, which cannot be read"
		}
	}
	return err
}

// blamed returns the fields behind a cause. One that blames a whole spec lists
// the fields that may change, so the culprits are the changed ones that it does not.
func blamed(cause metav1.StatusCause, changed []string) []string {
	if cause.Field != "spec" {
		return []string{cause.Field}
	}
	inSpec := slices.DeleteFunc(slices.Clone(changed), func(field string) bool { return !merge.Within(field, "spec") })
	culprits := slices.DeleteFunc(slices.Clone(inSpec), func(field string) bool { return kube.AllowsChangeTo(cause, field) })
	for _, fields := range [][]string{culprits, inSpec} {
		if len(fields) > 0 {
			return fields
		}
	}
	return []string{cause.Field}
}

// validateNew asks the server whether obj could be created once live has gone.
func (a *applying) validateNew(ctx context.Context, obj tree.Object) error {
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
	return apierrors.IsAlreadyExists(err) || kube.RefuserOf(err) == errkind.ByQuota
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

// replace runs a Job, or makes any other object, anew. The pods of a run that
// has not ended go first, so that the old and the new do not work side by side.
func (a *applying) replace(ctx context.Context) error {
	if a.ref.ID().Is(meta.JobKind) && !hasFinished(a.live) {
		a.options.Propagation = metav1.DeletePropagationForeground
	}
	return a.recreate(ctx)
}

// recreate replaces live, which cannot be changed in place.
func (a *applying) recreate(ctx context.Context) error {
	if err := a.guardRecreate(ctx); err != nil {
		return err
	}
	// From here on the object that the caller read is meant to go.
	a.policy = Force
	if a.goal.Declaration == nil {
		a.goal.Intent = a.sent
	}
	target := a.target(ctx)
	fresh, err := target(nil)
	if isRunsOwn := len(a.run.Journal.Of(a.ref.ID())) > 0; err == nil && !isRunsOwn { // What the old object holds is lost with it.
		err = a.attempt(goal.Attempt{Live: a.live, Target: goal.Target{Object: fresh, Changed: true}})
	}
	if err == nil {
		if err = a.validateNew(ctx, fresh); a.goesOnUnchecked(ctx, "create", err) {
			err = nil
		}
	}
	if err == nil && a.dryRun {
		a.successor = a.withDefaultsOfLive(fresh)
	}
	growth := a.growthTo(fresh)
	if err == nil {
		err = a.beginGrowth(ctx, growth)
	}
	if err == nil {
		err = a.remove(ctx, a.options.Propagation)
	}
	if err != nil {
		return err
	}
	if a.dryRun { // the server would say that the name is taken
		a.land(journal.Entry{After: fresh})
		return nil
	}
	if err := a.converge(ctx, nil, target); err != nil {
		return err
	}
	return a.growClaims(ctx, growth, false) // The old StatefulSet may have made one more claim before it went.
}

// withDefaultsOfLive stands in for the dry run of a create, which the old object's name rules out. It keeps of the old object
// what no writer has asked for, except for the values that the server makes up anew.
func (a *applying) withDefaultsOfLive(fresh tree.Object) tree.Object {
	others := managed.Of(a.live).Others(a.manager).Managers()
	intent, _ := schema.Intent(fresh, schema.Manifest)
	merged, _ := merge.Declare(intent, a.manager).Merge(a.live, merge.Options{TakeOver: others}) // Its error is that this is no patch.
	if merged.Target == nil {
		return nil
	}
	return merge.Replay(tree.Object{}, fresh, withoutAllocations(schema.Creatable(merged.Target), a.live))
}

func (a *applying) guardRecreate(ctx context.Context) error {
	if why := cmp.Or(goal.WhyNotRecreated(a.goal.Policy, a.live), marks.WhyKept(a.goal.Intent)); why != "" && !a.goal.Directive.RerunsHook {
		return errkind.NotValid("it would have to be recreated, and %s; only a delete that names it removes it", why)
	}
	if _, err := a.goal.CheckAdoption(a.ref.ID(), a.live, a.goal.Intent); err != nil && a.goal.Declaration != nil {
		return err
	}
	if err := a.goal.Directive.CheckRival(a.live); err != nil {
		return err
	}
	keepsDependants := a.options.Propagation == metav1.DeletePropagationOrphan
	if a.options.AllowDataLoss || keepsDependants && !guard.IsHolder(a.live) {
		return nil
	}
	lost, err := a.guard().HoldsData(ctx, a.live)
	if lost != "" && err == nil {
		return fmt.Errorf("%w: recreating it would destroy %s", errkind.ErrHoldsData, lost)
	}
	a.judged.HoldsNothing = true
	return err
}

// guardSchema refuses a CRD that would drop a stored value, unless a batch has just judged that.
// The batch's own objects are never judged here, since it may be about to remove their values.
func (a *applying) guardSchema(ctx context.Context, live, target tree.Object) error {
	if !a.ref.ID().Is(meta.CRDKind) || a.options.AllowDataLoss || a.goal.Directive.IsGuarded && !a.goal.Directive.MayBeOutdated {
		return nil
	}
	isOutsideBatch := func(obj tree.Object, _ string) bool { return a.run.Journal.Snapshot(meta.IDOf(obj)).Object == nil }
	lost, err := a.guard().DroppedValue(ctx, live, target, isOutsideBatch)
	switch {
	case err != nil:
		return fmt.Errorf("%w: its new schema drops fields, and davit %w", errkind.ErrHoldsData, err)
	case lost != "":
		return fmt.Errorf("%w: its new schema would destroy %s", errkind.ErrHoldsData, lost)
	}
	return nil
}
