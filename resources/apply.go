package resources

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

func (c core) apply(ctx context.Context, client kubernetes.Interface, o ApplyOptions) (Change, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return Change{}, c.named(ref, err)
	}
	wish := c.wish()
	// The fake would drop an unknown field, where a server refuses it.
	if err := c.refusal(wish.problems, !api.Real()); err != nil {
		return Change{}, err
	}
	if c.last != nil && wish.base == nil && tree.Namespace(wish.intent) == "" && ref.Namespace != "" && o.Namespace != "" && o.Namespace != ref.Namespace {
		return Change{}, c.named(ref, notValid("has been applied to this namespace, so namespace %s needs a value of its own", o.Namespace))
	}
	wish.intent = c.own(wish.intent)
	w, err := newWriter(ctx, api, ref, o.WriteOptions)
	if err != nil {
		return Change{}, c.named(ref, err)
	}
	a := newApplication(w, wish, o)
	err = a.run(ctx)
	change := a.change(err)
	if err == nil && !w.dryRun {
		err = c.remember(wish, a.live, &change)
	}
	return change, c.named(ref, err)
}

// remember fills the value after a write. When that write is undone, an
// observation gets its edits back, so that it can be applied again.
func (c core) remember(wish wish, answer tree.Object, change *Change) error {
	if wish.base == nil {
		return c.fill(exchange{answer: answer, intent: wish.intent})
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

// application is one Apply.
type application struct {
	*writer
	wish
	options     ApplyOptions
	declaration *merge.Declaration // nil for an observation
}

func newApplication(w *writer, wish wish, o ApplyOptions) *application {
	a := &application{writer: w, wish: wish, options: o}
	a.intent = a.decorated(a.intent)
	if a.base == nil {
		a.declaration = merge.Declare(a.intent, w.manager)
	}
	return a
}

// decorated adds the namespace, labels and owners that the options give.
func (a *application) decorated(intent tree.Object) tree.Object {
	if a.ref.Namespace == "" {
		intent = tree.Without(intent, "metadata", "namespace")
	} else if tree.Namespace(intent) == "" {
		intent = tree.With(intent, a.ref.Namespace, "metadata", "namespace")
	}
	for key, value := range a.options.Labels {
		intent = tree.With(intent, value, "metadata", "labels", key)
	}
	for _, owner := range a.options.Owners {
		isOwner := func(ref tree.Object) bool { return ref["uid"] == string(owner.UID) }
		switch {
		case owner.Namespace != "" && owner.Namespace != a.ref.Namespace:
			a.warn(fmt.Sprintf("%s %s/%s cannot own an object outside its namespace", owner.Kind, owner.Namespace, owner.Name))
		case owner.Kind == a.ref.Kind.Kind && owner.Name == a.ref.Name && owner.Namespace == a.ref.Namespace:
		case !slices.ContainsFunc(tree.Maps(intent, "metadata", "ownerReferences"), isOwner):
			ref := tree.Object{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)}
			intent = tree.With(intent, slices.Concat(tree.List(intent, "metadata", "ownerReferences"), []any{ref}), "metadata", "ownerReferences")
		}
	}
	return intent
}

func (a *application) run(ctx context.Context) error {
	if err := a.firstRead(ctx, a.options.Live); err != nil {
		return err
	}
	err := a.converge(ctx, a.read, func(live tree.Object) (tree.Object, error) { return a.goal(ctx, live) })
	err = a.explain(ctx, err)
	if errors.Is(err, ErrImmutable) && a.options.Recreate {
		err = a.recreate(ctx)
	}
	if err == nil && len(a.landed) > 0 && a.declaration != nil {
		a.warnOfUnkept()
	}
	return err
}

// goal returns what live, which is nil when absent, should become; nil if it is that already.
func (a *application) goal(ctx context.Context, live tree.Object) (tree.Object, error) {
	if err := a.checkLive(live); err != nil {
		return nil, err
	}
	target, changed, err := a.merged(ctx, live)
	if err != nil {
		return nil, err
	}
	amend := a.hooks.Amend
	if amend != nil {
		if target, err = amend(a.ref, live, target); err != nil {
			return nil, err
		}
	}
	canary := tree.Annotation(live, stored.CanaryAnnotation) != "" && !a.hooks.OwnsCanary
	if canary {
		if target, err = a.containCanary(live, target); err != nil {
			return nil, err
		}
	}
	if !changed && amend == nil || (amend != nil || canary) && tree.Equal(live, target) {
		return nil, nil
	}
	return target, nil
}

// checkLive refuses an object that is going, or that is not the one the caller means.
func (a *application) checkLive(live tree.Object) error {
	switch {
	case tree.Terminating(live):
		return fmt.Errorf("is being deleted%s; apply it again when it is gone", heldBy(live))
	case a.policy == ForceConflicts:
		return nil
	case a.base != nil && live == nil:
		return a.conflict("the object has been deleted since it was read")
	case len(a.landed) > 0 || a.doubt != nil: // this very write may have moved the version
		return a.checkPreconditions(live, "", a.uid)
	}
	return a.checkPreconditions(live, a.version, a.uid)
}

func heldBy(live tree.Object) string {
	if finalizers := tree.List(live, "metadata", "finalizers"); len(finalizers) > 0 {
		return fmt.Sprint(", held by finalizers ", finalizers)
	}
	return ""
}

func (a *application) merged(ctx context.Context, live tree.Object) (tree.Object, bool, error) {
	switch {
	case a.declaration == nil && live == nil:
		return creatable(a.intent), true, nil
	case a.declaration == nil:
		target := merge.Replay(a.base, a.intent, live)
		return target, !tree.Equal(live, target), nil
	case live == nil:
		return a.declaration.Fresh(), true, nil
	}
	var lookup error
	target, changed, err := a.declaration.Onto(live, func() (found bool) {
		found, lookup = a.autoscaled(ctx)
		return found
	})
	if fixed, ok := errors.AsType[*merge.FixedError](err); ok {
		err = &ImmutableError{ID: idOf(a.ref), Fields: []string{fixed.Field}, detail: "the server would keep the old value"}
	} else if err != nil {
		err = notValid("%w", err)
	}
	return target, changed, errors.Join(err, lookup)
}

// autoscaled reports whether an autoscaler in the batch or the cluster targets the object.
func (a *application) autoscaled(ctx context.Context) (bool, error) {
	if a.hooks.Autoscaled != nil && a.hooks.Autoscaled(a.ref) {
		return true, nil
	}
	page, err := a.api.List(ctx, kube.MustBuiltin("autoscaling", "HorizontalPodAutoscaler"), a.ref.Namespace, metav1.ListOptions{})
	if kube.StatusOf(err).Reason == metav1.StatusReasonForbidden {
		a.warn("spec.replicas is kept, since autoscalers cannot be listed")
		return true, nil
	}
	return slices.ContainsFunc(page.Items, func(hpa tree.Object) bool { return run.Scales(hpa, a.ref) }), err
}

// containCanary keeps an Apply from turning a canary into a full rollout.
func (a *application) containCanary(live, target tree.Object) (tree.Object, error) {
	for _, field := range merge.Fields(merge.Effective(merge.Changes(live, target))) {
		if merge.Within(field, "spec.template") {
			return nil, a.conflict("a canary is in progress and this would change " + field + "; promote or abort it first")
		}
	}
	// The history holds the revision that an abort returns to.
	for _, field := range []string{"updateStrategy", "revisionHistoryLimit"} {
		if pinned := tree.At(live, "spec", field); pinned != nil {
			target = tree.With(target, pinned, "spec", field)
		}
	}
	return target, nil
}

// warnOfUnkept names the declared values that the server dropped or changed
// without an error, as it does behind a closed feature gate or a webhook.
func (a *application) warnOfUnkept() {
	target, changed, err := a.declaration.Onto(a.live, nil)
	if err != nil || !changed || tree.Annotation(a.live, stored.CanaryAnnotation) != "" {
		return
	}
	if fields := merge.Fields(merge.Changes(a.live, target)); len(fields) > 0 {
		a.warn("the server did not store " + someOf(fields) + " as declared")
	}
}

// change sums up the writes. err is how they ended.
func (a *application) change(err error) Change {
	change := a.writer.change(err)
	if change.Action == Created {
		declared, _ := secret.Mask(a.intent, nil)
		change.declared = wrap(declared)
	}
	return change
}
