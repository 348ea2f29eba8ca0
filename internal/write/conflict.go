package write

import (
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

func (w *writer) conflict(reason string) error {
	return &errkind.ConflictError{ID: w.ref.ID(), Reason: reason}
}

func (w *writer) conflictOver(changes []merge.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return &errkind.ConflictError{ID: w.ref.ID(), Fields: merge.Fields(changes), Managers: merge.Managers(w.live, changes, w.manager)}
}

// checkConflicts applies the policy to what others have written since read,
// which is nil if the object was absent. target is nil when there is nothing to write.
func (w *writer) checkConflicts(read, target tree.Object) error {
	switch {
	case w.policy == Force || read == nil && w.live == nil:
		return nil
	case w.live == nil:
		if w.policy == Fail {
			return w.conflict(deletedSinceRead)
		}
		return nil
	case w.policy == Fail && read == nil:
		return w.conflict("another writer has created it since it was read")
	case w.policy == Fail && tree.UID(read) != tree.UID(w.live):
		return w.conflict(replacedSinceRead)
	case w.policy == Fail:
		return w.conflictOver(merge.Changes(read, w.live))
	case target == nil:
		return nil
	}
	return w.conflictOver(merge.Conflicts(read, w.live, target))
}

const (
	deletedSinceRead  = "the object has been deleted since it was read"
	replacedSinceRead = "the object has been deleted and made again since it was read"
)

func (w *writer) checkPrecondition(live tree.Object, p Precondition) error {
	switch {
	case p == Precondition{}:
	case live == nil:
		return w.conflict("the value has a resource version or UID, and the object does not exist")
	case p.UID != "" && p.UID != tree.UID(live):
		return w.conflict(replacedSinceRead)
	case p.Version != "" && p.Version != tree.Version(live):
		return w.conflict("resource version " + p.Version + " is not the object's latest")
	}
	return nil
}
