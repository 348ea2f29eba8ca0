package schema

import "github.com/davit-k8s/davit/internal/tree"

// FieldRules corrects the merge of one field.
type FieldRules struct {
	Key  *Key // makes a list merge entry by entry; without it a list is one value
	Keep Keep // when the field stays although it left the intent

	// Whole means that an untyped object, once dropped, goes with all that is in it.
	Whole bool
	// Defaulted means that the server fills in a zero value, so declaring one declares nothing.
	Defaulted bool
	// Default is the constant that the server fills in, where defaults.go lists it.
	Default any
	// Appended means that the server may add entries to the end of a list that is one value.
	Appended bool
	// GrowsOnly means that a quantity cannot be lowered once another writer has raised it.
	GrowsOnly bool
	// Ignored means that the server writes it, so it is never declared.
	Ignored bool
	// CreateOnly means that the server silently ignores a change.
	CreateOnly bool
	// Placeholder means that a blank value only marks where another writer puts the real one.
	Placeholder bool
	// Reset returns what a dropped field must be set to, because the server
	// would keep the old value. It sees the parent, and nil means remove.
	Reset func(parent tree.Object) any
	// Fixed reports whether the field, dropped from live, can only go with the object itself.
	Fixed func(live, intent tree.Object) bool
}

// Key says which entries of two lists are the same one. Entries with equal
// keys are told apart by their order.
type Key struct {
	Fields    []string    // none for a list of strings
	Defaults  tree.Object // what the server puts in a key field that is left out
	Alternate string      // a field that is unique too, and finds an entry whose key was edited
	Allocated string      // a field that the server allocates, and that an entry gives up to one that declares its value
	// BlankAlternate means that an empty Alternate is unique as well.
	BlankAlternate bool
	Unordered      bool // the order means nothing
	LastWins       bool // a later entry with the same key overrides an earlier one
}

// Keep is an exception to "a dropped field is removed".
type Keep uint8

// The exceptions.
const (
	KeepNever    Keep = iota
	KeepAlways        // allocated by the server, or fixed for life
	KeepInjected      // when another writer has set it
	KeepCount         // when it is a whole number, since the default would scale a workload
)

// StructRules corrects the merge of fields that depend on each other.
type StructRules struct {
	Exclusive [][]string  // at most one field of each group may be set
	Modes     []Mode      // fields that select which others may be set
	Mirrors   [][2]string // the server fills in each of a pair from the other
	Derived   []Derived   // defaults that are computed from other fields
	Overruled []Overruled // fields that the server or a controller writes over
	Resolved  []Resolved  // fields that a controller looks up from other fields

	// LabelsFrom is the path of the labels that the server gives to an object that has none.
	LabelsFrom []string
	// Independent marks an optional struct whose members stand alone, as a map's do.
	Independent bool
	oneOf       bool // all its fields are one exclusive group
}

// Mode is a field whose value decides whether Member may be set.
type Mode struct {
	Field, Member string
	Allows        string // the value that allows Member
	Default       string // the value when Field is left out
	Tolerated     bool   // the server accepts and ignores Member in other modes
}

// Derived is a default that goes stale when the fields behind it change.
type Derived struct {
	Field   string
	Default func(parent tree.Object) any
}

// Resolved names fields that describe what the fields in From refer to, and go stale when one of those changes.
type Resolved struct{ Fields, From []string }

// Overruled is a field that is neither set nor removed while When holds of the declared struct.
type Overruled struct {
	Field string
	When  func(intent tree.Object) bool
}

func (r *StructRules) add(more StructRules, fields []string) {
	if more.oneOf {
		r.Exclusive = append(r.Exclusive, fields)
	}
	r.Exclusive = append(r.Exclusive, more.Exclusive...)
	r.Modes = append(r.Modes, more.Modes...)
	r.Mirrors = append(r.Mirrors, more.Mirrors...)
	r.Derived = append(r.Derived, more.Derived...)
	r.Overruled = append(r.Overruled, more.Overruled...)
	r.Independent = r.Independent || more.Independent
}

// kindRule changes the field at a path, for one kind alone.
type kindRule struct {
	kind string // Kind.group, or untyped
	path string // with * for the members of a list or map, and empty for the object itself
	edit func(*Field)
}

// untyped stands for every kind outside k8s.io/api.
const untyped = "*"
