package applier

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/resources"
)

// CreateNamespace makes a run that applies something create the namespace that the [Namespace] option names, if it
// is absent. It creates no other namespace that an object names. The new Namespace is the first Item of the
// Result. It is no member of a [Set], and an undo deletes it again.
type CreateNamespace bool

func (v CreateNamespace) to(o *Options) { o.CreateNamespace = bool(v) }

// queueNamespace adds an apply of the run's namespace, if that is asked for and needed.
func (b *batch) queueNamespace(ctx context.Context) error {
	ref := meta.MustBuiltin("", meta.NamespaceKind).Ref("", b.Namespace)
	isQueued := func(t *task) bool { return meta.ID(t.declared) == ref.ID() }
	if !b.CreateNamespace || !slices.ContainsFunc(b.queued, (*task).isApply) || slices.ContainsFunc(b.queued, isQueued) {
		return nil
	}
	if b.client == nil {
		return notValid("the client is nil")
	}
	// A user who may not read namespaces has most likely been given one.
	if live, err := b.api.Find(ctx, ref); live != nil || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	t := newTask(entry{verb: plan.Apply, resource: resources.New(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: b.Namespace}})})
	t.inspect()
	t.isImplied, t.annotated = true, policy.Policy{Update: policy.Never}
	b.queued = append([]*task{t}, b.queued...)
	return nil
}

// noteSparedNamespace finds out whether an undo will have to leave the Namespace that the run has made for its set.
// The data that a Job has migrated may then stay, so the set must go on remembering that Job.
func (s *setRun) noteSparedNamespace(ctx context.Context) {
	if len(s.stored.Succeeded) == 0 {
		return
	}
	for _, t := range where(s.b.tasks, s.createsNamespace) {
		if t.written != nil && t.Change.After != nil {
			lost, err := guard.Guard{API: s.b.api}.TakesAlong(ctx, t.Change.After.Object, s.isOwn)
			if t.written.whySpared = err; lost != "" {
				t.written.whySpared = fmt.Errorf("%w: spared, since deleting it would destroy %s", resources.ErrHoldsData, lost)
			}
		}
	}
}
