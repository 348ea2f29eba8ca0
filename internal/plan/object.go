package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Verb is what a run does to an object.
type Verb string

const (
	// Apply is a queued apply.
	Apply Verb = "apply"
	// Delete is a queued delete.
	Delete Verb = "delete"
	// Prune is the delete of a member that has left its set.
	Prune Verb = "prune"
	// Keep is an object that the run leaves in place, such as one that has left its set and is not deleted.
	Keep Verb = "keep"
	// Skip is one of Helm's hooks whose event does not come.
	Skip Verb = "skip"
	// RunHook is an apply that [Ordering] lists as one of Helm's hooks.
	RunHook Verb = "hook"
	// Disown frees a member of its set or of its owners, and leaves it running.
	Disown Verb = "disown"
	// Restart replaces the pods of a workload for their settings, where no apply of it does.
	Restart Verb = "restart"
)

// NotQueued is the Entry of an object that a rule has added.
const NotQueued = -1

// Object is what the rules have decided for one entry of the queue, or for an object that they have added.
// Operations refer to it by its index.
type Object struct {
	// ID has the namespace that the object is given.
	ID   meta.ID
	Verb Verb
	// Reason says why, where the verb does not.
	Reason   string
	Warnings []string

	// Entry is the index of its declaration, or [NotQueued].
	Entry int
	// IsRepeat is true for the second run of a hook, which needs a value of its own.
	IsRepeat bool
	Content

	// Kind is zero when the server does not have it, or the resource shows nothing.
	Kind meta.Kind
	// Live is what the run expects to find. It is nil when the object is absent or was not read.
	Live tree.Object
	// BeforeOpenRun is the object as the run that this one continues has found it, which is empty for an absent one. It is nil unless that was to change it.
	BeforeOpenRun tree.Object
	// HasNewTemplate is true for a workload whose pod template an earlier call of the run has replaced.
	HasNewTemplate bool
	// WasRead is true if Live stands in for the resource's own read.
	WasRead bool
	// IsHidden is true if the user of a dry run may not read it, so that nothing can be said of its write.
	IsHidden bool
	// KeepsToLive is true if a decision rests on Live, so that the write does not read again after a wait.
	KeepsToLive bool

	Order
	// Turn is the step in which it is applied, and Awaits says what it waits for.
	Turn   int
	Awaits string

	// Standing is how the set lists it after the run.
	Standing set.Standing
	// IsOptional is true if its set does not miss it, whatever the run stores.
	IsOptional bool
	// OutlivesRun is true if it must stay when the run deletes or recreates its owner.
	OutlivesRun bool
	// Lost is the data that its delete takes along.
	Lost string
	// IsReplaced is true for a delete that an apply of the same object follows.
	IsReplaced bool

	Deleting
	Checking
	Applying
	Once
	Custom
	// Restarting is nil unless the run may restart the object's pods for their settings.
	Restarting *Restarting
	// IsForwardOnly is true if no undo takes its write back.
	IsForwardOnly bool
	// Disowning is nil unless the verb is Disown.
	Disowning *goal.Disowning
	// GivesBack holds what open runs were to do to an object that one of them has adopted, newest first. It is undone before the object is disowned.
	GivesBack []goal.Intended
	// MakesNamespace is true if the run creates this Namespace, where the journal and the revision may have a share to store.
	MakesNamespace bool
}

// Deleting is what a delete has to wait for, or to look at again.
type Deleting struct {
	// IsInUse is true if it has to wait for a pod to go, and is kept if that does not happen.
	IsInUse bool
	// StopsPods is true for a workload whose pods are waited for.
	StopsPods bool
	// MayGainContents is true for a Namespace or a CRD whose contents were judged some time before its turn.
	MayGainContents bool
	// Holds is, for an object that is kept only for the sake of another, the length of the chain that leads to that one.
	Holds int
}

// Checking is an object's part in the dry runs that come before a write which disrupts. It is zero in a run that has none.
type Checking struct {
	// Changes is true if it is predicted to be written.
	Changes bool
	// Disrupts is true if its write restarts or stops pods, or cannot be undone.
	Disrupts bool
	// NeedsTrial is true if it has to pass a dry run before that, unless it has been written by then. IsTriedFirst is true if that comes before all writes.
	NeedsTrial, IsTriedFirst bool
}

// Applying is how an object is applied.
type Applying struct {
	Directive goal.Directive
	// TakeOver names the field managers whose place it takes.
	TakeOver []string
	// Update is what its policy comes to, given the live object.
	Update policy.Update
	// MayRecreate is true if it may be deleted and created, and so may what is in its way.
	MayRecreate bool
	// OrphansPods is true if a recreate keeps its pods.
	OrphansPods bool
	// Replaces is true if the run has deleted the object just before.
	Replaces bool
	// OnlyIfAbsent is true for a foreign resource that is not called if it exists.
	OnlyIfAbsent bool
	// Unblocks is true if its controller never replaces the unready pods of an abandoned revision, so that the wait has to.
	Unblocks bool
	// ShouldBeMember is true if the caller expects the write to leave a member of the set.
	ShouldBeMember bool
	// PassesFieldsOn is true if a recreate carries something over from the old object.
	PassesFieldsOn bool
	// IsSecret is true if its values must not show. The set's revisions and journals then take from the same quota.
	IsSecret bool
	// MayExpire is true if its time to live may remove it once it has succeeded.
	MayExpire bool
}

