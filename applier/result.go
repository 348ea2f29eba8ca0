package applier

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// ErrPartial means that a failed run has left changes behind, because undo was
// off or could not take them back. The error names those objects. It also means that the run's set has an open run,
// or that the run is complete but for a workload which was failing before it.
const ErrPartial = jujuerrors.ConstError("the batch is partly applied")

// ErrBusy means that another run of the set held its Lease for all of the [LeaseTimeout] or, without that option,
// the [Timeout]. This run has not changed the set, so try again later. The error is then juju's Timeout as well.
// A run with [NoPrune] also gets it while its set has another run open.
const ErrBusy = jujuerrors.ConstError("another run of the set is under way")

// What can become of an object in a batch, beside the actions of a single write.
const (
	// Skipped means that the run ended before its turn, or that a dry run could not call it.
	Skipped resources.Action = "skipped"
	// Failed means that its write was refused or did not get through.
	Failed resources.Action = "failed"
	// Undone means that it was written, and then put back as it was.
	Undone resources.Action = "undone"
	// Kept means that a prune, a teardown or an undo has left it in place. The Item's Message says why.
	Kept resources.Action = "kept"
	// Disowned means that [Disown] has removed davit's marks from it, and has left it running.
	Disowned resources.Action = "disowned"
	// Waiting is only seen by [OnProgress]. Either another run holds the set's Lease, or the object's step or
	// After makes it wait for others. The Item's Message says who holds the Lease, or what the object waits for.
	Waiting resources.Action = "waiting"
)

// Result is what a run did. It can be encoded as JSON.
type Result struct {
	// Items has one entry for each queued write, in the order queued, and then one for each object that left the
	// set, and for each restart that is a write of its own. The hooks that run come first and last, in their order.
	// A Namespace that [CreateNamespace] made comes before them
	// all.
	Items []Item
	// Warnings are about the run as a whole. Those about one object are in its Change.
	Warnings []string
	// Revision is the number of the revision that the run has added to its set's [History]. If it added none
	// because the current revision declares the same, it is that one's number. It is 0 without a history, and in a
	// dry run.
	Revision int
	// ChangesHooks is true if the run declares other hooks than its set has stored. No item shows that of a hook whose event does not come.
	ChangesHooks bool `json:",omitempty"`
	// RollbackTo is the revision that a [Rollback] chose, even if the rollback then failed. It is zero for any
	// other run.
	RollbackTo RollbackTarget
	// RetryAt is when a run with [NoBlock] tries declarations again that have failed. It is zero for any other run.
	RetryAt time.Time `json:",omitzero"`
	// Plan is what a run with the same queue and options would do. It is nil unless this was a [DryRun] that succeeded.
	Plan *Plan
}

// Item is what happened to one object.
type Item struct {
	// ID has the namespace that the object was given.
	ID resources.ID
	// Action is how the object stands at the end of the run.
	Action resources.Action
	// Change is the write, also when it was undone. Its Undo is nil.
	Change resources.Change
	// Message says why the object was kept, skipped or restarted, or what its undo left out on purpose.
	Message string
	// Err is why its write failed.
	Err error
	// UndoErr is why its write could not be taken back.
	UndoErr error
	// Report is its latest status when the run waited, and otherwise zero.
	Report status.Report
	// Step is the step in which it is applied. That is the step of its [Policy] or annotation or, if it has none,
	// the earliest step that needs it.
	Step int
	// After lists the objects that its [Policy] or its after annotation makes it wait for.
	After []resources.ID
	// Elapsed is how long its write took, with retries.
	Elapsed time.Duration
}

// Changed reports whether the run has left any object changed or, as a dry run, would. An object that a dry run may not read counts as changed.
func (r Result) Changed() bool {
	for _, item := range r.Items {
		if execute.Item(item).IsChanged() || item.Action == Skipped && item.Change.Unchecked {
			return true
		}
	}
	return false
}

// MarshalJSON gives the item's fields under their own names, with each error as its text.
func (i Item) MarshalJSON() ([]byte, error) {
	type fields Item
	return json.Marshal(struct {
		fields
		Err, UndoErr string `json:",omitempty"`
	}{fields(i), textOf(i.Err), textOf(i.UndoErr)})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// partial names each object that a failed run has left changed. It is nil if there is none.
func partial(left []execute.Left) error {
	if len(left) == 0 {
		return nil
	}
	errs := []error{fmt.Errorf("%w; these objects are not as they were:", ErrPartial)} //nolint:revive,staticcheck // a list follows
	for _, item := range left {
		if item.UndoErr == nil {
			errs = append(errs, fmt.Errorf("  %s: %s", item.ID, item.Action))
			continue
		}
		what := cmp.Or(string(item.Change.Action), "written")
		if !item.WasWritten {
			what = "affected by the deletion of its owner"
		}
		why := strings.TrimPrefix(item.UndoErr.Error(), item.ID.String()+": ")
		errs = append(errs, errkind.Reworded(fmt.Errorf("  %s: %s, not undone: %s", item.ID, what, why), item.UndoErr))
	}
	return errors.Join(errs...)
}
