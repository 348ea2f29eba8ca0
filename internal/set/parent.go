package set

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	plainListKey  = "members.json"
	packedListKey = "members.json.gz"

	historyAnnotation   = stored.Domain + "/history"
	revisionAnnotation  = stored.Domain + "/latest-revision"
	succeededAnnotation = stored.Domain + "/succeeded"
	installedAnnotation = stored.Domain + "/installed"

	// ParentSelector matches the parents of all sets, also those of other tools.
	ParentSelector = idLabel
)

// State is all that a parent holds. A set that does not exist has an empty scope and an empty list.
type State struct {
	Scope Scope
	// List is nil when the parent has none. The marks on the objects then decide.
	List List
	// Owners are the owner references that davit has given the parent.
	Owners []tree.Object
	Notes
}

// NeedsParent is false for a state with nothing to remember.
func (state State) NeedsParent() bool { return len(state.Scope.KindNames) > 0 || !state.IsEmpty() }

// IsStoredIn reports whether storing the state would change nothing, given the parent, which may be nil, and what that holds.
func (state State) IsStoredIn(parent tree.Object, held State) bool {
	if parent == nil || !state.NeedsParent() {
		return parent == nil && !state.NeedsParent()
	}
	isSameList := (held.List == nil) == (state.List == nil) && held.List.Matches(state.List)
	return isSameList && held.Scope.Equal(state.Scope) && held.Equal(state.Notes) && AreSameOwners(held.Owners, state.Owners)
}

// AreSameOwners reports whether two lists of owner references name the same objects.
func AreSameOwners(a, b []tree.Object) bool {
	return slices.EqualFunc(a, b, func(a, b tree.Object) bool { return a["uid"] == b["uid"] })
}

// ParentRef addresses the set's parent.
func (s Set) ParentRef() meta.Ref {
	return meta.MustBuiltin("", "ConfigMap").Ref(s.Namespace, s.Parent)
}

// LeaseID identifies the set's Lease.
func (s Set) LeaseID() meta.ID {
	return meta.ID{Group: "coordination.k8s.io", Kind: "Lease", Namespace: s.Namespace, Name: s.Parent}
}

// NamespaceID identifies the Namespace that holds the parent.
func (s Set) NamespaceID() meta.ID { return meta.ID{Kind: meta.NamespaceKind, Name: s.Namespace} }

// Notes is what a set remembers beside its members.
type Notes struct {
	// History is the number of revisions that the set keeps.
	History int
	// LatestRevision is the number of the newest revision, which shows when someone has deleted that. It is 0 if unknown.
	LatestRevision int
	Succeeded      Succeeded
	Installed      Installed
	Runs           Runs
	Hooks          Hooks
}

// Parcels returns all that the notes refer to.
func (n Notes) Parcels() []parcel.Address {
	if n.Hooks.Parcel == nil {
		return n.Runs.Parcels()
	}
	return append(n.Runs.Parcels(), *n.Hooks.Parcel)
}

// Installed says whether a run has succeeded since the set was made or deleted. It is empty in a parent that does not say.
type Installed string

// The values, as they are stored.
const (
	IsInstalled    Installed = "true"
	IsNotInstalled Installed = "false"
)

// IsEmpty reports whether there is nothing to remember.
func (n Notes) IsEmpty() bool {
	return n.History == 0 && len(n.Succeeded) == 0 && n.Runs.IsEmpty() && n.Hooks.Digest == ""
}

// Equal reports whether two notes are the same.
func (n Notes) Equal(other Notes) bool {
	hasSameHistory := n.History == other.History && n.LatestRevision == other.LatestRevision
	hasSameData := n.Runs.Equal(other.Runs) && n.Hooks.encode() == other.Hooks.encode()
	return hasSameHistory && slices.Equal(n.Succeeded, other.Succeeded) && n.Installed == other.Installed && hasSameData
}

// Declaration returns what to apply to store a state's scope, list and owners.
// listed is false if the state has a list that is too large, which is then left out.
func (s Set) Declaration(state State) (parent tree.Object, listed bool) {
	parent = tree.WithOwners(s.Encode(state.Scope), state.Owners)
	if state.List == nil {
		return parent, true
	}
	switch plain, packed := state.List.encode(); {
	case plain != nil:
		return tree.With(parent, string(plain), "data", plainListKey), true
	case packed != nil:
		return tree.With(parent, base64.StdEncoding.EncodeToString(packed), "binaryData", packedListKey), true
	}
	return parent, false
}

