package plan

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Question is something that a rule has to know of the cluster. Package survey puts the answer in the [Snapshot].
type Question interface{ isQuestion() }

type (
	// AskKinds fills in Kinds. An empty version stands for the server's preferred one.
	AskKinds []schema.GroupVersionKind
	// AskKindNames fills in KindNames, for kinds that are named as kubectl takes them.
	AskKindNames []string
	// AskBatch fills in Objects for all that is queued, in bulk, and Set if there is one.
	AskBatch struct {
		Refs []meta.Ref
		// Doomed, in a teardown, are objects that the data guard is likely to ask about.
		Doomed []meta.ID
	}
	// AskObjects fills in Objects, with a request for each.
	AskObjects []meta.Ref
	// AskPatches fills in Patched, by a dry run of each apply.
	AskPatches []TrialApply
	// AskNoOps fills in AreNoOps, by a dry run of each apply up to the first that changes something.
	AskNoOps []TrialApply
	// AskUnknownFields fills in UnknownFields, by a dry run of each create.
	AskUnknownFields []TrialCreate
	// AskWrappers fills in Wrappers, by a dry run of each that sends no write.
	AskWrappers []Object
	// AskLosses fills in Losses.
	AskLosses struct {
		Doomed []Doomed
		Going  Going
	}
	// AskContents fills in Contents, for some Namespaces and CRDs. It passes over what cannot be listed.
	AskContents []tree.Object
	// AskLists fills in Lists.
	AskLists []Listing
	// AskRights fills in Unlisted and MayGrant, from the rules that the authorizer lists.
	AskRights []Right
	// AskDenials fills in Denied, by asking the authorizer about each right.
	AskDenials []Right
	// AskHelmRecords fills in HelmRecords.
	AskHelmRecords marks.Release
	// AskHelmObjects fills in HelmObjects and HelmUnlisted.
	AskHelmObjects marks.Release
	// AskLeftovers fills in Leftovers. Only if these collections hold any are all kinds searched.
	AskLeftovers []meta.Ref
	// AskRevisions fills in Revisions. One that is optional is answered with none if they may not be listed.
	AskRevisions struct{ IsOptional bool }
	// AskStrays fills in IsNamespaceGoing, and Leftovers by a search of all kinds.
	AskStrays struct{}
	// AskSeals fills in Seals.
	AskSeals []parcel.Address
	// AskJournals fills in Journals.
	AskJournals []parcel.Address
	// AskHealth fills in Troubles, for some workloads.
	AskHealth []tree.Object
	// AskCurrentRevision fills in Current.
	AskCurrentRevision struct{}
	// AskDamage fills in IsDamaged, for the revision with this number.
	AskDamage int
)

func (AskKinds) isQuestion()           {}
func (AskKindNames) isQuestion()       {}
func (AskBatch) isQuestion()           {}
func (AskObjects) isQuestion()         {}
func (AskNoOps) isQuestion()           {}
func (AskPatches) isQuestion()         {}
func (AskUnknownFields) isQuestion()   {}
func (AskWrappers) isQuestion()        {}
func (AskContents) isQuestion()        {}
func (AskLists) isQuestion()           {}
func (AskRights) isQuestion()          {}
func (AskDenials) isQuestion()         {}
func (AskLosses) isQuestion()          {}
func (AskHelmRecords) isQuestion()     {}
func (AskHelmObjects) isQuestion()     {}
func (AskLeftovers) isQuestion()       {}
func (AskRevisions) isQuestion()       {}
func (AskStrays) isQuestion()          {}
func (AskSeals) isQuestion()           {}
func (AskJournals) isQuestion()        {}
func (AskHealth) isQuestion()          {}
func (AskCurrentRevision) isQuestion() {}
func (AskDamage) isQuestion()          {}

// unlessEmpty returns a question that lists something, or else nil.
func unlessEmpty[Q interface {
	Question
	~[]T
}, T any](question Q) Question {
	if len(question) == 0 {
		return nil
	}
	return question
}

// TrialApply is an apply onto an object that has been read.
type TrialApply struct {
	Ref          meta.Ref
	Intent, Live tree.Object
	Options      goal.Options
}

