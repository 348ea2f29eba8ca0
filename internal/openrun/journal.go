// Package openrun is the stored form of a run's journal. It is pure.
//
// A journal holds what it takes for another process to go on with a run or to undo it: the run's options, its
// declarations, and what each object that it will change was before. It is written before the first of those changes,
// and does not say which have been made. The objects themselves show that.
package openrun

import (
	"time"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
)

// Journal is one journal of a run.
type Journal struct {
	Head
	// Declarations are in the order queued. A journal that only adds to an earlier one may have none.
	Declarations []Declaration
	Changes      []Change
}

// Head is all of a journal but its objects.
type Head struct {
	Settings Settings `json:"settings"`
	// Seal is that of [Declared].
	Seal string `json:"seal,omitempty"`
	// Parent is the set's parent as the run has found it, or nil.
	Parent Tree `json:"parent,omitempty"`
}

// Settings holds the options that a run goes on with. Package applier describes them.
type Settings struct {
	Identity
	HelmHooks       bool          `json:"helmHooks,omitempty"`
	InOrder         bool          `json:"inOrder,omitempty"`
	AllowEmpty      bool          `json:"allowEmpty,omitempty"`
	CreateNamespace bool          `json:"createNamespace,omitempty"`
	Recreate        bool          `json:"recreate,omitempty"`
	AllowDataLoss   bool          `json:"allowDataLoss,omitempty"`
	TakeOver        []string      `json:"takeOver,omitempty"`
	TakeFrom        []string      `json:"takeFrom,omitempty"`
	Teardown        bool          `json:"teardown,omitempty"`
	Adopt           string        `json:"adopt,omitempty"`
	Conflicts       string        `json:"conflicts,omitempty"`
	Propagation     string        `json:"propagation,omitempty"`
	History         *int          `json:"history,omitempty"`
	Author          string        `json:"author,omitempty"`
	Message         string        `json:"message,omitempty"`
	Timeout         time.Duration `json:"timeout,omitempty"`
	Waits           Waits         `json:"waits,omitzero"`
	// HasPlan is true if the run is held to a saved plan, which the journal does not hold.
	HasPlan bool `json:"hasPlan,omitempty"`
}

// Identity holds the options that make a run another run.
type Identity struct {
	Declaring  revision.Options `json:"declaring"`
	SkipsHooks bool             `json:"skipsHooks,omitempty"`
	DeleteSet  bool             `json:"deleteSet,omitempty"`
	NoPrune    bool             `json:"noPrune,omitempty"`
	Heir       *string          `json:"heir,omitempty"`
	RollbackTo int              `json:"rollbackTo,omitempty"`
}

// Waits holds the options of a run's waits.
type Waits struct {
	Steady            *time.Duration `json:"steady,omitempty"`
	Graces            []Grace        `json:"graces,omitempty"`
	Logs              *int           `json:"logs,omitempty"`
	BasicRules        bool           `json:"basicRules,omitempty"`
	SkipNotReadyNodes bool           `json:"skipNotReadyNodes,omitempty"`
	Health            []Health       `json:"health,omitempty"`
	// HasRules is true if the program has given rules in Go, which no journal can hold.
	HasRules bool `json:"hasRules,omitempty"`
}

// Grace is how long a cause of one class may last.
type Grace struct {
	Class    string        `json:"class"`
	Duration time.Duration `json:"duration"`
}

// Health says when an object is active, and when it has failed.
type Health struct {
	ID     revision.ObjectID `json:"object"`
	Ready  string            `json:"ready,omitempty"`
	Failed string            `json:"failed,omitempty"`
}

// Place is which object a line of a journal is about.
type Place struct {
	ID revision.ObjectID `json:"id"`
	// IsElsewhere is true for a Secret whose values are stored in its own namespace, for as long as those have not been read.
	IsElsewhere bool `json:"elsewhere,omitempty"`
}

// Declaration is one entry of the queue.
type Declaration struct {
	Place
	IsDelete bool `json:"delete,omitempty"`
	// IsSynced is true for a delete that Sync has queued.
	IsSynced bool            `json:"synced,omitempty"`
	Origin   revision.Origin `json:"origin,omitempty"`
	// Intent is nil for an observation, and for a resource that shows nothing.
	Intent Tree `json:"object,omitempty"`
}

