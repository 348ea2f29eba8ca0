package resources

import (
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

func (w *writer) conflict(reason string) error {
	return &ConflictError{ID: idOf(w.ref), reason: reason}
}

func (w *writer) conflictOver(changes []merge.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return &ConflictError{ID: idOf(w.ref), Fields: merge.Fields(changes), Managers: merge.Managers(w.live, changes, w.manager)}
}

// checkConflicts applies the policy to what others have written since read,
// which is nil if the object was absent. target is nil when there is nothing to write.
func (w *writer) checkConflicts(read, target tree.Object) error {
	switch {
	case w.policy == ForceConflicts || read == nil && w.live == nil:
		return nil
	case w.live == nil:
		if w.policy == FailOnConflict {
			return w.conflict("the object has been deleted since it was read")
		}
		return nil
	case w.policy == FailOnConflict && read == nil:
		return w.conflict("another writer has created it since it was read")
	case w.policy == FailOnConflict && tree.UID(read) != tree.UID(w.live):
		return w.conflict(replacedSinceRead)
	case w.policy == FailOnConflict:
		return w.conflictOver(merge.Changes(read, w.live))
	case target == nil:
		return nil
	}
	return w.conflictOver(merge.Conflicts(read, w.live, target))
}

const replacedSinceRead = "the object has been deleted and made again since it was read"

// checkPreconditions holds live to a resource version and a UID, where they are not empty.
func (w *writer) checkPreconditions(live tree.Object, version, uid string) error {
	switch {
	case version == "" && uid == "":
	case live == nil:
		return w.conflict("the value has a resource version or UID, and the object does not exist")
	case uid != "" && uid != tree.UID(live):
		return w.conflict(replacedSinceRead)
	case version != "" && version != tree.Version(live):
		return w.conflict("resource version " + version + " is not the object's latest")
	}
	return nil
}
