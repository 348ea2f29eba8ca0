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
	"github.com/davit-k8s/davit/internal/tree"
)

// resolve finds each op's kind and, from its scope, its key.
func (b *batch) resolve(ctx context.Context) error {
	type answer struct {
		kind kube.Kind
		err  error
	}
	answers := map[schema.GroupVersionKind]*answer{}
	b.definitions = map[string]*op{}
	for _, o := range b.ops {
		if o.intent() != nil {
			answers[tree.GVK(o.intent())] = &answer{}
		}
		if o.verb == apply && kindOf(o.ID).String() == crdKind {
			b.definitions[kube.Defines(o.intent()).String()] = o
		}
	}
	err := eachErr(slices.Collect(maps.Keys(answers)), b.Concurrency, func(gvk schema.GroupVersionKind) error {
		a := answers[gvk]
		if a.kind, a.err = b.api.Resolve(ctx, gvk); errors.Is(a.err, jujuerrors.NotSupported) {
			return nil
		}
		return a.err
	})
	if err != nil {
		return err
	}
	for _, o := range b.ops {
		if o.intent() != nil {
			a := answers[tree.GVK(o.intent())]
			o.kind, o.unserved = a.kind, a.err
		}
		b.identify(o)
	}
	return nil
}

func (b *batch) identify(o *op) {
	if o.unserved != nil {
		o.kind = b.definedKind(tree.GVK(o.intent()))
	}
	scope, known := o.kind, o.kind.Resource != ""
	if unserved, ok := errors.AsType[*kube.UnservedError](o.unserved); ok && len(unserved.Served) > 0 {
		scope, known = unserved.Served[0], true
	} else if !known {
		scope, known = kube.Builtin(kindOf(o.ID).WithVersion(""))
	}
	o.key = o.ID
	if known {
		o.key.Namespace = scope.Ref(cmp.Or(o.ID.Namespace, b.Namespace), "").Namespace
	}
	if o.inspection != nil {
		o.ID = o.key
	}
}

// definedKind returns a kind as a CRD in the batch will serve it, or the zero Kind.
func (b *batch) definedKind(gvk schema.GroupVersionKind) kube.Kind {
	if crd := b.definitions[gvk.GroupKind().String()]; crd != nil {
		for _, kind := range servedKinds(crd.intent()) {
			if kind.GroupVersionKind == gvk {
				return kind
			}
		}
	}
	return kube.Kind{}
}
