package set

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
)

const (
	listVersion = 1

	// plainUpTo is the size up to which a list is stored as text that a person can read.
	plainUpTo = 16 << 10
	// packedUpTo leaves a margin below the 1 MiB that a ConfigMap holds.
	packedUpTo = 1000 << 10
	// inflatedUpTo is far above any list that fits when it is compressed.
	inflatedUpTo = 256 << 20

	// A shortened name is the start of the name, shortMark and a digest. No object can have shortMark in its name.
	shortStart = 12
	shortMark  = "%"
)

// Standing is what a list says of one object.
type Standing int

const (
	// Unlisted is the standing of an object that the list does not name.
	Unlisted Standing = iota
	// Expected is a member that is missing if it does not exist.
	Expected
	// Optional is a member that need not exist, such as a Job with a time to live.
	Optional
)

// IsMember is true for the standings of members.
func (s Standing) IsMember() bool { return s == Expected || s == Optional }

// List names the members of a set. One that was too large to store has its long
// names shortened, so look an object up with [List.Of].
type List map[meta.ID]Standing

// Of returns the standing of an object.
func (l List) Of(id meta.ID) Standing {
	if standing, ok := l[id]; ok {
		return standing
	}
	return l[shortened(id)]
}

// Union returns the entries of both lists. Where both name an object, newer decides.
func (l List) Union(newer List) List {
	union := make(List, max(len(l), len(newer)))
	maps.Copy(union, l)
	for id, standing := range newer {
		union.Remove(id)
		union[id] = standing
	}
	return union
}

// Remove takes an object off the list.
func (l List) Remove(id meta.ID) {
	if _, ok := l[id]; !ok {
		id = shortened(id)
	}
	delete(l, id)
}

// Matches reports whether the list says just what wanted does.
func (l List) Matches(wanted List) bool {
	for id, standing := range wanted {
		if l.Of(id) != standing {
			return false
		}
	}
	return len(l) == len(wanted)
}

// Where returns the sorted IDs of the entries whose standing matches.
func (l List) Where(match func(Standing) bool) []meta.ID {
	var ids []meta.ID
	for id, standing := range l {
		if match(standing) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, meta.ID.Compare)
	return ids
}

// IsShortened reports whether an ID from a list holds only the start of its object's name.
func IsShortened(id meta.ID) bool { return strings.Contains(id.Name, shortMark) }

func shortened(id meta.ID) meta.ID {
	if len(id.Name) > 2*shortStart && !IsShortened(id) {
		id.Name = strings.ToValidUTF8(id.Name[:shortStart], "") + shortMark + record.Digest([]byte(id.Name))
	}
	return id
}

// storedList is version 1 of the format.
type storedList struct {
	V      int           `json:"v"`
	Groups []storedGroup `json:"groups"`
}

// storedGroup holds the names of one kind in one namespace. A stored one may also have
// "outsiders", which names objects that are no members, as any that it leaves out are not.
type storedGroup struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace,omitempty"`
	Expected  []string `json:"names,omitempty"`
	Optional  []string `json:"optional,omitempty"`
}

func (g *storedGroup) names() map[Standing]*[]string {
	return map[Standing]*[]string{Expected: &g.Expected, Optional: &g.Optional}
}

// encode returns a list as text, or else compressed. Both are nil if it does not fit in a parent.
func (l List) encode() (plain, packed []byte) {
	if plain = l.marshal(); len(plain) <= plainUpTo {
		return plain, nil
	}
	if packed = stored.Compress(plain, gzip.DefaultCompression); len(packed) <= packedUpTo {
		return nil, packed
	}
	short := make(List, len(l))
	for id, standing := range l {
		short[shortened(id)] = standing
	}
	if packed = stored.Compress(short.marshal(), gzip.DefaultCompression); len(packed) <= packedUpTo {
		return nil, packed
	}
	return nil, nil
}

func (l List) marshal() []byte {
	out := storedList{V: listVersion, Groups: []storedGroup{}}
	var collection meta.ID
	var names map[Standing]*[]string
	for _, id := range l.Where(Standing.IsMember) {
		if next := (meta.ID{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace}); names == nil || next != collection {
			out.Groups = append(out.Groups, storedGroup{Kind: id.GroupKind().String(), Namespace: id.Namespace})
			collection, names = next, out.Groups[len(out.Groups)-1].names()
		}
		*names[l[id]] = append(*names[l[id]], id.Name)
	}
	data, _ := json.Marshal(out) // it holds only strings
	return data
}

// unmarshalList reads a list as text. Its errors never quote the text.
func unmarshalList(data []byte) (List, error) {
	var in storedList
	switch err := json.Unmarshal(data, &in); {
	case in.V > listVersion:
		return nil, fmt.Errorf("was %w (format %d; this one reads %d)", record.ErrNewer, in.V, listVersion)
	case err != nil || in.V != listVersion || in.Groups == nil:
		return nil, errNotAList
	}
	list := List{}
	for _, group := range in.Groups {
		kind := schema.ParseGroupKind(group.Kind)
		for standing, names := range group.names() {
			for _, name := range *names {
				id := meta.ID{Group: kind.Group, Kind: kind.Kind, Namespace: group.Namespace, Name: name}
				if _, twice := list[id]; twice || id.Kind == "" || name == "" {
					return nil, errNotAList
				}
				list[id] = standing
			}
		}
	}
	return list, nil
}

// MarshalJSON gives a list in its stored form.
func (l List) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("null"), nil
	}
	return l.marshal(), nil
}

// UnmarshalJSON reads what MarshalJSON gives.
func (l *List) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*l, err = unmarshalList(data)
	}
	return err
}

var errNotAList = errors.New("is damaged")
