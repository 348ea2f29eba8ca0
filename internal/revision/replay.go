package revision

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// CurrentNumber may be asked for in place of a revision's number, and stands for the newest revision that succeeded.
const CurrentNumber = -1

// Choice is a rollback's target, and how it was found.
type Choice struct {
	Number int
	// Reason is empty if the caller gave the number.
	Reason string
	// Asked is what the caller gave: a number, [CurrentNumber], or 0 for the default.
	Asked int
	// ByHistory is the target going by the revisions alone, or 0. When it changes, another run has come between.
	ByHistory int
}

// Choose returns the target of a rollback of a set, going by its revisions alone.
func (h History) Choose(s set.Set, asked int) (c Choice, err error) {
	c.Asked = asked
	switch current, hasCurrent := h.Current(); {
	case asked > 0:
		c.Number = asked
	case asked == 0:
		if c.Number, c.Reason, err = h.Target(); err != nil {
			err = errkind.NotFound("set %s: %w", s, err)
		}
	case asked != CurrentNumber:
		err = errkind.NotValid("set %s: the revision %d is negative", s, asked)
	case h.CheckCurrent() != nil:
		err = errkind.NotValid("set %s: %w", s, h.CheckCurrent())
	case hasCurrent:
		c.Number, c.Reason = current.Number, "the current one"
	default:
		err = errkind.NotFound("set %s has no current revision, since none has succeeded", s)
	}
	c.ByHistory = c.Number
	return c, err
}

// Replay is a revision that has been read, to be run again.
type Replay struct {
	Choice
	Content
	// Spared says for each entry that cannot be replayed why that is.
	Spared map[meta.ID]string
	// Superseded holds the other field managers of the later revisions. The rollback takes
	// over their fields, since what those revisions have added would otherwise stay.
	Superseded []string
	// Adopted holds the members that the set did not create.
	Adopted Adopted
	// Current is zero if the target is the current revision.
	Current Current
}

// Current is what a rollback knows of the revision that it leaves.
type Current struct {
	Number int
	// IsSettled is true if no later run has left anything.
	IsSettled bool
	// Intents holds those that could be replayed.
	Intents map[meta.ID]tree.Object
}

// Replay opens a revision of the history, which must have been read whole. shares are as [Revision.Open] takes them.
func (h History) Replay(choice Choice, target Revision, shares map[string][]byte) (*Replay, error) {
	content, err := target.Open(shares)
	if err != nil {
		return nil, err
	}
	r := &Replay{Choice: choice, Content: content, Spared: map[meta.ID]string{}, Adopted: h.Adopted()}
	for _, manager := range h.ManagersAfter(r.Number) {
		if manager != content.Options.FieldManager {
			r.Superseded = append(r.Superseded, cmp.Or(manager, goal.DefaultManager))
		}
	}
	for i, e := range content.Entries {
		if why := target.WhyNotReplayed(i, e); why != "" {
			r.Spared[e.ID] = fmt.Sprintf("revision %d cannot replay it: %s", r.Number, why)
		}
	}
	return r, nil
}

// Replayable returns the entries that a rollback applies.
func (r *Replay) Replayable() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return r.Spared[e.ID] != "" })
}
