package revision

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
)

// Adopted holds the sorted keys of members that existed before their set had them. Each revision repeats
// those that it still declares, so that none is forgotten when the history is trimmed.
type Adopted []string

const (
	// mostAdopted keeps a header far below what an annotation holds. Beyond it, every member counts as adopted.
	mostAdopted = 5000
	everyMember = "*"
)

// AdoptedOf returns the stored form of some IDs.
func AdoptedOf(ids []meta.ID) (keys Adopted) {
	if len(ids) > mostAdopted {
		return Adopted{everyMember}
	}
	for _, id := range ids {
		keys = append(keys, set.KeyOf(id, ""))
	}
	slices.Sort(keys)
	return keys
}

// Has reports whether an object is among them.
func (a Adopted) Has(id meta.ID) bool {
	if len(a) == 0 {
		return false
	}
	_, isNamed := slices.BinarySearch(a, set.KeyOf(id, ""))
	return isNamed || a[0] == everyMember
}

// Adopted returns those of the current revision, and of the later ones that may have left changes.
func (h History) Adopted() (keys Adopted) {
	current, _ := h.Current()
	for _, r := range h {
		if r.Number >= current.Number && r.Outcome != Undone {
			keys = append(keys, r.Adopted...)
		}
	}
	slices.Sort(keys) // That puts everyMember first.
	return keys
}
