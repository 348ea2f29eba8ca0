package applier

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// batch is one run.
type batch struct {
	Options
	client      kubernetes.Interface
	api         *kube.API
	applies     []resources.ApplyOption
	deletes     []resources.DeleteOption
	hooks       run.Run
	ops         []*op
	applied     map[resources.ID]*op // the first apply of each object
	definitions map[string]*op       // the CRD that the batch applies, by the kind that it defines
	set         *setRun              // nil without the Set option

	mu       sync.Mutex // guards the rest, and each Item once writes have begun
	journal  [][]*op    // the writes of each step, in the order that they ended
	warnings []string
}

// op is one queued write, or one prune.
type op struct {
	entry
	Item
	key        resources.ID          // the ID with scope and default namespace worked out
	inspection *resources.Inspection // nil when the resource shows nothing
	kind       kube.Kind             // zero when unknown
	unserved   error                 // why the server lacks the kind, for now
	live       *resources.Live       // nil when not read
	follows    bool                  // an earlier op has the same object
	followed   bool                  // so has a later one
	replaces   bool                  // it is the Delete or the Apply of a replacement
	undo       func(context.Context, kubernetes.Interface) error
	member     bool // of a prune: it is in the set, and has not only inherited the label
	started    bool
	lost       string // the data that its delete takes along
	retried    bool   // its undo has had its second try
	stuck      bool   // deleted, and still there when the wait ended
}

func (o *op) ref() kube.Ref { return o.kind.Ref(o.key.Namespace, o.key.Name) }

func (o *op) is(kind string) bool { return kindOf(o.key).String() == kind }

// intent is nil when the resource shows nothing.
func (o *op) intent() tree.Object {
	if o.inspection == nil || o.inspection.Intent == nil {
		return nil
	}
	return o.inspection.Intent.Object
}

// liveObject is nil when the object is absent or was not read.
func (o *op) liveObject() tree.Object {
	if o.live == nil || o.live.Object == nil {
		return nil
	}
	return o.live.Object.Object
}

func idOf(ref kube.Ref) resources.ID {
	return resources.ID{Group: ref.Group, Kind: ref.Kind.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

func newBatch(ctx context.Context, client kubernetes.Interface, o Options) *batch {
	b := &batch{Options: o, client: client, api: run.API(ctx, client, o.Clock)}
	if !o.DryRun { // whose diffs compare what was listed with what a dry run answers
		b.api = b.api.Compact()
	}
	b.DryRun = o.DryRun || run.From(ctx).DryRun
	b.applies, b.deletes = o.forResources()
	b.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
	b.Concurrency = cmp.Or(o.Concurrency, defaultConcurrency)
	b.Timeout, b.UndoTimeout = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.UndoTimeout, defaultTimeout)
	if b.Logger == nil {
		b.Logger = slog.New(slog.DiscardHandler)
	}
	b.hooks = run.Run{DryRun: o.DryRun, Autoscaled: b.autoscaled}
	return b
}

func runBatch(ctx context.Context, client kubernetes.Interface, entries []entry, o Options) (Result, error) {
	ctx, cancel := context.WithCancelCause(run.Begin(ctx))
	defer cancel(nil)
	b := newBatch(ctx, client, o)
	err := b.prepare(ctx, entries)
	if err == nil && b.set != nil {
		err = b.set.begin(ctx, cancel)
	}
	if err == nil {
		err = b.write(ctx)
	}
	if err != nil {
		err = b.fail(ctx, err)
	}
	return b.result(), err
}

// prepare checks the batch and reads what it will write. It changes nothing.
func (b *batch) prepare(ctx context.Context, entries []entry) error {
	problems, err := b.check(ctx, entries)
	if err != nil {
		return err
	}
	if b.Set != "" && len(problems) == 0 {
		return b.planSet(ctx)
	}
	return b.read(ctx, nil, problems)
}

func (b *batch) result() Result {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := Result{Items: make([]Item, len(b.ops)), Warnings: b.warnings}
	for i, o := range b.ops {
		r.Items[i] = o.Item
	}
	return r
}

// update changes an op's Item and tells the embedder.
func (b *batch) update(o *op, change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	if b.OnProgress != nil {
		b.OnProgress(o.Item)
	}
}

func (b *batch) warn(err error) {
	if err != nil {
		b.Logger.Warn(err.Error())
		b.warnings = append(b.warnings, err.Error())
	}
}

// autoscaled reports whether an autoscaler in the batch targets an object.
func (b *batch) autoscaled(ref kube.Ref) bool {
	for _, o := range b.applied {
		if o.key.Namespace == ref.Namespace && o.is(autoscalerKind) && run.Scales(o.intent(), ref) {
			return true
		}
	}
	return false
}

func where(ops []*op, match func(*op) bool) []*op {
	var found []*op
	for _, o := range ops {
		if match(o) {
			found = append(found, o)
		}
	}
	return found
}
