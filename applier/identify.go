package applier

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// resolution is the server's answer about one kind.
type resolution struct {
	kind     meta.Kind
	unserved error
}

// identify finds each queued object's kind and, from its scope, its namespace. It then knows which
// entries name one object, and what the policies refer to. It lists what is wrong with those.
func (b *batch) identify(ctx context.Context) (problems []error, err error) {
	kinds, err := b.resolveKinds(ctx)
	if err != nil {
		return nil, err
	}
	b.definitions, b.applied = map[schema.GroupKind]*task{}, make(map[meta.ID]*task, len(b.queued))
	for _, t := range b.queued {
		if t.isApply() && meta.ID(t.declared).Is(meta.CRDKind) {
			b.definitions[meta.Defines(t.intent())] = t
		}
	}
	for _, t := range b.queued {
		if t.written == nil { // else it is the set's Namespace, which was made before the Lease
			b.locate(t, kinds[tree.GVK(t.intent())])
		}
	}
	problems = b.gatherPolicies()
	b.findAwaitedKinds()
	for _, t := range slices.Backward(b.queued) {
		if t.isApply() {
			b.applied[t.key()] = t
		}
	}
	b.tasks = where(b.queued, func(t *task) bool { return !t.synced || b.applied[t.key()] == nil })
	for i, role := range plan.Roles(b.objects()) {
		b.tasks[i].role = role
	}
	more, err := b.orderApplies(ctx)
	return append(problems, more...), err
}

func (b *batch) resolveKinds(ctx context.Context) (map[schema.GroupVersionKind]*resolution, error) {
	kinds := map[schema.GroupVersionKind]*resolution{}
	for _, t := range b.queued {
		if gvk := tree.GVK(t.intent()); t.intent() != nil && kinds[gvk] == nil {
			kinds[gvk] = &resolution{}
		}
	}
	return kinds, parallel.EachErr(slices.Collect(maps.Keys(kinds)), b.Concurrency, func(_ int, gvk schema.GroupVersionKind) (err error) {
		if kinds[gvk].kind, err = b.api.Resolve(ctx, gvk); errors.Is(err, jujuerrors.NotSupported) {
			kinds[gvk].unserved, err = err, nil
		}
		return err
	})
}

// locate starts a task's survey. found is nil for a resource that shows nothing.
func (b *batch) locate(t *task, found *resolution) {
	t.survey = survey{object: plan.Object{ID: meta.ID(t.declared), Verb: t.verb, Intent: t.intent()}}
	if found != nil {
		t.object.Kind, t.object.Observation = found.kind, t.inspection.Observation
		b.noteUnserved(t, found.unserved)
	}
	kind, known := t.anyVersion()
	if known {
		t.object.ID.Namespace = kind.Ref(cmp.Or(t.declared.Namespace, b.Namespace), "").Namespace
	}
	if t.verb == plan.Delete && isOtherVersionServed(t.unserved) {
		t.object.Kind, t.unserved = kind, nil // any version is the same object, and the guard has to see it
	}
	if t.isInspected() {
		t.ID = resources.ID(t.key())
	}
}

// noteUnserved gives a task whose kind the server lacks that kind as a CRD in the batch will serve it, or none. err may be nil.
func (b *batch) noteUnserved(t *task, err error) {
	if err == nil {
		return
	}
	gvk := tree.GVK(t.intent())
	t.unserved, t.object.Kind = err, meta.Kind{}
	if crd := b.definitions[gvk.GroupKind()]; crd != nil {
		for _, kind := range meta.ServedKinds(crd.intent()) {
			if kind.GroupVersionKind == gvk {
				t.object.Kind = kind
			}
		}
	}
}

// anyVersion returns the task's kind in some version, which is enough to tell its scope.
func (t *task) anyVersion() (meta.Kind, bool) {
	if unserved, ok := errors.AsType[*kube.UnservedError](t.unserved); ok && len(unserved.Served) > 0 {
		return unserved.Served[0], true
	}
	if t.object.Kind.Resource != "" {
		return t.object.Kind, true
	}
	return meta.Builtin(t.key().GroupKind().WithVersion(""))
}

func isOtherVersionServed(err error) bool {
	unserved, ok := errors.AsType[*kube.UnservedError](err)
	return ok && len(unserved.Served) > 0
}
