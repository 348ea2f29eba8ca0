package applier

import (
	"log/slog"
	"time"

	"github.com/juju/clock"

	"github.com/davit-k8s/davit/resources"
)

// Option changes a call. Each names the calls that take it, and those that refuse it as NotValid. Any other call has no use for it and
// lets it pass, so that one list can serve several calls. [New] and [IsUpgrade] take what [Applier.Run] takes.
//
// All options that hold no callback or plan are comparable, so a mock can match them.
type Option interface{ to(*Options) }

// Options is what a list of [Option] resolves into. Each field has the option
// of its name, and the zero value is the default.
type Options struct {
	Namespace         string
	FieldManager      string
	Conflicts         resources.ConflictPolicy
	Propagation       resources.Propagation
	Labels            []Label
	Owners            []Owner
	Policies          []Policy
	HelmHooks         bool
	SkipsHelmHooks    bool // true with HelmHooks(false)
	CreateNamespace   bool
	DryRun            bool
	Recreate          bool
	AllowDataLoss     bool
	TakeOver          []string
	TakeFrom          []string
	RenderedInCluster bool
	Adopt             resources.Adoption
	RespectOwners     bool
	NoRollback        bool
	NoBlock           bool
	Retry             bool
	SuspendOnCancel   bool
	InOrder           bool
	Concurrency       int
	Wait              bool
	WaitOptions       []resources.WaitOption
	Timeout           time.Duration
	UndoTimeout       time.Duration
	LeaseTimeout      *time.Duration // nil without the option
	Set               string
	AllowEmpty        bool
	NoPrune           bool
	DeleteSet         bool
	Teardown          bool
	History           *int // nil without the option
	Message           string
	Author            string
	Expect            *Plan
	Expects           bool // true with the option, even if its plan is nil
	Clock             clock.Clock
	Logger            *slog.Logger
	OnProgress        OnProgress
	WatchUnits        bool
}

// Resolve gathers options, for another implementation of [Applier] or a test.
// Labels, owners, policies, take-overs and wait options add up; otherwise a later option wins.
func Resolve(opts ...Option) Options {
	var o Options
	for _, opt := range opts {
		if opt != nil {
			opt.to(&o)
		}
	}
	return o
}

const (
	defaultConcurrency = 64
	defaultTimeout     = 5 * time.Minute
)

type (
	// Namespace is the namespace of objects that name none, and of a set. Without it that is "default".
	//
	// Every call but [Sets] takes it.
	Namespace string
	// FieldManager is [resources.FieldManager] for every write.
	//
	// [Applier.Run], [Disown] and [Watch] take it. [Resume] and [Abort] refuse it. [Rollback] refuses it unless its revision has
	// the same.
	FieldManager string
	// Conflicts is the [resources.ConflictPolicy] of every write.
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it.
	Conflicts resources.ConflictPolicy
	// Propagation is the [resources.Propagation] of every delete, also that of a [Recreate].
	//
	// [Applier.Run], [Rollback] and [Resume] take it.
	Propagation resources.Propagation
	// Label is a [resources.Label] for every applied object.
	//
	// [Applier.Run] takes it. [Resume], [Abort] and [Disown] refuse it. [Rollback] refuses it unless its revision has the same.
	Label resources.Label
	// Owner is a [resources.Owner] of every applied object.
	//
	// [Applier.Run] takes it. [Resume], [Abort] and [Disown] refuse it. [Rollback] refuses it unless its revision has the same.
	Owner resources.Owner

	// DryRun asks the server and changes nothing. It skips a resource that is no [resources.DryRunner].
	// It predicts a write that the user may not make, and skips an object that the user may not read. Both are [resources.Change.Unchecked].
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it. [Abort] refuses it.
	DryRun bool
	// Recreate is [resources.Recreate] for every apply.
	//
	// [Applier.Run], [Rollback] and [Resume] take it.
	Recreate bool
	// AllowDataLoss lets a run recreate, replace or prune an object that holds data: a PersistentVolume, a claim, a
	// Namespace or a CRD with other objects in it, or the owner of one. It also lets a CRD's schema drop a field that
	// is in use. Without it that is [resources.ErrHoldsData]. What is marked to be kept stays in any case.
	//
	// [Applier.Run], [Rollback] and [Resume] take it.
	AllowDataLoss bool
	// NoRollback turns off the undo of a failed run, which then keeps what it has done and returns [ErrPartial].
	// The run of a [Set] stays open, so [Resume], [Abort] and [Rollback] all still work.
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it. [Abort] refuses it.
	NoRollback bool

	// InOrder runs the queue one write at a time in the order queued, in place of stages.
	//
	// [Applier.Run], [Rollback] and [Disown] take it. [Resume] and [Abort] refuse it.
	InOrder bool
	// Concurrency bounds the requests in flight. Without it that is 64.
	//
	// Every call takes it.
	Concurrency int

	// Wait makes a run wait until what it applied is active, before it deletes,
	// and then until what it deleted is gone. A failed wait fails the run.
	//
	// [Applier.Run], [Rollback], [Resume] and [Abort] take it. [Disown] refuses it.
	Wait bool
	// Timeout bounds each wait: for the applied, for the deleted and, without a [LeaseTimeout], for
	// a set's Lease. Without it that is five minutes.
	//
	// [Applier.Run], [Rollback], [Resume], [Abort] and [Disown] take it.
	Timeout time.Duration
	// UndoTimeout bounds the undo of a failed run, on the wall clock. Without it that is five minutes.
	//
	// [Applier.Run], [Rollback], [Resume], [Abort] and [Disown] take it.
	UndoTimeout time.Duration
	// LeaseTimeout bounds the wait for another run of the same [Set]. At zero the run does not wait at all. When
	// it runs out, the run has not changed the set, and its error is [ErrBusy]. The default is the [Timeout], or zero with [NoBlock].
	//
	// [Applier.Run], [Rollback], [Resume], [Abort] and [Disown] take it.
	LeaseTimeout time.Duration

	// Set names the batch. The cluster remembers its members, and a run deletes
	// those that the queue no longer applies. A set belongs to its [Namespace].
	// Only the types of package resources, those that embed one, and a [resources.Wrapper] of one become members.
	//
	// [Applier.Run] takes it.
	Set string
	// AllowEmpty lets a run that declares nothing prune every other member of its [Set]. Without it a queue
	// with nothing to apply is NotValid, and one with only observations or foreign resources runs as with [NoPrune].
	//
	// [Applier.Run] takes it.
	AllowEmpty bool
	// NoPrune makes the run of a [Set] apply and delete just what is queued. The other members stay, though a workload among them still
	// restarts for its settings. The run's revision is the current one with these declarations in it. While another run is open it is [ErrBusy].
	//
	// [Applier.Run] takes it. [Rollback], [Resume], [Abort] and [Disown] refuse it.
	NoPrune bool
	// DeleteSet makes a run with an empty queue delete its [Set]. Unlike a prune, it needs no [AllowDataLoss]
	// for a claim that was never bound. A member that is kept loses the set's marks, so that any set may take it.
	//
	// [Applier.Run] takes it. [Rollback], [Resume] and [Abort] refuse it.
	DeleteSet bool
	// Teardown judges each queued Delete as [DeleteSet] judges a member, for a queue that names a whole application.
	// Without it, a queued Delete removes its object even if that is marked to be kept or holds data.
	//
	// If most of the objects are the members of one set, the members of any other are kept. That set is deleted too if the queue has named all of it.
	//
	// [Applier.Run] takes it. [Resume] and [Abort] refuse it.
	Teardown bool

	// OnProgress is called whenever an object's [Item] changes: after its write, with
	// each new Report of a wait, and after its undo. Calls never overlap, and hold up the run.
	//
	// [Applier.Run], [Rollback], [Resume], [Abort] and [Disown] take it.
	OnProgress func(Item)
)

