// Package journal is what a run has written, as plain data. The write engine
// adds to it, and undo is planned from it. It sends no request.
package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Entry is one write that has landed, or may have.
type Entry struct {
	Ref     meta.Ref
	Manager string
	// Before and After are the object around the write, or nil where it is absent.
	Before, After tree.Object
	// At is when the write ended, on the run's clock.
	At time.Time
	// Unanswered says that After is what was asked for, and not what the server stored.
	Unanswered bool
	// CutOff says that davit stopped waiting for the answer, so the server may still be at it.
	CutOff bool
	// Token is what an unanswered create has left in its object, if it landed.
	Token string
	// ByApply says that a create went as a server-side apply, which carries no token.
	ByApply bool
	// Orphaned says that a delete left the dependants.
	Orphaned bool
	// HeldNothing says that a deleted Namespace or CRD took along only what its run deleted anyway.
	HeldNothing bool
	// Claims holds the UIDs, by name, of the claims that a StatefulSet's
	// controller may delete because of the write. A UID is empty if it could not be read.
	Claims map[string]string
	// GrowsClaims says that the writes went to a StatefulSet's claims, ahead of its recreate. Before and After are both the StatefulSet as it was.
	GrowsClaims bool
	// SchemaEffect is what the write has also made of a custom resource because the run had changed its CRD, or nil.
	SchemaEffect *SchemaEffect
	// IsSideWrite says that the object was written along with another, as a dependant is when its owner is deleted.
	IsSideWrite bool
	// IsReverted says that an undo has taken back the write itself, and that only its SchemaEffect is left.
	IsReverted bool
}

// IsCreate reports whether the write made the object.
func (e Entry) IsCreate() bool { return e.Before == nil }

// IsDelete reports whether the write deleted the object.
func (e Entry) IsDelete() bool { return e.After == nil }

// Journal is safe for concurrent use. Its zero value is empty and ready.
type Journal struct {
	mu      sync.Mutex
	entries map[meta.ID][]Entry
	// deleted maps the UID of each object that the run has deleted to its ID.
	deleted map[string]meta.ID
	// successors maps the ID of each such object to the UID of what has its name now, or to "".
	successors map[meta.ID]string
	// dependants holds the objects that must outlive their owner, by the owner's UID.
	dependants map[string][]meta.Ref
	// detached holds the owner references that wait for a deleted owner to come back.
	detached map[meta.ID][]Detached
	// snapshots holds the batch's custom resources whose CRD the run applies.
	snapshots map[meta.ID]Snapshot
	// attempts holds the targets of the applies whose directive asks for that.
	attempts map[meta.ID][]goal.Attempt
}

func (j *Journal) lock() (unlock func()) {
	j.mu.Lock()
	if j.entries == nil {
		j.entries, j.deleted, j.successors = map[meta.ID][]Entry{}, map[string]meta.ID{}, map[meta.ID]string{}
		j.dependants, j.detached = map[string][]meta.Ref{}, map[meta.ID][]Detached{}
		j.snapshots, j.attempts = map[meta.ID]Snapshot{}, map[meta.ID][]goal.Attempt{}
	}
	return j.mu.Unlock
}

// Add notes a write.
func (j *Journal) Add(e Entry) {
	defer j.lock()()
	id := e.Ref.ID()
	j.entries[id] = append(j.entries[id], e)
	if e.IsDelete() && !e.Unanswered {
		j.replace(id, tree.UID(e.Before), "")
	} else if _, wasDeleted := j.successors[id]; wasDeleted && !e.Unanswered {
		j.successors[id] = tree.UID(e.After)
	}
}

// Of returns the writes of one object, oldest first.
func (j *Journal) Of(id meta.ID) []Entry {
	defer j.lock()()
	return slices.Clone(j.entries[id])
}

// Outdates reports whether the run's writes may have changed an object since
// it was read as live: by writing it, or by deleting what contains or owns it.
func (j *Journal) Outdates(ref meta.Ref, live tree.Object) bool {
	defer j.lock()()
	if len(j.entries[ref.ID()]) > 0 {
		return true
	}
	if len(j.successors) == 0 {
		return false
	}
	for _, container := range ref.Containers() {
		if _, deleted := j.successors[container]; deleted {
			return true
		}
	}
	return slices.ContainsFunc(meta.OwnerUIDs(live), func(uid string) bool { return j.deleted[uid] != meta.ID{} })
}
