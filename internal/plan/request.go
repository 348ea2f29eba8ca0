package plan

import (
	"cmp"
	"time"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Request is what a caller asks of a run. Package applier describes the options.
type Request struct {
	Declarations []Declaration
	// Declaring holds the options that shape the declarations, as a revision stores them.
	Declaring revision.Options
	Namespace string

	// Set is zero without one.
	Set                   set.Set
	AllowEmpty, DeleteSet bool
	NoPrune               bool
	// OnlyIfEmptied refuses the delete of a set, with [ErrNotEmptied], if it has a member left that no Policy keeps.
	OnlyIfEmptied bool
	// Teardown judges each queued delete as if it were the prune of a set that is deleted.
	Teardown bool
	// Sources are the sets whose members the run may take.
	Sources    []set.Source
	History    *int
	HasMessage bool
	// Replay is nil unless the run is a rollback.
	Replay *revision.Replay
	// Settings holds the options as a journal stores them.
	Settings openrun.Settings
	// Resumes is true if the declarations are those of the set's open run, so that the run must go on with that.
	Resumes        bool
	NoBlock, Retry bool
	// Now is the time at which the plan is made.
	Now time.Time
	// Heir is nil unless the run disowns its set. It names the field manager that gets the members' fields, or is empty.
	Heir *string

	TakeOver []string
	Adopt    goal.Adoption
	// HelmHooks is true if the caller asks for Helm's hooks, and SkipsHooks if it turns them off. A set has them by default.
	HelmHooks, SkipsHooks bool
	// IsRenderedInCluster is true for a chart that has seen the cluster's Secrets.
	IsRenderedInCluster     bool
	CreateNamespace         bool
	Recreate, AllowDataLoss bool
	OrphansDependants       bool
	InOrder, Wait, DryRun   bool
	NoRollback              bool
	// MayLackRights is true for a dry run that is only looked at. It shows what the user may read, and says what it leaves out.
	MayLackRights bool

	Server Server
	// OnlyAsksIfUpgrade ends the plan as soon as it knows that.
	OnlyAsksIfUpgrade bool
	// RestsOnCache is true if the run goes on only when it has nothing to write.
	RestsOnCache bool
	// ExpectsChanges is true once a wrapper has tried to write what its declaration did not show.
	ExpectsChanges bool
	// HoldsLease is false for the first plan of a set's run, which mostly tells whether it needs the Lease.
	HoldsLease bool
	// HasMadeNamespace is true once the run has created the namespace of its set, before it took the Lease.
	HasMadeNamespace bool
}

// Server is what the client can do.
type Server struct {
	// Exists is false without a client, as in a batch of mocks.
	Exists bool
	// IsReal is false for a fake.
	IsReal bool
	// HasDiscovery is true if it can know custom resources.
	HasDiscovery bool
}

// Declaration is one entry of the queue. It never changes.
type Declaration struct {
	// ID is as the resource gives it, perhaps with no namespace.
	ID meta.ID
	// Verb is Apply or Delete.
	Verb Verb
	// IsSynced is true for a delete that Sync has queued. It is guarded like a prune, and dropped if the
	// object proves to be applied as well, once its scope and default namespace are known.
	IsSynced bool
	Content
	// CanDryRun is true if the value honours a dry run.
	CanDryRun bool
	// UnknownFields are those that the compiled types lack.
	UnknownFields []string
	// Err is what makes the value impossible to apply, although it can be deleted. It names the object.
	Err error
	// Policy is what its annotations say.
	Policy policy.Policy
}

// Origin says what kind of value was queued.
type Origin string

const (
	// Own is a value of package resources, or an object that a rule has added.
	Own Origin = ""
	// Wrapped is another type that shows a declaration, and that may apply a different one.
	Wrapped Origin = "wrapped"
	// Foreign is a resource that shows nothing.
	Foreign Origin = "foreign"
)

// Content is what a queued value shows of itself.
type Content struct {
	Origin Origin
	// Intent is nil when the resource shows nothing.
	Intent tree.Object
	// Observation says that Intent is what a value holds, and not what it declares. Base is then what it held before its edits, if that is known.
	Observation bool
	Base        tree.Object
}

func (r *Request) hasSet() bool { return r.Set.Name != "" }

// withoutDefaultNamespace returns an ID as a foreign resource may give it. Nobody has asked the server about the scope of its kind.
func (r *Request) withoutDefaultNamespace(id meta.ID) meta.ID {
	if id.Namespace == r.Namespace {
		id.Namespace = ""
	}
	return id
}

func (r *Request) manager() string { return cmp.Or(r.Declaring.FieldManager, goal.DefaultManager) }