// Once is for what must not be done twice: a Job or a Pod that runs once and, within one run, any that runs to success and any hook.
type Once struct {
	// SpecDigest is what the set remembers when it has succeeded. It is empty for any other object.
	SpecDigest string
	// HasSucceeded is true if the set remembers that already.
	HasSucceeded bool
	// IsSuperseded is true if it has, and the live object is a failed one of another declaration. The apply deletes that.
	IsSuperseded bool
	// ProgressKey is the key under which its open run remembers that it has passed, or empty.
	ProgressKey string
	// TimeToLive is given to a Job only once its success is stored. It may be nil.
	TimeToLive *int64
	// MayEndUnseen is true if the live object was started to run once, and the set has yet to learn how that ends.
	MayEndUnseen bool
}

// Custom is for an object whose kind the run installs or changes.
type Custom struct {
	// Definition identifies its CRD, if the run applies that.
	Definition meta.ID
	// Served is its kind in some version that is served before the run, or else zero.
	Served meta.Kind
	// IsUnserved is true if its own version is not served before the run.
	IsUnserved bool
}

// Key tells the object from the others of its plan.
func (o Object) Key() string {
	return fmt.Sprintf("%s %q %d %t", o.Verb, o.ID.GroupKind().String()+"/"+o.ID.Namespace+"/"+o.ID.Name, o.Entry, o.IsRepeat)
}

// Ref addresses the object.
func (o Object) Ref() meta.Ref { return o.Kind.Ref(o.ID.Namespace, o.ID.Name) }

// HasRunBefore is true for a Job that has succeeded with its declaration and has gone since. Creating it would run it again.
func (o Object) HasRunBefore() bool { return o.HasSucceeded && o.Live == nil }

// HasFinishedWork is true for a Job, and for a Pod that had succeeded. Neither is meant to be active after an undo.
func (o Object) HasFinishedWork() bool { return o.ID.Is(meta.JobKind) || meta.HasSucceeded(o.Live) }

// IsDelete is true for a delete or a prune.
func (o Object) IsDelete() bool { return o.Verb == Delete || o.Verb == Prune }

// IsReleased is true for a member that is kept, and that an edit takes out of its set.
func (o Object) IsReleased() bool {
	return o.Verb == Disown && o.Disowning.IsKept && !o.Disowning.StaysAMember
}

// IsLeftAlone is true for an object that the run does not write.
func (o Object) IsLeftAlone() bool { return o.Verb == Keep || o.Verb == Skip }

func (o Object) deletesSomething() bool {
	return o.IsDelete() && o.Live != nil && !tree.Terminating(o.Live)
}

// containers returns the Namespace and the CRD that hold the object, also where its kind is unknown.
func (o Object) containers() [2]meta.ID {
	containers := o.Ref().Containers()
	containers[0].Name = o.ID.Namespace
	return containers
}

// Holders returns the objects that take this one along when they are deleted, beside its owners: its Namespace, its CRD, and the account of a token.
func (o Object) Holders() []meta.ID {
	containers := o.containers()
	if !meta.IsToken(o.content()) {
		return containers[:]
	}
	return append(containers[:], meta.ID{Kind: "ServiceAccount", Namespace: o.ID.Namespace, Name: tree.Annotation(o.content(), corev1.ServiceAccountNameKey)})
}

// content is what is known of the object: what it will be or, for a delete, what it is.
func (o Object) content() tree.Object {
	if o.Intent == nil || o.IsDelete() && o.Live != nil {
		return o.Live
	}
	return o.Intent
}

// role is how one entry of the queue stands to the others for the same object.
type role struct {
	// Previous is the index of the entry before it, or -1.
	Previous int
	// Last is true when no entry follows.
	Last bool
	// Replaces is true for a delete that an apply follows, and for that apply.
	Replaces bool
}

func rolesOf(objects []Object) []role {
	roles, latest := make([]role, len(objects)), make(map[meta.ID]int, len(objects))
	for i := range objects {
		o := &objects[i]
		if roles[i] = (role{Previous: -1, Last: true}); o.IsLeftAlone() || o.Verb == RunHook || o.Verb == Restart {
			continue
		}
		if previous, ok := latest[o.ID]; ok {
			roles[i].Previous, roles[previous].Last = previous, false
			if objects[previous].Verb != Apply && o.Verb == Apply {
				roles[previous].Replaces, roles[i].Replaces = true, true
			}
		}
		latest[o.ID] = i
	}
	return roles
}

// applied returns the first apply of each object.
func applied(objects []Object) map[meta.ID]int {
	first := make(map[meta.ID]int, len(objects))
	for i := range objects {
		if _, seen := first[objects[i].ID]; !seen && objects[i].Verb == Apply {
			first[objects[i].ID] = i
		}
	}
	return first
}
