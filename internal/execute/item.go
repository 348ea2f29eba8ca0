package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// What can become of an object in a run, beside the actions of a single write. Package applier describes them.
const (
	Skipped  = "skipped"
	Failed   = "failed"
	Undone   = "undone"
	Kept     = "kept"
	Disowned = "disowned"
	Waiting  = "waiting"
)

// Item is what has happened to one object. It converts to applier.Item, which describes its fields.
type Item struct {
	ID      resources.ID
	Action  resources.Action
	Change  resources.Change
	Message string
	Err     error
	UndoErr error
	Report  status.Report
	Step    int
	After   []resources.ID
	Elapsed time.Duration
}

// IsChanged reports whether the run has left the object changed or, as a dry run, would.
func (i Item) IsChanged() bool {
	switch i.Action {
	case resources.Unchanged, Skipped, Undone, Kept, Failed:
		return i.UndoErr != nil
	}
	return true
}

// item is the run's work on one object of its plan. Once writes have begun, the [Reporter] guards its Item and isOpen.
type item struct {
	Item
	planned *plan.Object
	value   declare.Value

	// written is nil until the resource has been called.
	written *written
	// isOpen is true once what comes after it may go ahead: it was seen to be active, or has succeeded before.
	isOpen bool
	// installed is its kind, once something earlier in the run has installed that.
	installed meta.Kind
	// madeWayFor is the object whose apply has brought this delete forward.
	madeWayFor meta.ID
	// hasMadeWay is true once a delete has been brought forward for this apply.
	hasMadeWay bool
	// staysAMember is true for a prune that was judged again, and kept.
	staysAMember bool

	// mayBeReverted is true for a recalled object that shows no write of the run, and has been written since.
	mayBeReverted bool
	// stalePods are those of a workload that have started on settings which the undo has restored, unless arePodsUnknown.
	stalePods      []plan.Pod
	arePodsUnknown bool
	// edited is what a wrapper has made of its declaration in a dry run that no server could check, or nil.
	edited tree.Object
	// preview is what a dry run has shown, and approved what holds a real run to that.
	preview  Preview
	approved *Preview
}

// written is what a call to the resource has left behind.
type written struct {
	entries  []journal.Entry
	attempts []goal.Attempt
	undo     func(context.Context, kubernetes.Interface) error
	// isStuck is true for an object that was deleted, and was still there when the wait ended.
	isStuck bool
	// isVacant is true for one that has gone so that another can take its name, and isCleanedUp for a hook that is deleted.
	isVacant, isCleanedUp bool
	// whySpared is set for the set's new Namespace once it is known that its undo must not delete it.
	whySpared error
	// undosBefore is how many objects had been undone when its own undo began.
	undosBefore int64
}

func newItem(o *plan.Object, values []declare.Value) *item {
	it := &item{planned: o, isOpen: o.HasSucceeded, Item: Item{ID: resources.ID(o.ID), Action: Skipped, Message: o.Reason, Step: o.Turn}}
	switch {
	case o.Entry != plan.NotQueued:
		it.value = values[o.Entry]
	case o.Intent != nil:
		it.value = declare.Value{Resource: declare.Resource(o.Intent), CanDryRun: true}
	case !o.IsLeftAlone():
		it.value = declare.Value{Resource: declare.Identity(o.Live), CanDryRun: true}
	}
	if o.IsRepeat {
		it.value.Resource = it.value.Resource.Clone()
	}
	if it.isForeign() {
		it.ID = it.value.Resource.ID()
	}
	if o.Verb == plan.Keep {
		it.Action = Kept
	}
	if o.IsLeftAlone() {
		it.Change.Warnings = o.Warnings
	}
	for _, id := range o.After {
		if !o.IsDelete() {
			it.After = append(it.After, resources.ID(id))
		}
	}
	return it
}

func (it *item) isForeign() bool { return it.planned.Origin == plan.Foreign }

func (it *item) asEdited() plan.Object {
	o := *it.planned
	if it.edited != nil {
		o.Intent = it.edited
	}
	return o
}

func (it *item) wasCalled() bool { return it.written != nil }

// mayHaveWritten is true when a resource has changed something, or says that it has, also beside an error.
func (it *item) mayHaveWritten() bool {
	return it.wasCalled() && (it.written.undo != nil || it.Change.Action != "" && it.Change.Action != resources.Unchanged)
}

// stored returns the object as its write has left it, or nil.
func (it *item) stored() tree.Object { return treeOf(it.Change.After) }

// outcome is what the planner has to know of the item.
func (it *item) outcome() plan.Outcome {
	outcome := plan.Outcome{IsWritten: it.mayHaveWritten(), MayBeReverted: it.mayBeReverted, Stored: it.stored(), MadeWayFor: it.madeWayFor, StaysAMember: it.staysAMember}
	if outcome.StaysAdvanced = errors.Is(it.UndoErr, errForwardOnly); outcome.IsWritten {
		if at := slices.IndexFunc(it.written.entries, journal.Entry.IsDelete); at >= 0 {
			outcome.Deleted = it.written.entries[at].Before
		}
	}
	return outcome
}

func outcomesOf(items []*item) []plan.Outcome {
	outcomes := make([]plan.Outcome, len(items))
	for i, it := range items {
		outcomes[i] = it.outcome()
	}
	return outcomes
}

// named puts the object before an error, which may be nil.
func (it *item) named(err error) error {
	if err == nil || strings.HasPrefix(err.Error(), it.ID.String()+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", it.ID, err)
}

// liveOption gives a resource an object that has been read for it.
func (it *item) liveOption(obj tree.Object) resources.Live {
	return resources.Live{ID: resources.ID(it.planned.ID), Object: unstructuredOf(obj)}
}

func treeOf(obj *unstructured.Unstructured) tree.Object {
	if obj == nil {
		return nil
	}
	return obj.Object
}

func unstructuredOf(obj tree.Object) *unstructured.Unstructured {
	if obj == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: obj}
}

func where(items []*item, match func(*item) bool) []*item {
	var found []*item
	for _, it := range items {
		if match(it) {
			found = append(found, it)
		}
	}
	return found
}
