package applier

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// task is a run's work on one entry of its queue, or on one object that has left its set.
type task struct {
	entry
	Item
	declared   resources.ID          // as the resource gives it, perhaps with no namespace
	inspection *resources.Inspection // nil when the resource shows nothing
	annotated  policy.Policy         // what its annotations say
	hook       *policy.Hook          // nil unless it is one of Helm's hooks, and no ordinary object
	isImplied  bool                  // the caller has not queued it, but an option needs it

	survey
	written *written // nil until the resource has been called
}

// survey is what a run has found out about an object before it writes. Each new read replaces it.
type survey struct {
	object   plan.Object
	role     plan.Role
	unserved error    // why the server lacks the kind, for now
	wasRead  bool     // so that a nil object.Live means that it is absent
	isMember bool     // of one that has left: it is in the set, and has not only inherited the label
	lost     string   // the data that its delete takes along
	warnings []string // for its Change

	policy policy.Policy // its annotations with the Policy options
	update policy.Update // what the policy comes to, given the live object
	// isOpen is true once what comes after it may go ahead: it was seen to be active, or has succeeded before.
	isOpen bool
	// awaitsKind is true while something earlier in the run has yet to install its kind, which is then in installed.
	awaitsKind bool
	installed  meta.Kind
}

// written is what a call to the resource has left behind.
type written struct {
	entries []journal.Entry
	undo    func(context.Context, kubernetes.Interface) error
	// isStuck is true for an object that was deleted, and was still there when the wait ended.
	isStuck bool
	// isVacant is true for one that has gone so that another can take its name, and isCleanedUp for a hook that is deleted.
	isVacant, isCleanedUp bool
	// whySpared is set for the set's new Namespace once it is known that its undo must not delete it.
	whySpared error
	// undosBefore is how many objects had been undone when its own undo began.
	undosBefore int
}

func newTask(e entry) *task {
	id := e.resource.ID()
	return &task{entry: e, declared: id, Item: Item{ID: id, Action: Skipped}}
}

func (t *task) inspect() {
	if inspector, ok := t.resource.(resources.Inspector); ok {
		inspection := inspector.Inspect()
		t.inspection = &inspection
	} else if wrapped := inspectWrapped(t.resource); t.synced || isHook(wrapped) { // whether those are called at all depends on what they show
		t.inspection = wrapped
	}
}

func (t *task) isInspected() bool { return t.inspection != nil }

func (t *task) isApply() bool { return t.verb == plan.Apply }

func (t *task) key() meta.ID { return t.object.ID }

// intent is nil when the resource shows nothing.
func (t *task) intent() tree.Object {
	if !t.isInspected() || t.inspection.Intent == nil {
		return nil
	}
	return t.inspection.Intent.Object
}

func (t *task) setLive(obj tree.Object) { t.object.Live, t.wasRead = obj, true }

// liveOption gives a resource an object that has been read for it.
func (t *task) liveOption(obj tree.Object) resources.Live {
	live := resources.Live{ID: resources.ID(t.key())}
	if obj != nil {
		live.Object = &unstructured.Unstructured{Object: obj}
	}
	return live
}

func (t *task) canDryRun() bool {
	runner, ok := t.resource.(resources.DryRunner)
	return ok && runner.CanDryRun(t.resource)
}

// refuse marks a task as the reason why the batch does not start. field may be empty.
func (t *task) refuse(field string, cause error) error {
	prefix := t.ID.String() + ": "
	if field != "" {
		prefix += field + ": "
	}
	if t.isInspected() && t.inspection.Source != nil {
		prefix = t.inspection.Source.Locate(field) + ": " + prefix
	}
	err := fmt.Errorf("%s%w", prefix, cause)
	t.Action, t.Err = Failed, errors.Join(t.Err, err)
	return err
}

// named puts the object before an error, which may be nil.
func (t *task) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", t.ID, err)
}

func where(tasks []*task, match func(*task) bool) []*task {
	var found []*task
	for _, t := range tasks {
		if match(t) {
			found = append(found, t)
		}
	}
	return found
}