// TrialCreate is an intent with fields that the compiled types lack.
type TrialCreate struct {
	Ref    meta.Ref
	Intent tree.Object
	Fields []string
}

// Doomed is an object that the run would delete.
type Doomed struct {
	Live tree.Object
	// IsGuarded is false if the answer only tells an undo what it cannot bring back.
	IsGuarded bool
}

// Snapshot holds the answers to a draft's questions.
type Snapshot struct {
	Kinds     map[schema.GroupVersionKind]Resolution
	KindNames map[string]Resolution
	Objects   map[meta.Ref]Found
	Set       set.Found
	// Patched holds what the server makes of an object. It has no entry where that refuses.
	Patched map[meta.ID]tree.Object
	// AreNoOps is true if admission makes each of some applies leave its object as it is.
	AreNoOps bool
	// Wrappers holds what a wrapper would send, by its entry in the queue. It has none where that could not say.
	Wrappers map[int]goal.Target
	// UnknownFields holds those that the server does not know either.
	UnknownFields map[meta.ID][]string
	Losses        map[meta.ID]Loss
	Contents      map[meta.ID][]tree.Object
	Lists         map[Listing]Listed

	// Unlisted holds the rights that no listed rule gives, and Denied those of them that the authorizer is sure of.
	Unlisted, Denied []Right
	// MayGrant is true if the client may grant rights that it does not have.
	MayGrant bool

	// HelmRecords are the Secrets in which Helm has recorded the revisions of a release.
	HelmRecords []tree.Object
	// HelmObjects are all objects with Helm's label, and HelmUnlisted names what could not be searched for those.
	HelmObjects  []tree.Object
	HelmUnlisted []string

	// Leftovers holds the metadata of what has the label of a set with no parent.
	Leftovers map[meta.ID]tree.Object
	// IsNamespaceGoing is true if the namespace of such a set is being deleted.
	IsNamespaceGoing bool
	// Revisions holds only their metadata.
	Revisions revision.History
	IsDamaged bool
	// Current is nil if there is no such revision, or if it is damaged.
	Current *revision.Replay
	// Troubles has an entry for each workload that is kept from running.
	Troubles map[meta.ID]Trouble

	// Seals and Journals are by the name of their parcel. A seal that cannot be read is empty.
	Seals    map[string]string
	Journals map[string]StoredJournal
}

// StoredJournal is the answer about one journal.
type StoredJournal struct {
	// Journal is nil if it is gone, damaged or forbidden. Why then says which.
	Journal *openrun.Journal
	Why     string
}

// Trouble is what keeps a workload from running.
type Trouble string

const (
	// Failing means an error, or something that blocks its pods.
	Failing Trouble = "failing"
	// Unready means that its pods lack room or fail their readiness probe, which may say nothing about its declaration.
	Unready Trouble = "unready"
)

func newSnapshot() *Snapshot {
	return &Snapshot{
		Kinds: map[schema.GroupVersionKind]Resolution{}, KindNames: map[string]Resolution{}, Objects: map[meta.Ref]Found{},
		Patched: map[meta.ID]tree.Object{}, UnknownFields: map[meta.ID][]string{}, Losses: map[meta.ID]Loss{},
		Contents: map[meta.ID][]tree.Object{}, Lists: map[Listing]Listed{}, Journals: map[string]StoredJournal{}, Troubles: map[meta.ID]Trouble{},
	}
}

// Resolution is the server's answer about one kind.
type Resolution struct {
	Kind meta.Kind
	// Unserved says why the server lacks the kind, and is nil if it has it.
	Unserved error
	// OtherVersion is then the kind in a version that is served, or zero.
	OtherVersion meta.Kind
}

// Found is the answer about one object.
type Found struct {
	// Object is nil if it is absent, or could not be read.
	Object tree.Object
	Err    error
	// Resolution has Unserved set if that is what Err says.
	Resolution
}

// Listed is the answer about one list.
type Listed struct {
	Items []tree.Object
	Err   error
}

// Loss is what the delete of an object would take along.
type Loss struct {
	// Data is "" if nothing.
	Data string
	// WhyKept is "" unless it owns something with data that has to stay.
	WhyKept string
	// Warnings name what could not be looked at.
	Warnings []string
	Err      error
}