func (v Namespace) to(o *Options)     { o.Namespace = string(v) }
func (v FieldManager) to(o *Options)  { o.FieldManager = string(v) }
func (v Conflicts) to(o *Options)     { o.Conflicts = resources.ConflictPolicy(v) }
func (v Propagation) to(o *Options)   { o.Propagation = resources.Propagation(v) }
func (v Label) to(o *Options)         { o.Labels = append(o.Labels, v) }
func (v Owner) to(o *Options)         { o.Owners = append(o.Owners, v) }
func (v DryRun) to(o *Options)        { o.DryRun = bool(v) }
func (v Recreate) to(o *Options)      { o.Recreate = bool(v) }
func (v AllowDataLoss) to(o *Options) { o.AllowDataLoss = bool(v) }
func (v NoRollback) to(o *Options)    { o.NoRollback = bool(v) }
func (v InOrder) to(o *Options)       { o.InOrder = bool(v) }
func (v Concurrency) to(o *Options)   { o.Concurrency = int(v) }
func (v Wait) to(o *Options)          { o.Wait = bool(v) }
func (v Timeout) to(o *Options)       { o.Timeout = time.Duration(v) }
func (v UndoTimeout) to(o *Options)   { o.UndoTimeout = time.Duration(v) }
func (v LeaseTimeout) to(o *Options)  { o.LeaseTimeout = new(time.Duration(v)) }
func (v Set) to(o *Options)           { o.Set = string(v) }
func (v AllowEmpty) to(o *Options)    { o.AllowEmpty = bool(v) }
func (v NoPrune) to(o *Options)       { o.NoPrune = bool(v) }
func (v DeleteSet) to(o *Options)     { o.DeleteSet = bool(v) }
func (v Teardown) to(o *Options)      { o.Teardown = bool(v) }
func (v OnProgress) to(o *Options)    { o.OnProgress = v }

// WithClock sets the clock of retries, waits and a set's Lease, in place of the wall clock.
//
// Every call takes it.
func WithClock(c clock.Clock) Option { return clockOption{c} }

// WithLogger logs changes and undos at info level, warnings and failures above it,
// and unchanged objects at debug level.
// Without it nothing is logged.
//
// [Applier.Run], [Rollback], [Resume], [Abort] and [Disown] take it.
func WithLogger(logger *slog.Logger) Option { return loggerOption{logger} }

// WithWaitOption passes one option on to the waits of a run, such as a grace or a rule for a kind.
//
// [Applier.Run], [Rollback], [Resume], [Abort] and [Watch] take it.
func WithWaitOption(opt resources.WaitOption) Option { return waitOption{opt} }

type (
	clockOption  struct{ clock clock.Clock }
	loggerOption struct{ logger *slog.Logger }
	waitOption   struct{ opt resources.WaitOption }
)

func (v clockOption) to(o *Options)  { o.Clock = v.clock }
func (v loggerOption) to(o *Options) { o.Logger = v.logger }
func (v waitOption) to(o *Options)   { o.WaitOptions = append(o.WaitOptions, v.opt) }