// Change is all that a run may do to one object.
type Change struct {
	Place
	// Version is that of the object's kind in which Before was read.
	Version string `json:"version,omitempty"`
	// Rank orders the changes. One with a higher rank is not made before one with a lower.
	Rank   int             `json:"rank"`
	Origin revision.Origin `json:"origin,omitempty"`

	// Before is nil unless the object Existed. IsUnread is true if that could not be found out.
	Before   Tree `json:"before,omitempty"`
	Existed  bool `json:"existed,omitempty"`
	IsUnread bool `json:"unread,omitempty"`
	// IsOfNewKind is true if its kind was not served yet.
	IsOfNewKind bool `json:"newKind,omitempty"`

	// Apply is nil unless the run applies it, and Disown unless it frees it of the set.
	Apply  *Apply  `json:"apply,omitempty"`
	Disown *Disown `json:"disown,omitempty"`
	// Deletes is true if the run deletes it, and Recreates if its apply may. Orphans is true if its dependants then stay.
	Deletes   bool `json:"deletes,omitempty"`
	Recreates bool `json:"recreates,omitempty"`
	Orphans   bool `json:"orphans,omitempty"`
	// Lost is the data that its delete takes along.
	Lost string `json:"lost,omitempty"`
	// HeldNothing is true for a Namespace or a CRD that took along only what the run deleted anyway.
	HeldNothing bool `json:"heldNothing,omitempty"`
	// Outlives is true if it is to stay when its owner goes.
	Outlives bool `json:"outlives,omitempty"`
	// IsForwardOnly is true if no undo takes the change back.
	IsForwardOnly bool `json:"forwardOnly,omitempty"`
	// Restart is nil unless the run may restart its pods for their settings.
	Restart *Restart `json:"restart,omitempty"`
}

// Restart is what the undo of a restart needs.
type Restart struct {
	Mark     string              `json:"mark"`
	Settings []revision.ObjectID `json:"settings,omitempty"`
	// Starts holds how often the containers of each pod had started, by its UID. It is nil if the pods could not be listed.
	Starts map[string]int64 `json:"starts,omitzero"`
}

// Apply is what it takes to work out again what an apply makes of [Change.Before].
type Apply struct {
	// Declaration counts from 1. Where it is 0, Intent and Base stand in for it.
	Declaration int  `json:"declaration,omitempty"`
	Intent      Tree `json:"object,omitempty"`
	Base        Tree `json:"base,omitempty"`
	// Target is what a wrapper has said that it would send, or nil.
	Target Tree `json:"target,omitempty"`

	Membership string   `json:"membership,omitempty"`
	TakeOver   []string `json:"takeOver,omitempty"`
	// LeavesContent is true if it changes only the marks of an object that exists.
	LeavesContent bool `json:"leavesContent,omitempty"`
	// Adopts is true if the object existed, and becomes a member.
	Adopts     bool   `json:"adopts,omitempty"`
	OnceDigest string `json:"once,omitempty"`
	// TakesMember is true if another of davit's sets listed the object.
	TakesMember bool `json:"takesMember,omitempty"`
}

// Disown names the field managers between which an object's fields pass.
type Disown struct {
	Manager string `json:"manager"`
	Heir    string `json:"heir,omitempty"`
	// IsKept is true for a member that is not deleted, and Owners are those that it no longer has.
	IsKept       bool             `json:"kept,omitempty"`
	StaysAMember bool             `json:"staysAMember,omitempty"`
	Owners       []revision.Owner `json:"owners,omitempty"`
}

// Tree is a [tree.Object] that keeps its whole numbers whole when it is decoded.
type Tree map[string]any

// UnmarshalJSON is [tree.Decode].
func (t *Tree) UnmarshalJSON(data []byte) (err error) {
	*t, err = tree.Decode(data)
	return err
}

// Object identifies the object.
func (p Place) Object() meta.ID { return meta.ID(p.ID) }

// MayDelete reports whether the object that was there may be gone because of the run.
func (c Change) MayDelete() bool { return c.Deletes || c.Recreates }

// IntentOf returns what an apply of the journal declares, or nil.
func (j *Journal) IntentOf(a *Apply) tree.Object {
	if a.Declaration > 0 {
		return j.Declarations[a.Declaration-1].Intent
	}
	return a.Intent
}
