package applier

import (
	"errors"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/health"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

func notValid(format string, args ...any) error { return errkind.NotValid(format, args...) }

func (o Options) check() []error {
	problems := o.checkHistory()
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			problems = append(problems, notValid(format, args...))
		}
	}
	refuse(len(validation.IsDNS1123Label(o.Namespace)) > 0, "%q is not the name of a namespace", o.Namespace)
	refuse(!slices.Contains([]resources.ConflictPolicy{"", resources.MergeConflicts, resources.FailOnConflict, resources.ForceConflicts}, o.Conflicts),
		"the conflict policy %q is not merge, fail or force", o.Conflicts)
	refuse(!slices.Contains([]resources.Propagation{"", resources.Background, resources.Foreground, resources.Orphan}, o.Propagation),
		"the propagation %q is not background, foreground or orphan", o.Propagation)
	if err := write.Adoption(o.Adopt).Check(); err != nil {
		problems = append(problems, err)
	}
	refuse(o.Concurrency < 0, "the concurrency %d is negative", o.Concurrency)
	refuse(o.Timeout < 0 || o.UndoTimeout < 0 || o.LeaseTimeout != nil && *o.LeaseTimeout < 0, "a timeout is negative")
	refuse(o.DeleteSet && o.Set == "", "there is no set to delete: none is named")
	for _, label := range o.Labels {
		faults := append(validation.IsQualifiedName(label.Key), validation.IsValidLabelValue(label.Value)...)
		refuse(len(faults) > 0, "the label %q=%q: %s", label.Key, label.Value, strings.Join(faults, "; "))
	}
	for _, owner := range o.Owners {
		refuse(owner.APIVersion == "" || owner.Kind == "" || owner.Name == "" || owner.UID == "",
			"the owner %q needs an API version, a kind, a name and a UID", owner.Name)
	}
	for _, opt := range o.WaitOptions {
		if declared, ok := opt.(resources.Health); ok {
			_, _, err := health.Parse(declared.Ready, declared.Failed)
			refuse(err != nil, "the health of %s: %w", declared.ID, err)
			refuse(declared.ID.Kind == "", "an option Health names no kind")
		}
	}
	return problems
}

// inspect turns the queue into tasks, and lists every problem that shows without a request.
func (b *batch) inspect(entries []entry) error {
	problems := b.check()
	for i, e := range entries {
		if run.IsNil(e.resource) {
			problems = append(problems, notValid("resource %d of the queue is nil", i+1))
		} else {
			b.queued = append(b.queued, newTask(e))
		}
	}
	b.tasks = b.queued
	parallel.Each(b.tasks, runtime.GOMAXPROCS(0), func(_ int, t *task) { t.inspect() })
	for _, t := range b.tasks {
		problems = append(problems, t.checkValue()...)
	}
	if b.client == nil && (b.Set != "" || slices.ContainsFunc(b.tasks, (*task).isInspected)) {
		problems = append(problems, notValid("the client is nil"))
	}
	if len(problems) == 0 {
		return nil
	}
	for _, t := range where(b.tasks, (*task).isApply) {
		problems = append(problems, t.refuseUnknownFields(func(string) bool { return true })...)
	}
	return errors.Join(problems...)
}

// checkValue lists what is wrong with a resource by itself. A delete needs only the object's identity.
func (t *task) checkValue() []error {
	if !t.isInspected() || !t.isApply() && t.ID.Name != "" && t.ID.Kind != "" {
		return nil
	}
	if err := t.inspection.Err; err != nil {
		t.Action, t.Err = Failed, err
		return []error{err}
	}
	if t.inspection.Intent == nil || !t.isApply() {
		return nil
	}
	if err := health.CheckAnnotations(t.inspection.Intent.GetAnnotations()); err != nil {
		return []error{t.refuse("metadata.annotations", notValid("%w", err))}
	}
	return nil
}

// checkQueue lists what contradicts itself in the queue.
func (b *batch) checkQueue() []error {
	var problems []error
	for _, p := range plan.Check(b.objects(), b.planOptions()) {
		if p.First >= 0 && b.tasks[p.First].inspection.Source != nil {
			p.Text += "; first at " + b.tasks[p.First].inspection.Source.Locate("")
		}
		problems = append(problems, b.tasks[p.Object].refuse("", notValid("%s", p.Text)))
	}
	return problems
}
