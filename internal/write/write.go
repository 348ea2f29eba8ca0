// Package write brings one object to a goal, through conflicts, faults and lost
// answers. Each write that lands is a [journal.Entry], from which [Undo] takes it back.
//
// It obeys the [run.Run] in its context, and knows nothing of the public packages.
package write

import (
	"context"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Policy says what a write does when someone else has written the object since it was read.
type Policy string

// The policies, which resources.ConflictPolicy describes.
const (
	Merge Policy = "merge"
	Fail  Policy = "fail"
	Force Policy = "force"
)

// Options is what every write takes. Its zero value is the default.
type Options struct {
	Manager   string
	Conflicts Policy
	DryRun    bool
	// WasRead says that Live stands in for the first read.
	WasRead bool
	// Live is nil for an object that was found absent.
	Live tree.Object
}

// Precondition holds a write to one object, or one version of it. An empty field holds it to nothing.
type Precondition struct{ UID, Version string }

// Result is what a call did. It also comes with an error.
type Result struct {
	// Entries are the writes that have landed or may have, or that would in a dry run.
	Entries []journal.Entry
	// Live is the latest that is known of the object. It is nil when the object is absent.
	Live tree.Object
	// Declared is the intent of an Apply, with what its options add.
	Declared tree.Object
	// Successor is what the dry run of a recreate expects of the new object, with the defaults that the old one has.
	Successor tree.Object
	// TakenOver names the field managers whose ownership an Apply has ended.
	TakenOver []string
	Warnings  []string
	DryRun    bool
	// IsUnchecked is true for a dry run that the user had no right to send.
	IsUnchecked bool
}

// Target returns what live, which is nil when absent, should become. It returns
// nil or live when there is nothing to do. It is asked again after a lost race
// or a lost answer, so it must recognise its own work.
type Target func(live tree.Object) (tree.Object, error)

// Edit brings an object to a target, and leaves its records alone.
func Edit(ctx context.Context, api *kube.API, ref meta.Ref, target Target, o Options) (Result, error) {
	w, err := start(ctx, api, ref, o)
	if err != nil {
		return Result{}, err
	}
	err = w.converge(ctx, nil, unlessEqual(target))
	return w.result(err), err
}

// unlessEqual makes a target return nil where it would return live.
func unlessEqual(target Target) Target {
	return func(live tree.Object) (tree.Object, error) {
		wanted, err := target(live)
		if err != nil || tree.Equal(live, wanted) {
			return nil, err
		}
		return wanted, nil
	}
}
