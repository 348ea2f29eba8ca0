package resources

import (
	"github.com/juju/clock"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/write"
)

// ApplyOption is an option of Apply: [Namespace], [WithClock], [FieldManager], a
// [ConflictPolicy], [DryRun], [Live], [Recreate], a [Propagation], [AllowDataLoss], [Label], [Owner],
// [TakeOver], an [Adoption] or [RespectOwners]. Options are comparable, so a mock can match them.
type ApplyOption interface{ toApply(*ApplyOptions) }

// GetOption is an option of Get: [Namespace], [WithClock] or [Live].
type GetOption interface{ toGet(*GetOptions) }

// DeleteOption is an option of Delete: [Namespace], [WithClock], [FieldManager],
// a [ConflictPolicy], [DryRun], [Live] or a [Propagation].
type DeleteOption interface{ toDelete(*DeleteOptions) }

// CommonOptions holds the options that every call takes.
type CommonOptions struct {
	Namespace string      // see [Namespace]
	Clock     clock.Clock // see [WithClock]
}

// WriteOptions holds the options that Apply and Delete share.
type WriteOptions struct {
	CommonOptions
	FieldManager string // see [FieldManager]
	Conflicts    ConflictPolicy
	DryRun       bool
	Live         *Live
}

// ApplyOptions is what a list of [ApplyOption] resolves into. Its zero value is the default.
type ApplyOptions struct {
	WriteOptions
	Recreate      bool
	Propagation   Propagation
	AllowDataLoss bool
	Labels        map[string]string
	Owners        []Owner
	TakeOver      []string
	Adopt         Adoption
	RespectOwners bool
}

// GetOptions is what a list of [GetOption] resolves into.
type GetOptions struct {
	CommonOptions
	Live *Live
}

// DeleteOptions is what a list of [DeleteOption] resolves into. Its zero value is the default.
type DeleteOptions struct {
	WriteOptions
	Propagation Propagation
}

// ResolveApply gathers options, for another implementation of [Resource].
// Labels, owners and take-overs add up; otherwise a later option wins.
func ResolveApply(opts ...ApplyOption) ApplyOptions { return resolve(opts, ApplyOption.toApply) }

// ResolveGet gathers options, for another implementation of [Resource].
func ResolveGet(opts ...GetOption) GetOptions { return resolve(opts, GetOption.toGet) }

// ResolveDelete gathers options, for another implementation of [Resource].
func ResolveDelete(opts ...DeleteOption) DeleteOptions { return resolve(opts, DeleteOption.toDelete) }

func resolve[Option, Resolved any](opts []Option, set func(Option, *Resolved)) Resolved {
	var resolved Resolved
	for _, opt := range opts {
		if any(opt) != nil {
			set(opt, &resolved)
		}
	}
	return resolved
}

// Namespace is the namespace of an object that names none. Without it that is "default".
// Apply and Get fill it into the value, which then stays in that namespace.
//
// Every call but [NewClient] and [NewCachedClient] takes it.
type Namespace string

func (n Namespace) toApply(o *ApplyOptions)   { o.Namespace = string(n) }
func (n Namespace) toGet(o *GetOptions)       { o.Namespace = string(n) }
func (n Namespace) toDelete(o *DeleteOptions) { o.Namespace = string(n) }

// ClockOption is the option that [WithClock] returns.
type ClockOption struct{ clock clock.Clock }

// WithClock sets the clock that retries, waits and timeouts use, in place of the wall clock.
//
// Every call but [NewClient] takes it.
func WithClock(c clock.Clock) ClockOption { return ClockOption{c} }

func (c ClockOption) toApply(o *ApplyOptions)   { o.Clock = c.clock }
func (c ClockOption) toGet(o *GetOptions)       { o.Clock = c.clock }
func (c ClockOption) toDelete(o *DeleteOptions) { o.Clock = c.clock }

// FieldManager names the writer, in managedFields and in the record. Without it
// that is "davit". Two managers of one object leave each other's fields alone,
// so a new name does not remove what the old one declared.
//
// [Resource.Apply], [Resource.Delete], [Edit] and [Scale] take it.
type FieldManager string

const defaultManager = goal.DefaultManager

func (m FieldManager) toApply(o *ApplyOptions)   { o.FieldManager = string(m) }
func (m FieldManager) toDelete(o *DeleteOptions) { o.FieldManager = string(m) }

// ConflictPolicy says what Apply and Delete do when someone else writes the
// object between the read and the write. Its values are options.
//
// [Resource.Apply] and [Resource.Delete] take it. [Edit] refuses it unless it is FailOnConflict.
type ConflictPolicy string

