package goal

import (
	"slices"
	"strconv"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// ReasonShared is why a shared object is not deleted.
const ReasonShared = "it is shared"

// WhyProtected says why only a delete that names it alone may remove an object, or is "". own is the
// set that would delete it, and is zero without one. The planner and the write engine both go by this.
func WhyProtected(own set.Set, live tree.Object) string {
	switch rival := own.Rival(live); {
	case rival != "":
		return "it belongs to set " + printable.Escape(rival)
	case policy.IsShared(live):
		return ReasonShared
	}
	return marks.WhyKept(live)
}

// WhyNotRecreated says why an apply must not delete live to make it anew, or is "". p is the policy of that apply.
// Nobody relies on a shared Job or Pod that has ended.
func WhyNotRecreated(p policy.Policy, live tree.Object) string {
	if hasEnded := meta.HasSucceeded(live) || meta.HasFailed(live); policy.IsShared(live) && p.Shares(live) && !hasEnded {
		return ReasonShared
	}
	return marks.WhyKept(live)
}

// protected returns target with the marks that later runs go by, also where the policy leaves
// the rest of the object alone. An object with such a mark gets no owner from the options, since it would go with that.
func (g Goal) protected(live, target tree.Object) tree.Object {
	annotated := func(key, value string) tree.Object { return tree.With(target, value, "metadata", "annotations", key) }
	for _, key := range []string{stored.KeepAnnotation, policy.ForwardOnlyAnnotation} {
		if declared := tree.Annotation(g.withIgnored, key); declared != "" && tree.Annotation(target, key) != declared {
			target = annotated(key, declared)
		}
	}
	target = g.withLastingPolicy(target)
	if isShared := g.Policy.Shares(live); g.Base == nil && isShared != policy.IsShared(target) {
		target = annotated(policy.SharedAnnotation, strconv.FormatBool(isShared))
	}
	if len(g.Owners) > 0 && (marks.WhyKept(target) != "" || policy.IsShared(target)) {
		return WithoutOwners(target, g.Owners)
	}
	return target
}

// WithoutOwners returns obj without its references to some owners, whatever their UIDs are by now.
func WithoutOwners(obj tree.Object, owners []Owner) tree.Object {
	references := tree.Maps(obj, "metadata", "ownerReferences")
	rest := slices.DeleteFunc(slices.Clone(references), func(reference tree.Object) bool {
		return slices.ContainsFunc(owners, func(owner Owner) bool {
			return tree.GVK(reference).GroupKind() == owner.ID().GroupKind() && reference["name"] == owner.Name
		})
	})
	if len(rest) == len(references) {
		return obj
	}
	return tree.WithOwners(obj, rest)
}
