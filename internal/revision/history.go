package revision

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// History is the revisions of one set, oldest first.
type History []Revision

// Find returns the revision with a number.
func (h History) Find(number int) (Revision, bool) {
	return h.newest(func(r Revision) bool { return r.Number == number })
}

func (h History) newest(match func(Revision) bool) (Revision, bool) {
	for _, r := range slices.Backward(h) {
		if match(r) {
			return r, true
		}
	}
	return Revision{}, false
}

// Current returns the newest revision that succeeded.
func (h History) Current() (Revision, bool) {
	return h.newest(func(r Revision) bool { return r.Outcome == Succeeded })
}

// mayHaveSucceeded is also true for a revision that has lost its outcome.
func (r Revision) mayHaveSucceeded() bool { return r.Outcome == Succeeded || r.Outcome == "" }

// Previous returns [Header.Previous] for the next revision.
func (h History) Previous() int {
	r, _ := h.newest(Revision.mayHaveSucceeded)
	return r.Number
}

// CheckCurrent fails if a revision that is newer than the current one has lost its outcome, since that may be the true current one.
func (h History) CheckCurrent() error {
	switch r, found := h.newest(Revision.mayHaveSucceeded); {
	case r.IsDeleted():
		return fmt.Errorf("revision %d has been deleted, and may have been the current one; name the revision to go to", r.Number)
	case found && r.Outcome == "":
		return fmt.Errorf("revision %d is damaged, so it is unknown how its run ended; name the revision to go to", r.Number)
	}
	return nil
}

var errDeleted = errors.New("its Secrets have been deleted")

// IsDeleted is true for a revision that [History.WithDeleted] has added.
func (r Revision) IsDeleted() bool { return errors.Is(r.Damage, errDeleted) }

