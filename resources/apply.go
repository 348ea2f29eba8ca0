package resources

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

func (c core) apply(ctx context.Context, client kubernetes.Interface, o ApplyOptions) (Change, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return Change{}, c.named(ref, err)
	}
	request, problems := c.request()
	// The fake would drop an unknown field, where a server refuses it.
	if err := c.refusal(problems, !api.Real()); err != nil {
		return Change{}, err
	}
	if c.isInOtherNamespace(request, ref, o.Namespace) {
		return Change{}, c.named(ref, notValid("has been applied to this namespace, so namespace %s needs a value of its own", o.Namespace))
	}
	request.Intent = c.own(request.Intent)
	decorated, opts, warnings, err := o.forApply(run.From(ctx), ref, request)
	if err != nil {
		return Change{}, c.named(ref, err)
	}
	result, err := applyUnlessCached(ctx, client, api, ref, decorated, opts)
	if err == nil && c.asksForStatus(result.Live) {
		warnings = append(warnings, "status is not applied, since it belongs to the object's controller")
	}
	result.Warnings = append(warnings, result.Warnings...)
	change := changeOf(result, api.Clock(), err)
	if err == nil && !result.DryRun {
		err = c.remember(request, result.Live, &change)
	}
	return change, c.named(ref, err)
}

// forApply returns a request and its options as the write engine takes them, with all that the object's policy says.
func (o ApplyOptions) forApply(r run.Run, ref meta.Ref, request write.Request) (_ write.Request, opts write.ApplyOptions, warnings []string, err error) {
	opts = write.ApplyOptions{
		Options: o.forWrite(ref), Recreate: o.Recreate, AllowDataLoss: o.AllowDataLoss, Sharing: o.sharing(), Amend: amendment(r, ref),
	}
	if opts.Propagation, err = o.Propagation.policy(); err != nil {
		return request, opts, nil, err
	}
	p, unknownKeys, err := policyOf(r, ref, request)
	if isDeclaration := request.Base == nil; err == nil && isDeclaration && r.CheckIntent != nil {
		err = r.CheckIntent(ref.ID(), request.Intent)
	}
	if err != nil {
		return request, opts, nil, err
	}
	if p.Shared { // which must not go with any one of those who apply it
		o.Owners = nil
	}
	request.Intent, warnings = o.decorate(ref, request.Intent)
	follow(p, &request, &opts)
	return request, opts, append(unknownKeys, warnings...), nil
}

// isInOtherNamespace is true for a declaration that names no namespace, once it
// has been applied to one and is now given another.
func (c core) isInOtherNamespace(request write.Request, ref meta.Ref, given string) bool {
	wasApplied := c.last != nil && request.Base == nil
	return wasApplied && tree.Namespace(request.Intent) == "" && ref.Namespace != "" && given != "" && given != ref.Namespace
}

// amendment returns what has the last word on an Apply: first the run, and then a canary that is in progress.
func amendment(r run.Run, ref meta.Ref) func(live, target tree.Object) (tree.Object, error) {
	return func(live, target tree.Object) (_ tree.Object, err error) {
		if r.Amend != nil {
			target, err = r.Amend(ref, live, target)
		}
		if err != nil || r.OwnsCanary {
			return target, err
		}
		return containCanary(ref, live, target)
	}
}

// remember fills the value after a write. When that write is undone, an
// observation gets its edits back, so that it can be applied again.
func (c core) remember(request write.Request, answer tree.Object, change *Change) error {
	if request.Base == nil {
		return c.fill(exchange{answer: answer, intent: request.Intent})
	}
	edited, earlier := deepCopy(c.value), c.last
	if err := c.fill(exchange{answer: answer}); err != nil || change.Undo == nil {
		return err
	}
	undo, filled := change.Undo, c.last
	change.Undo = func(ctx context.Context, client kubernetes.Interface) error {
		err := undo(ctx, client)
		if err == nil && c.last == filled && reflect.DeepEqual(c.value, filled.filled) {
			c.assign(edited)
			c.last = earlier
		}
		return err
	}
	return nil
}

// decorate adds to an intent the namespace, labels and owners that the options give.
func (o ApplyOptions) decorate(ref meta.Ref, intent tree.Object) (_ tree.Object, warnings []string) {
	if ref.Namespace == "" {
		intent = tree.Without(intent, "metadata", "namespace")
	} else if tree.Namespace(intent) == "" {
		intent = tree.With(intent, ref.Namespace, "metadata", "namespace")
	}
	for key, value := range o.Labels {
		intent = tree.With(intent, value, "metadata", "labels", key)
	}
	for _, owner := range o.Owners {
		switch {
		case owner.Namespace != "" && owner.Namespace != ref.Namespace:
			warnings = append(warnings, fmt.Sprintf("%s %s/%s cannot own an object outside its namespace", owner.Kind, owner.Namespace, owner.Name))
		case owner.Kind == ref.Kind.Kind && owner.Name == ref.Name && owner.Namespace == ref.Namespace:
		default:
			intent = owner.addTo(intent)
		}
	}
	return intent, warnings
}

// addTo declares the owner in an intent. A reference that the intent has already gains the owner's flags.
func (owner Owner) addTo(intent tree.Object) tree.Object {
	references := slices.Clone(tree.List(intent, "metadata", "ownerReferences"))
	i := slices.IndexFunc(references, func(reference any) bool {
		fields, _ := reference.(tree.Object)
		return fields != nil && fields["uid"] == string(owner.UID)
	})
	if i < 0 {
		i = len(references)
		references = append(references, tree.Object{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)})
	}
	for flag, isSet := range map[string]bool{"controller": owner.Controller, "blockOwnerDeletion": owner.BlockOwnerDeletion} {
		if isSet {
			references[i] = tree.With(references[i].(tree.Object), true, flag)
		}
	}
	return tree.With(intent, references, "metadata", "ownerReferences")
}
