package applier

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// batch is one run.
type batch struct {
	Options
	client  kubernetes.Interface
	api     *kube.API
	journal *journal.Journal
	applies []resources.ApplyOption
	deletes []resources.DeleteOption
	set     *setRun   // nil without the Set option
	began   time.Time // of the writes, or of their undo

	// disowning is nil unless the run is a [Disown].
	disowning *disowning
	helm      helmSurvey
	// replay is nil unless the run is a [Rollback].
	replay *replay
	hooks  hookRun
	// makingWay is held while an object is deleted ahead of its turn.
	makingWay sync.Mutex
	// hasWritten is true once the run has changed something. isReadOutdated is true once it has then waited
	// for a step, an after or a hook, whose pods may have changed the objects that come later.
	hasWritten, isReadOutdated atomic.Bool
	// cause is why the run is being undone.
	cause error

	queued      []*task                    // one for each entry of the queue
	tasks       []*task                    // those that the plan refers to, with the objects that have left the set
	applied     map[meta.ID]*task          // the first apply of each object
	definitions map[schema.GroupKind]*task // the CRD that the batch applies, by the kind that it defines

	mu       sync.Mutex // guards the rest, and each Item once writes have begun
	warnings []string
	created  map[string]bool // the names of the objects that a dry run would create
	undos    int             // how many objects have been undone
}

// newBatch needs a context in which a run has begun.
func newBatch(ctx context.Context, client kubernetes.Interface, o Options) *batch {
	outer := run.From(ctx)
	o.DryRun = o.DryRun || outer.DryRun
	b := &batch{Options: o, client: client, api: run.API(ctx, client, o.Clock).Until(nil), journal: outer.Journal, created: map[string]bool{}}
	if !o.DryRun { // whose diffs compare what was listed with what a dry run answers
		b.api = b.api.Compact()
	}
	b.applies, b.deletes = o.forResources()
	b.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
	b.Concurrency = cmp.Or(o.Concurrency, defaultConcurrency)
	b.Timeout, b.UndoTimeout = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.UndoTimeout, defaultTimeout)
	if b.Logger == nil {
		b.Logger = slog.New(slog.DiscardHandler)
	}
	return b
}

func runBatch(ctx context.Context, client kubernetes.Interface, entries []entry, o Options) (Result, error) {
	ctx = run.Begin(ctx)
	return newBatch(ctx, client, o).run(ctx, entries)
}

// run is the path of a run: check, read, plan and execute, and undo if any of that fails.
func (b *batch) run(ctx context.Context, entries []entry) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer func() { b.set.releaseAfterPanic(ctx) }()
	err := b.takeQueue(entries)
	if err == nil {
		err = b.queueNamespace(ctx)
	}
	if err == nil {
		err = b.prepare(ctx)
	}
	if err == nil && b.set != nil {
		err = b.set.begin(ctx, cancel)
	}
	if err == nil {
		err = b.planAndExecute(ctx)
	}
	if err != nil {
		b.cause = err
		err = b.undo(ctx, err)
	} else {
		b.warnOfDetached()
		b.warnOfHelm()
	}
	return b.result(), err
}

// takeQueue turns the queue into tasks, and lists every problem that shows without a request.
func (b *batch) takeQueue(entries []entry) error {
	problems := []error{b.inspect(entries), b.setHooksAside()}
	for _, t := range b.queued {
		problems = append(problems, t.readAnnotations())
	}
	return errors.Join(problems...)
}

// planAndExecute makes a plan and carries it out. One that ended where a kind was still to be installed is followed by another.
func (b *batch) planAndExecute(ctx context.Context) error {
	b.began = b.api.Clock().Now()
	b.noteOrder()
	for {
		g := plan.Run(b.objects(), b.planOptions())
		if err := b.execute(ctx, g); err != nil || !g.Has(plan.AwaitKind) {
			return err
		}
		if b.locateInstalled(); b.set != nil {
			if err := b.set.widenParent(ctx); err != nil {
				return err
			}
		}
	}
}

// prepare finds out all that a plan is made from, and lists every problem that
// shows before a write. It changes nothing, and a later call replaces what an earlier one found.
func (b *batch) prepare(ctx context.Context) error {
	problems, err := b.identify(ctx)
	if err != nil {
		return err
	}
	problems = append(problems, b.checkQueue()...)
	if b.Set != "" && len(problems) == 0 {
		return b.prepareSet(ctx)
	}
	ahead := b.readOwnersAhead(ctx)
	defer ahead.stop()
	if err := b.readLive(ctx, nil, b.Concurrency-ahead.requests); err != nil {
		return errors.Join(append(problems, err)...)
	}
	return errors.Join(append(problems, b.prepareApplies(ctx), b.prepareDeletes(ctx, ahead.Owners), b.scheduleHooks(ctx))...)
}

// prepareApplies follows the read. It decides what each apply does to the object that it has found, and checks it.
func (b *batch) prepareApplies(ctx context.Context) error {
	b.noteSkippedHooks()
	b.honourSharing()
	b.decideOnce(ctx)
	b.warnOfDeclaredReplicas()
	return b.preflight(ctx)
}

// prepareDeletes orders and guards the deletes, once the prunes are among them.
func (b *batch) prepareDeletes(ctx context.Context, owners *guard.Owners) error {
	b.orderDeletes(ctx)
	return b.guardData(ctx, owners)
}

func (b *batch) objects() []plan.Object {
	objects := make([]plan.Object, len(b.tasks))
	for i, t := range b.tasks {
		objects[i] = t.object
	}
	return objects
}

func (b *batch) planOptions() plan.Options {
	o := plan.Options{InOrder: b.InOrder, Wait: b.Wait, PreHooks: b.hooks.pre, PostHooks: b.hooks.post}
	if b.Set != "" {
		o.SetNamespace = b.Namespace
	}
	for _, owner := range b.Owners {
		o.Owners = append(o.Owners, owner.id())
	}
	return o
}

func (owner Owner) id() meta.ID {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return meta.ID{Group: kind.Group, Kind: kind.Kind, Namespace: owner.Namespace, Name: owner.Name}
}

// scope returns what the batch tells the write engine through the context.
func (b *batch) scope() run.Run {
	r := run.Run{DryRun: b.DryRun, Autoscaled: b.autoscaled}
	if b.set != nil {
		r.Amend, r.Gate = b.set.mark, b.set.gate
	}
	if b.disowning != nil {
		r.Amend = b.unmark
	}
	return r
}

// autoscaled reports whether an autoscaler in the batch targets an object.
func (b *batch) autoscaled(ref meta.Ref) bool {
	return slices.ContainsFunc(b.tasks, func(t *task) bool {
		return t.isApply() && t.key().Namespace == ref.Namespace && run.Scales(t.intent(), ref)
	})
}

func (b *batch) result() Result {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := Result{Items: make([]Item, len(b.tasks)), Warnings: b.warnings, Revision: b.set.revisionNumber()}
	for i, t := range b.tasks {
		r.Items[i] = t.Item
	}
	return r
}

// update changes a task's Item and tells the embedder.
func (b *batch) update(t *task, change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	if b.OnProgress != nil {
		b.OnProgress(t.Item)
	}
}

// warn adds a warning about the run as a whole. err may be nil.
func (b *batch) warn(err error) {
	if err == nil {
		return
	}
	b.Logger.Warn(err.Error())
	b.mu.Lock()
	defer b.mu.Unlock()
	b.warnings = append(b.warnings, err.Error())
}