// AddTo returns a parent with these notes in place of its own.
func (n Notes) AddTo(parent tree.Object) tree.Object {
	for key, value := range map[string]string{
		historyAnnotation: unlessZero(n.History), revisionAnnotation: unlessZero(n.LatestRevision), succeededAnnotation: n.Succeeded.encode(),
		installedAnnotation: string(n.Installed),
	} {
		if value == "" {
			parent = tree.Without(parent, "metadata", "annotations", key)
		} else if tree.Annotation(parent, key) != value {
			parent = tree.With(parent, value, "metadata", "annotations", key)
		}
	}
	for key, text := range map[string]string{runsKey: n.Runs.encode(), hooksKey: n.Hooks.encode()} {
		if text == "" {
			parent = tree.Without(parent, "data", key)
		} else {
			parent = tree.With(parent, text, "data", key)
		}
	}
	if len(tree.Map(parent, "data")) == 0 {
		return tree.Without(parent, "data")
	}
	return parent
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// LatestRevision returns [Notes.LatestRevision] from a parent, which may be nil or damaged.
func LatestRevision(parent tree.Object) int {
	number, err := strconv.ParseUint(tree.Annotation(parent, revisionAnnotation), 10, 30)
	if err != nil {
		return 0
	}
	return int(number)
}

// Read returns the state in a parent, which is nil for a set that does not exist. It leaves out the owners.
func (s Set) Read(parent tree.Object) (state State, err error) {
	if state.Scope, err = s.Decode(parent); err != nil {
		return State{}, err
	}
	if parent == nil {
		return State{Scope: state.Scope, List: List{}}, nil
	}
	if state.List, err = readList(parent); err != nil {
		return State{}, err
	}
	if text := tree.Annotation(parent, historyAnnotation); text != "" {
		if state.History, err = strconv.Atoi(text); err != nil || state.History < 0 {
			return State{}, fmt.Errorf("is damaged: annotation %s is not a number of revisions", historyAnnotation)
		}
	}
	state.LatestRevision = LatestRevision(parent)
	if state.Succeeded, err = decodeSucceeded(tree.Annotation(parent, succeededAnnotation)); err != nil {
		return State{}, fmt.Errorf("annotation %s %w", succeededAnnotation, err)
	}
	if installed := Installed(tree.Annotation(parent, installedAnnotation)); installed == IsInstalled || installed == IsNotInstalled {
		state.Installed = installed
	}
	if state.Runs, err = s.decodeRuns(tree.String(parent, "data", runsKey)); err != nil {
		return State{}, fmt.Errorf("its key %s %w", runsKey, err)
	}
	if state.Hooks, err = s.decodeHooks(tree.String(parent, "data", hooksKey)); err != nil {
		return State{}, fmt.Errorf("its key %s %w", hooksKey, err)
	}
	return state, nil
}

func readList(parent tree.Object) (list List, err error) {
	key := plainListKey
	if plain, ok := tree.At(parent, "data", plainListKey).(string); ok {
		list, err = unmarshalList([]byte(plain))
	} else if encoded, ok := tree.At(parent, "binaryData", packedListKey).(string); ok {
		key = packedListKey
		list, err = unpackList(encoded)
	}
	switch {
	case errors.Is(err, record.ErrNewer):
		return nil, fmt.Errorf("its member list %w", err)
	case err != nil:
		return nil, fmt.Errorf("its member list %w; to let the marks on the objects decide, remove the key %s", err, key)
	}
	return list, nil
}

func unpackList(encoded string) (List, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		data, err = stored.Inflate(data, inflatedUpTo)
	}
	if err != nil {
		return nil, errNotAList
	}
	return unmarshalList(data)
}

// IsWithin reports whether a scope covers an object.
func (s Set) IsWithin(scope Scope, id meta.ID) bool {
	isNamespaceCovered := id.Namespace == "" || id.Namespace == s.Namespace || scope.OtherNamespaces.Has(id.Namespace)
	return isNamespaceCovered && scope.KindNames.Has(id.GroupKind().String())
}

// OfParent returns the set that a ConfigMap is the parent of, if it is one of davit's.
func OfParent(parent tree.Object) (Set, bool) {
	name, isNamed := strings.CutPrefix(tree.Name(parent), prefix)
	s, err := New(name, tree.Namespace(parent))
	return s, isNamed && err == nil && tree.Label(parent, idLabel) == s.ID
}
