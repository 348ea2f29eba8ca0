package resources

import (
	"context"
	"reflect"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/goal"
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
	if request.Read != nil && isInEdit(ctx) {
		o.Conflicts = FailOnConflict
	}
	request.Intent = c.own(request.Intent)
	opts, err := o.forApply(ref, run.From(ctx).On(api.Server()).DirectiveFor(ref.ID()))
	if err == nil && opts.Goal.Directive.IsUnseen && request.Base == nil {
		err = refuseHiddenPolicy(ctx, api, ref, request.Intent, opts.Goal.Directive)
	}
	if err != nil {
		return Change{}, c.named(ref, err)
	}
	result, err := applyUnlessCached(ctx, client, api, ref, request, opts)
	if err == nil && c.asksForStatus(result.Live) {
		result.Warnings = append(result.Warnings, "status is not applied, since it belongs to the object's controller")
	}
	change := changeOf(result, api.Clock(), err)
	if err == nil && !result.DryRun {
		err = c.remember(request, result.Live, &change)
	}
	return change, c.named(ref, err)
}

// forApply returns the options as the write engine takes them, for the object at ref.
func (o ApplyOptions) forApply(ref meta.Ref, directive goal.Directive) (opts write.ApplyOptions, err error) {
	opts = write.ApplyOptions{Options: o.forWrite(ref), Recreate: o.Recreate, AllowDataLoss: o.AllowDataLoss}
	opts.Goal = goal.Options{Manager: o.FieldManager, Labels: o.Labels, Sharing: o.sharing(), Directive: directive}
	for _, owner := range o.Owners {
		opts.Goal.Owners = append(opts.Goal.Owners, goal.Owner(owner))
	}
	opts.Propagation, err = o.Propagation.policy()
	return opts, err
}

// isInOtherNamespace is true for a declaration that names no namespace, once it
// has been applied to one and is now given another.
func (c core) isInOtherNamespace(request write.Request, ref meta.Ref, given string) bool {
	wasApplied := c.last != nil && request.Base == nil
	return wasApplied && tree.Namespace(request.Intent) == "" && ref.Namespace != "" && given != "" && given != ref.Namespace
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
