package resources

import (
	"context"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// write is one step from before to after. nil is an absent object.
type write struct {
	before, after tree.Object
	unanswered    bool // after is what was asked for, not what the server stored
	cutOff        bool // davit stopped waiting for the answer, so the server may still be at it
	orphaned      bool // a delete that left the dependants
}

// suspect notes a write that failed with err, if it may have landed all the same.
func (w *writer) suspect(step write, err error) {
	if kube.MayHaveLanded(err) && !w.dryRun {
		step.unanswered = true
		step.cutOff = errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || w.doubt != nil && w.doubt.cutOff
		w.doubt = &step
	}
}

// land records a write that the server has answered.
func (w *writer) land(after tree.Object) {
	version := tree.Version(after)
	if w.dryRun || !w.api.Real() || version != tree.Version(w.live) { // else the server found nothing to change
		w.landed = append(w.landed, write{before: w.live, after: after})
	}
	w.live, w.doubt = after, nil
}

// resolveDoubt reports whether live shows that the write in doubt has landed.
func (w *writer) resolveDoubt() bool {
	if w.doubt == nil {
		return false
	}
	done, landed := w.doubt.in(w.live, w.manager)
	if landed {
		w.landed, w.doubt = append(w.landed, done), nil
	}
	return landed
}

// in returns an unanswered create or patch as live shows it, if live does.
func (s write) in(live tree.Object, manager string) (done write, landed bool) {
	if key := record.Key(manager); s.before == nil {
		return write{after: live}, live != nil && tree.Annotation(live, key) == tree.Annotation(s.after, key)
	}
	if live != nil && tree.UID(live) == tree.UID(s.before) {
		done.before, done.after, landed = merge.Landed(s.before, s.after, live, manager)
	}
	return done, landed
}

// change sums up the writes. err is how they ended.
func (w *writer) change(err error) Change {
	writes := w.landed
	if w.doubt != nil && err != nil {
		writes = append(slices.Clone(writes), *w.doubt)
	}
	var change Change
	switch {
	case len(writes) > 0:
		change = summary(writes, w.dryRun)
		if !w.dryRun {
			change.Undo = undoer{w.ref, w.manager, w.api.Clock(), writes}.undo
		}
	case err == nil:
		change = newChange(Unchanged, w.live, w.live)
	}
	change.Warnings = w.warnings
	return change
}

func summary(writes []write, dryRun bool) Change {
	before, after := writes[0].before, writes[len(writes)-1].after
	action := Configured
	switch {
	case after == nil:
		action = Deleted
	case before == nil:
		action = Created
	case slices.ContainsFunc(writes, func(s write) bool { return s.after == nil }):
		action = Recreated
	case dryRun && tree.Equal(schema.Writable(before), schema.Writable(after)):
		action = Unchanged
	}
	return newChange(action, before, after)
}