// WithDeleted adds, as damaged, the revisions that are never trimmed and are missing all the same:
// the latest, whose number the set's parent holds, and the current one, which each later one names.
// Read the parent before the revisions, since a run writes it after them.
func (h History) WithDeleted(latest int) History {
	current, _ := h.Current()
	var expected []int
	for _, r := range h {
		if r.Previous > current.Number {
			expected = append(expected, r.Previous)
		}
	}
	if latest >= h.Next() {
		expected = append(expected, latest)
	}
	all := slices.Clone(h)
	for _, number := range expected {
		if _, isKept := all.Find(number); !isKept {
			all = append(all, Revision{Header: Header{Number: number}, Damage: errDeleted})
		}
	}
	slices.SortFunc(all, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

// WasFailing reports whether the last run that looked has found the workloads of a revision failing.
func (h History) WasFailing(number int) bool {
	if r, hasLooked := h.newest(func(r Revision) bool { return r.Previous == number && r.PreviousHealth != "" }); hasLooked {
		return r.PreviousHealth == Failing
	}
	own, _ := h.Find(number)
	return own.Outcome == Succeeded && own.Cause != ""
}

// beforeCurrent returns the last revision that succeeded before the current one, or may have, and that was not failing.
func (h History) beforeCurrent() (Revision, bool) {
	current, _ := h.Current()
	return h.newest(func(r Revision) bool {
		return r.Number < current.Number && r.mayHaveSucceeded() && !h.WasFailing(r.Number)
	})
}

// ManagersAfter returns the field managers of the runs after a revision that may have left changes. The default one is "".
func (h History) ManagersAfter(number int) []string {
	var managers []string
	for _, r := range h {
		if r.Number > number && r.Outcome != Undone && r.Outcome != "" && !slices.Contains(managers, r.FieldManager) {
			managers = append(managers, r.FieldManager)
		}
	}
	return managers
}

// Next returns the number of the next revision.
func (h History) Next() int {
	if len(h) == 0 {
		return 1
	}
	return h[len(h)-1].Number + 1
}

// Limit returns the number of revisions that the newest run meant to keep, or 0.
func (h History) Limit() int {
	r, _ := h.newest(func(r Revision) bool { return r.Limit > 0 })
	return r.Limit
}

// unfinished returns the newest run after the current revision that may have left changes behind.
// A run that was undone has put back what it found, so it neither counts nor hides an earlier one.
func (h History) unfinished() (Revision, bool) {
	r, found := h.newest(func(r Revision) bool { return r.Outcome != Undone })
	return r, found && r.Outcome != Succeeded
}

// IsSettled reports whether no run after the current revision may have left changes behind.
func (h History) IsSettled() bool {
	_, hasCurrent := h.Current()
	_, isUnfinished := h.unfinished()
	return hasCurrent && !isUnfinished
}

// IsAt reports whether a run that declares what has this digest adds no revision.
func (h History) IsAt(digest string) bool {
	current, _ := h.Current()
	return h.IsSettled() && current.Damage == nil && current.Digest == digest
}

// Excess returns the revisions beyond the last limit, without those that a rollback depends on: the
// current one, an unfinished one and its target, and the target of a rollback that has just been undone.
// With a limit above one, no number of failed runs pushes out the one before the current, unless that declares the same.
func (h History) Excess(limit int) History {
	if limit == 0 || len(h) == 0 {
		return h
	}
	current, _ := h.Current()
	needed := []int{current.Number}
	if earlier, found := h.beforeCurrent(); found && limit > 1 && earlier.Digest != current.Digest {
		needed = append(needed, earlier.Number)
	}
	if r, found := h.unfinished(); found {
		needed = append(needed, r.Number, r.RollbackTo)
	}
	switch last := h[len(h)-1]; last.Outcome {
	case Undone:
		needed = append(needed, last.RollbackTo)
	case Running: // If it is undone, the run before it counts again.
		if r, found := h[:len(h)-1].unfinished(); found {
			needed = append(needed, r.Number, r.RollbackTo)
		}
	}
	older := slices.Clone(h[:max(0, len(h)-limit)])
	return slices.DeleteFunc(older, func(r Revision) bool { return r.IsDeleted() || slices.Contains(needed, r.Number) })
}

// Target returns the number of the revision that a rollback goes to by default, and
// why. A run that is still running counts as interrupted. It never passes over a
// damaged revision, since the one before that is not what the caller means.
func (h History) Target() (number int, why string, err error) {
	current, hasCurrent := h.Current()
	last, isUnfinished := h.unfinished()
	switch inDoubt := h.CheckCurrent(); {
	case isUnfinished && last.RollbackTo != 0:
		return last.RollbackTo, fmt.Sprintf("the target of revision %d, a rollback that did not finish", last.Number), nil
	case inDoubt != nil:
		return 0, "", inDoubt
	case !hasCurrent:
		return 0, "", errors.New("no revision has succeeded, so there is none to go back to")
	}
	earlier, found := h.beforeCurrent()
	switch passesOver := h.WasFailing(current.Previous); {
	case isUnfinished && found && h.WasFailing(current.Number):
		return earlier.Number, fmt.Sprintf("the last that was not failing, since revision %d did not finish", last.Number), nil
	case isUnfinished:
		return current.Number, fmt.Sprintf("the current one, since revision %d did not finish", last.Number), nil
	case passesOver && found:
		return earlier.Number, fmt.Sprintf("the last that succeeded before revision %d and was not failing", current.Number), nil
	case passesOver:
		return 0, "", fmt.Errorf("revision %d, which came before the current one, was failing, and no other is kept that was not; name the revision to go to", current.Previous)
	}
	if found && earlier.Number < current.Previous {
		return 0, "", fmt.Errorf("revision %d, which came before the current one, is no longer kept; name the revision to go to", current.Previous)
	}
	if !found {
		return 0, "", fmt.Errorf("no revision before %d, the current one, has succeeded and is still kept", current.Number)
	}
	return earlier.Number, fmt.Sprintf("the last that succeeded before revision %d", current.Number), nil
}

// String lists the numbers of those that are kept.
func (h History) String() string {
	var numbers []string
	for _, r := range h {
		if !r.IsDeleted() {
			numbers = append(numbers, strconv.Itoa(r.Number))
		}
	}
	return strings.Join(numbers, ", ")
}
