package journal

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Replace notes that the object with a UID is gone, and that the one with
// successor has its name now. successor is empty if none has.
func (j *Journal) Replace(id meta.ID, uid, successor string) {
	defer j.lock()()
	j.replace(id, uid, successor)
}

func (j *Journal) replace(id meta.ID, uid, successor string) {
	if j.successors[id] = successor; uid != "" && uid != successor {
		j.deleted[uid] = id
	}
}

// Successor returns the UID that stands for uid now. It is uid itself unless
// the run has deleted that object, and "" while nothing has taken its name.
func (j *Journal) Successor(uid string) string {
	defer j.lock()()
	if id, deleted := j.deleted[uid]; deleted {
		return j.successors[id]
	}
	return uid
}

// IsSuccessor reports whether a UID is that of an object which has taken the name of a deleted one.
func (j *Journal) IsSuccessor(uid string) bool {
	defer j.lock()()
	return slices.Contains(slices.Collect(maps.Values(j.successors)), uid)
}

// HasDeletedOthers reports whether the run has deleted an object other than id.
func (j *Journal) HasDeletedOthers(id meta.ID) bool {
	defer j.lock()()
	_, itself := j.successors[id]
	return len(j.successors) > 1 || len(j.successors) == 1 && !itself
}

// Protect notes that the object at ref must outlive the owners that obj names, should the run delete one.
func (j *Journal) Protect(ref meta.Ref, obj tree.Object) {
	owners := tree.Maps(obj, "metadata", "ownerReferences")
	if len(owners) == 0 {
		return
	}
	defer j.lock()()
	for _, owner := range owners {
		uid := tree.String(owner, "uid")
		j.dependants[uid] = append(j.dependants[uid], ref)
	}
}

// Dependants returns the protected objects that have named a UID as their owner.
func (j *Journal) Dependants(uid string) []meta.Ref {
	defer j.lock()()
	refs := slices.Clone(j.dependants[uid])
	slices.SortFunc(refs, func(a, b meta.Ref) int { return a.ID().Compare(b.ID()) })
	return slices.CompactFunc(refs, func(a, b meta.Ref) bool { return a.ID() == b.ID() })
}

// Detached is an owner reference that was taken off its dependant, or left out of it.
type Detached struct {
	Dependant meta.Ref
	Reference tree.Object
}

// Detach notes a reference that is to be put back once its owner is.
func (j *Journal) Detach(owner meta.ID, d Detached) {
	defer j.lock()()
	j.detached[owner] = append(j.detached[owner], d)
}

// DetachFromDeleted is Detach for an owner that the run has deleted.
func (j *Journal) DetachFromDeleted(d Detached) {
	defer j.lock()()
	owner := j.deleted[tree.String(d.Reference, "uid")]
	j.detached[owner] = append(j.detached[owner], d)
}

// TakeDetached returns the references that wait for an owner, and forgets them.
func (j *Journal) TakeDetached(owner meta.ID) []Detached {
	defer j.lock()()
	waiting := j.detached[owner]
	delete(j.detached, owner)
	return waiting
}
