package write

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// warnOfIgnored names what the server did not do although it gave no error, as
// happens behind a closed feature gate or a webhook. It may have ignored the whole write.
func (a *applying) warnOfIgnored() {
	if a.sent == nil {
		return
	}
	if missing := a.missingFrom(a.live); len(missing) > 0 {
		withheld := a.missingFrom(a.sent) // by the directive, and not by the server
		if missing = slices.DeleteFunc(missing, func(field string) bool { return slices.Contains(withheld, field) }); len(missing) > 0 {
			a.warn("the server did not store " + errkind.SomeOf(missing) + " as declared")
		}
	}
	before := a.live
	if len(a.landed) > 0 {
		before = a.landed[len(a.landed)-1].Before
	}
	if kept := merge.NotRemoved(before, a.sent, a.live); len(kept) > 0 {
		a.warn("the server did not remove " + errkind.SomeOf(kept))
	}
}

// missingFrom returns the fields in which obj lacks what the request asks for.
func (a *applying) missingFrom(obj tree.Object) []string {
	if a.goal.Declaration == nil {
		return merge.NotEdited(a.goal.Base, a.goal.Intent, obj)
	}
	return a.goal.Declaration.NotStored(obj, a.goal.MergeOptions())
}

// acceptAdmission asks the server what it would make of the declaration as a new object. If admission
// changes that in the ways in which live differs, the declaration takes those values and it returns true.
// Otherwise the manifest of an immutable object could never be applied twice, or would recreate it each time.
func (a *applying) acceptAdmission(ctx context.Context) bool {
	if a.goal.Declaration == nil || a.sent == nil || !a.api.Real() {
		return false
	}
	// Under the object's own name the answer would be that it exists.
	probe := tree.With(tree.Without(withoutAllocations(a.goal.Declaration.Fresh(), a.live), "metadata", "name"), a.ref.Name+"-", "metadata", "generateName")
	var answer kube.Answer
	err := a.api.Try(ctx, func() (err error) {
		answer, err = a.api.Create(ctx, a.ref, probe, kube.WriteOptions{Manager: a.manager, DryRun: true})
		return err
	})
	if err != nil {
		return false // the refusal of the patch stands
	}
	admitted, explains := a.goal.Declaration.AsAdmitted(answer.Object, a.live, a.goal.MergeOptions())
	if !explains {
		return false
	}
	changed := a.missingFrom(tree.With(answer.Object, a.ref.Name, "metadata", "name"))
	a.warn("admission changes " + errkind.SomeOf(changed) + " in a new object, so that is left as it is")
	a.goal.Declaration, a.sent = admitted, nil
	return true
}
