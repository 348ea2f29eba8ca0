package resources

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/juju/clock"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// Action is what happened to an object. Later releases may add values.
type Action string

// What a write did, or in a dry run would do.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged" // also the delete of an absent object
	Deleted    Action = "deleted"
	Recreated  Action = "recreated"
)

// Change says what a write did. It may come with an error, when the write may have landed.
type Change struct {
	Action Action
	// Undo takes the write back, and keeps what others have written since. It is
	// nil when there is nothing to undo, or no way to.
	Undo func(ctx context.Context, client kubernetes.Interface) error `json:"-"`
	// Before and After are the object around the write, or nil where it is absent.
	// A Secret's values are masked. Undo shares them, so do not change them.
	Before, After *unstructured.Unstructured
	// Warnings are the server's, and davit's own about what the server did not keep and what other tools own.
	Warnings []string
	// Unchecked is true if a batch's dry run could not have the server check the write, so that After is
	// davit's own prediction, or nil. A warning or the item's message says why.
	Unchecked bool `json:",omitempty"`

	// shown stands for After in a diff, where the two sides would otherwise differ in the API server's defaults.
	shown *unstructured.Unstructured
	// oldManagers and newManager are the two sides of a take-over.
	oldManagers, newManager string
}

// changeOf sums up the writes of a call. err is how they ended, and clk is for their undo.
func changeOf(result write.Result, clk clock.Clock, err error) Change {
	entries, change := result.Entries, Change{Warnings: result.Warnings, Unchecked: result.IsUnchecked}
	before, after := result.Live, result.Live
	switch {
	case len(entries) > 0:
		before, after = entries[0].Before, entries[len(entries)-1].After
		change.Action = actionOf(result)
	case err == nil:
		change.Action = Unchanged
	default:
		return change
	}
	before, after = secret.Mask(before, after)
	change.Before, change.After = wrap(before), wrap(after)
	if change.Action == Created {
		_, declared := secret.Mask(nil, result.Declared)
		change.shown = wrap(declared)
	} else if result.Successor != nil && change.Action == Recreated {
		_, successor := secret.Mask(entries[0].Before, result.Successor)
		change.shown = wrap(successor)
	}
	if len(entries) > 0 && len(result.TakenOver) > 0 {
		change.oldManagers, change.newManager = strings.Join(result.TakenOver, ", "), entries[0].Manager
	}
	if len(entries) > 0 && !result.DryRun {
		change.Undo = undoOf(entries, clk)
	}
	return change
}

// undoOf returns a function that goes on, when it is called again, where it has failed.
func undoOf(entries []journal.Entry, clk clock.Clock) func(context.Context, kubernetes.Interface) error {
	id := idOf(entries[0].Ref)
	var turn sync.Mutex
	return func(ctx context.Context, client kubernetes.Interface) (err error) {
		turn.Lock()
		defer turn.Unlock()
		entries, err = write.Undo(ctx, run.API(ctx, client, clk), entries)
		return named(id, nil, err)
	}
}

func actionOf(result write.Result) Action {
	first, last := result.Entries[0], result.Entries[len(result.Entries)-1]
	switch {
	case last.IsDelete():
		return Deleted
	case first.IsCreate():
		return Created
	case slices.ContainsFunc(result.Entries, journal.Entry.IsDelete):
		return Recreated
	case result.DryRun && isSameState(first.Before, last.After):
		return Unchanged
	}
	return Configured
}

// isSameState reports whether two versions of an object have the same content and the same owners.
func isSameState(a, b tree.Object) bool {
	return tree.Equal(schema.Writable(a), schema.Writable(b)) && managed.Of(a).Same(managed.Of(b))
}

func wrap(obj tree.Object) *unstructured.Unstructured {
	if obj == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: obj}
}
