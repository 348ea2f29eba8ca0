package resources

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// refuseHiddenPolicy checks a declaration that its wrapper has kept from the batch, as it is
// applied. It is refused if it asks for what the batch's plan lacks. A Policy option stands in for an annotation.
func refuseHiddenPolicy(ctx context.Context, api *kube.API, ref meta.Ref, intent tree.Object, d goal.Directive) error {
	declared, _, _ := policy.Of(intent) // Apply refuses a bad value by itself.
	planned := cmp.Or(d.Policy, &policy.Policy{})
	isUnplanned := func(reference policy.Reference) bool {
		return !slices.ContainsFunc(planned.After, func(other policy.Reference) bool { return nameOneObject(ctx, api, ref, reference, other) })
	}
	var annotation string
	switch hook := policy.HookOf(intent); {
	case declared.Step != 0 && !planned.HasStep:
		annotation = policy.Prefix + "step"
	case slices.ContainsFunc(declared.After, isUnplanned):
		annotation = policy.Prefix + "after"
	case declared.Shared && !planned.Shared:
		annotation = policy.Prefix + "shared"
	case declared.Update.RunsToSuccess():
		annotation = policy.Prefix + "update"
	case hook != nil && (d.RunsHooks || hook.IsOnlyForOtherOperations()):
		annotation = policy.HookAnnotation
	default:
		return nil
	}
	return notValid("its wrapper hides the annotation %s from the batch; give the wrapper the method Unwrap, or make it a resources.Inspector", annotation)
}

// nameOneObject reports whether two references in the object at from name the same object, however they spell its kind.
func nameOneObject(ctx context.Context, api *kube.API, from meta.Ref, x, y policy.Reference) bool {
	if x.Name != y.Name || cmp.Or(x.Namespace, from.Namespace) != cmp.Or(y.Namespace, from.Namespace) {
		return false
	}
	if x.Names(schema.ParseGroupKind(y.Kind), "") {
		return true
	}
	first, firstErr := api.KindNamed(ctx, x.Kind)
	second, secondErr := api.KindNamed(ctx, y.Kind)
	if firstErr != nil && secondErr != nil { // A dry run does not install the kind, so only the names can be compared.
		return run.From(ctx).DryRun
	}
	return first.GroupKind() == second.GroupKind()
}
