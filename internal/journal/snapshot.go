package journal

import (
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Snapshot is a custom resource as it was before the run changed its CRD.
type Snapshot struct {
	// Ref addresses it in a version that was served then.
	Ref meta.Ref
	// Object is nil if it was absent, or has not been read.
	Object tree.Object
}

// SchemaEffect is what a new schema does to a custom resource when that is written.
type SchemaEffect struct {
	Snapshot
	// Stored is the snapshot without the fields that the schema drops, and with the defaults that it adds.
	Stored tree.Object
	// MayBeStale says that someone else has edited the object since the snapshot, which the dropped fields cannot show.
	MayBeStale bool
	// Lost names the fields that such an edit has written and the schema drops. No read has shown their values.
	Lost []string
	// IsConverted says that a conversion webhook stands between the snapshot's version and the write's, so Stored may not tell all.
	IsConverted bool
}

// NoteSnapshot keeps a snapshot, in place of any earlier one of that object.
func (j *Journal) NoteSnapshot(s Snapshot) {
	defer j.lock()()
	j.snapshots[s.Ref.ID()] = s
}

// Snapshot returns the snapshot of an object, or the zero value.
func (j *Journal) Snapshot(id meta.ID) Snapshot {
	defer j.lock()()
	return j.snapshots[id]
}

// SnapshotRefs addresses the objects of one CRD that have a snapshot.
func (j *Journal) SnapshotRefs(crd meta.ID) (refs []meta.Ref) {
	defer j.lock()()
	for _, s := range j.snapshots {
		if s.Ref.Containers()[1] == crd {
			refs = append(refs, s.Ref)
		}
	}
	return refs
}