const (
	// MergeConflicts is the default. It reads again and retries. It is [ErrConflict]
	// only if the other writer gave a different value to a field that this Apply changes.
	MergeConflicts ConflictPolicy = "merge"
	// FailOnConflict is [ErrConflict] unless only status or server metadata moved.
	FailOnConflict ConflictPolicy = "fail"
	// ForceConflicts lets davit's values win. Even so, Delete never removes a
	// newer object of the same name.
	ForceConflicts ConflictPolicy = "force"
)

func (p ConflictPolicy) toApply(o *ApplyOptions)   { o.Conflicts = p }
func (p ConflictPolicy) toDelete(o *DeleteOptions) { o.Conflicts = p }

// DryRun makes Apply and Delete ask the server and change nothing. It is safe on the fake clientset too.
//
// [Resource.Apply], [Resource.Delete], [Edit] and [Scale] take it.
type DryRun bool

func (d DryRun) toApply(o *ApplyOptions)   { o.DryRun = bool(d) }
func (d DryRun) toDelete(o *DeleteOptions) { o.DryRun = bool(d) }

// Live gives Apply, Get or Delete an object that has just been read, in place of its
// own first read. It is ignored when it is of another object or version.
//
// [Resource.Apply], [Resource.Get] and [Resource.Delete] take it. [Edit] refuses it.
type Live struct {
	ID     ID
	Object *unstructured.Unstructured // nil when the object is absent; never changed
}

func (l Live) toApply(o *ApplyOptions)   { o.Live = &l }
func (l Live) toGet(o *GetOptions)       { o.Live = &l }
func (l Live) toDelete(o *DeleteOptions) { o.Live = &l }

// tells reports whether l, which may be nil, says what is at ref.
func (l *Live) tells(ref meta.Ref) bool {
	return l != nil && l.ID == idOf(ref) && (l.Object == nil || l.Object.GroupVersionKind() == ref.GroupVersionKind)
}

// forWrite returns the options as the write engine takes them, for the object at ref.
func (o WriteOptions) forWrite(ref meta.Ref) write.Options {
	opts := write.Options{Manager: o.FieldManager, Conflicts: write.Policy(o.Conflicts), DryRun: o.DryRun, WasRead: o.Live.tells(ref)}
	if opts.WasRead && o.Live.Object != nil {
		opts.Live = o.Live.Object.Object
	}
	return opts
}

// Recreate lets Apply delete and create an object that cannot be changed in
// place, once the server has found the new one valid. An object that holds
// data also needs [AllowDataLoss].
//
// [Resource.Apply] and [Edit] take it.
type Recreate bool

func (r Recreate) toApply(o *ApplyOptions) { o.Recreate = bool(r) }

// AllowDataLoss lets [Recreate] delete an object that holds data: a Namespace,
// a CRD, a PersistentVolume, a claim or the owner of a claim.
//
// [Resource.Apply] and [Edit] take it.
type AllowDataLoss bool

func (a AllowDataLoss) toApply(o *ApplyOptions) { o.AllowDataLoss = bool(a) }

// Label makes Apply declare one more label on the object itself, not on its pods.
// It wins over the value's own label of that key.
//
// [Resource.Apply] and [Edit] take it.
type Label struct{ Key, Value string }

func (l Label) toApply(o *ApplyOptions) {
	if o.Labels == nil {
		o.Labels = map[string]string{}
	}
	o.Labels[l.Key] = l.Value
}

// Owner makes Apply declare an owner reference, so that the garbage collector
// deletes the object with its owner. An owner in a namespace can own nothing
// outside it; there Apply leaves the reference out and warns.
//
// [Resource.Apply] and [Edit] take it.
type Owner struct {
	APIVersion, Kind string
	Namespace, Name  string // Namespace is empty only for a cluster-scoped owner
	UID              types.UID
	// Controller marks the owner as the object's one controller, by which controller-runtime's Owns finds it.
	Controller bool
	// BlockOwnerDeletion makes a foreground deletion of the owner wait for the object.
	BlockOwnerDeletion bool
}

func (owner Owner) toApply(o *ApplyOptions) { o.Owners = append(o.Owners, owner) }

// Propagation says what Delete, or the delete of a [Recreate], does to an object's dependents. Its values are options.
//
// [Resource.Apply], [Resource.Delete] and [Edit] take it.
type Propagation string

const (
	// Background is the default. It removes the object at once and its dependents later.
	Background Propagation = "background"
	// Foreground keeps the object, terminating, until its dependents are gone.
	Foreground Propagation = "foreground"
	// Orphan leaves the dependents running, without an owner.
	Orphan Propagation = "orphan"
)

func (p Propagation) toApply(o *ApplyOptions)   { o.Propagation = p }
func (p Propagation) toDelete(o *DeleteOptions) { o.Propagation = p }
