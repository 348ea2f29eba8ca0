package applier

import (
	"context"
	"errors"
	"runtime"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// preflight lists the problems of the applies that only the server can show, still before any write.
func (b *batch) preflight(ctx context.Context) error {
	b.surveyHelm(ctx)
	problems := b.checkAdoptions()
	crds := map[meta.Kind]tree.Object{}
	for _, t := range where(b.tasks, (*task).isApply) {
		problems = append(problems, b.checkApply(ctx, t, crds)...)
	}
	return errors.Join(problems...)
}

// checkApply keeps the CRDs that it reads in crds.
func (b *batch) checkApply(ctx context.Context, t *task, crds map[meta.Kind]tree.Object) []error {
	switch {
	case !t.isInspected() || t.awaitsKind:
		return nil
	case t.unserved != nil && (t.object.Kind.Resource == "" || !b.api.HasDiscovery()):
		return []error{t.refuse("", t.unserved)}
	}
	return append(b.checkCustom(ctx, t, crds), b.checkUnknownFields(ctx, t)...)
}

// refuseUnknownFields refuses those of the fields that the compiled types lack that are confirmed.
func (t *task) refuseUnknownFields(confirmed func(field string) bool) []error {
	if !t.isInspected() || len(t.inspection.UnknownFields) == 0 {
		return nil
	}
	var problems []error
	for _, p := range schema.Check(t.intent()) {
		if p.Unknown && confirmed(p.Field) {
			problems = append(problems, t.refuse(p.Field, notValid("%s", p.Message)))
		}
	}
	return problems
}

// checkUnknownFields asks the server about fields that the compiled types lack.
// It decodes a dry run before it looks at anything else. If it does not say, the write will.
func (b *batch) checkUnknownFields(ctx context.Context, t *task) []error {
	switch {
	case len(t.inspection.UnknownFields) == 0:
		return nil
	case !b.api.Real():
		return t.refuseUnknownFields(func(string) bool { return true })
	case b.isUnchanged(ctx, t):
		return nil
	}
	probe := tree.Without(t.intent(), "metadata", "namespace")
	_, err := b.api.Create(ctx, t.object.Ref(), probe, kube.WriteOptions{Manager: write.DefaultManager, DryRun: true})
	return t.refuseUnknownFields(func(field string) bool { return kube.SaysUnknown(err, field) })
}

// checkCustom holds a custom resource that will be written to its CRD, where that
// may be read. A batch of one needs no such check: its refusal leaves nothing to undo.
func (b *batch) checkCustom(ctx context.Context, t *task, crds map[meta.Kind]tree.Object) []error {
	if len(b.queued) == 1 || t.inspection.Observation || t.key().IsBuiltin() {
		return nil
	}
	crd, known := crds[t.object.Kind]
	if definition := b.definitions[t.key().GroupKind()]; definition != nil {
		crd = definition.schemasToBe()
	} else if !known && !b.isUnchanged(ctx, t) {
		crd, _ = b.api.Find(ctx, meta.CRDs().Ref("", t.object.Ref().Containers()[1].Name))
		crds[t.object.Kind] = crd
	}
	var problems []error
	for _, p := range schema.CheckCustom(t.intent(), crd) {
		problems = append(problems, t.refuse(p.Field, notValid("%s", p.Message)))
	}
	return problems
}

// schemasToBe returns a CRD with the schemas that a task will leave it with, or nil if only its write will show them.
func (t *task) schemasToBe() tree.Object {
	switch {
	case t.object.Live == nil:
		return t.intent()
	case t.update == policy.Never || t.object.Verb == plan.Keep:
		return t.object.Live
	case len(t.policy.Ignore) > 0:
		return nil
	}
	return t.intent()
}

// isUnchanged reports whether a task is sure to write nothing, going by what was read.
func (b *batch) isUnchanged(ctx context.Context, t *task) bool {
	switch {
	case t.object.Verb == plan.Keep || t.hasRunBefore():
		return true
	case t.object.Verb == plan.RunHook || t.update == policy.Always || t.runsOnce() && !t.isOpen:
		return false
	case !t.wasRead || !t.canDryRun():
		return false
	case !t.isApply():
		return t.object.Live == nil
	case t.object.Live == nil:
		return false
	}
	change, err := b.applyOffline(ctx, t, t.object.Live)
	return err == nil && change.Action == resources.Unchanged
}

var errChanges = errors.New("the task writes")

// isIdle reports whether every task is sure to write nothing.
func (b *batch) isIdle(ctx context.Context) bool {
	return nil == parallel.EachErr(b.tasks, runtime.GOMAXPROCS(0), func(_ int, t *task) error {
		if b.isUnchanged(ctx, t) {
			return nil
		}
		return errChanges
	})
}
