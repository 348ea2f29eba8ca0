package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// Rollback takes a set back to an earlier revision of its [History]: it applies what that revision declared, and
// prunes what it did not. It is a run like any other, so it takes the options of a run, is undone if it fails, and
// adds a revision.
//
// The field manager, labels, owners and policies are those of the revision, in place of any among opts. If later
// revisions had another field manager, the rollback takes over that manager's fields, as [TakeOver] does.
//
// to is the revision's number, or [CurrentRevision], or 0 for the default:
//
//   - after a rollback that failed or was interrupted, that rollback's target;
//   - after another run that failed or was interrupted, the current revision;
//   - otherwise the last that succeeded before the current one.
//
// A revision cannot replay a resource that is no [resources.Inspector], an observation, or a wrapper that applied
// something other than its Inspect showed. Such an object is left as it is, and is [Kept] in the Result.
//
// An unknown revision is NotFound, and a damaged one is NotValid. If another run changes the default target while
// this one waits for the Lease, that is [resources.ErrConflict].
func Rollback(ctx context.Context, client kubernetes.Interface, set string, to int, opts ...Option) (Result, error) {
	ctx = run.Begin(ctx)
	s, err := openSet(ctx, client, set, opts)
	if err != nil {
		return Result{}, err
	}
	if s.b.DeleteSet {
		return Result{}, notValid("set %s: a rollback cannot delete its set", s)
	}
	r, err := s.loadReplay(ctx, to)
	if err != nil {
		return Result{}, err
	}
	s.b.Logger.InfoContext(ctx, "rolling back", "set", s.String(), "revision", r.Revision, "reason", r.Reason)
	var result Result
	if err = s.checkOwners(ctx, r); err == nil {
		b := newBatch(ctx, client, r.options(Resolve(append(slices.Clone(opts), Set(set))...)))
		b.replay = r
		result, err = b.run(ctx, r.queue())
	}
	if result.RollbackTo = r.RollbackTarget; err != nil {
		return result, fmt.Errorf("revision %d of set %s: %w", r.Revision, s, err)
	}
	return r.withSpared(result), nil
}

// replay is a revision that has been read, to be run again.
type replay struct {
	choice
	content   revision.Content
	resources []resources.Resource
	spared    map[meta.ID]string // why each entry that has no resource cannot be replayed
	// superseded holds the other field managers of the later revisions. The rollback takes
	// over their fields, since what those revisions have added would otherwise stay.
	superseded []string
}

// loadReplay chooses a revision and reads it.
func (s *setRun) loadReplay(ctx context.Context, asked int) (*replay, error) {
	all, err := s.readHistory(ctx, s.b.api.OnlyMetadata())
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		if err := s.checkExists(ctx); err != nil {
			return nil, err
		}
		return nil, notFound("set %s keeps no history", s)
	}
	r := &replay{spared: map[meta.ID]string{}}
	if r.choice, err = s.choose(ctx, all, asked); err != nil {
		return nil, err
	}
	whole, err := s.readRevisions(ctx, s.b.api, revision.SelectorOf(s.Set, r.Revision))
	if err != nil {
		return nil, err
	}
	target, isKept := whole.Find(r.Revision)
	if !isKept {
		return nil, notFound("set %s has no revision %d; it keeps %s", s, r.Revision, all)
	}
	if r.content, err = target.Open(); err != nil {
		return nil, notValid("revision %d of set %s cannot be used: %w", r.Revision, s, err)
	}
	for _, manager := range all.ManagersAfter(r.Revision) {
		if manager != r.content.Options.FieldManager {
			r.superseded = append(r.superseded, cmp.Or(manager, write.DefaultManager))
		}
	}
	for i, e := range r.content.Entries {
		if why := target.WhyNotReplayed(i, e); why != "" {
			r.spared[e.ID] = fmt.Sprintf("revision %d cannot replay it: %s", r.Revision, why)
		} else {
			r.resources = append(r.resources, resourceOf(e))
		}
	}
	return r, nil
}

func (r *replay) queue() []entry {
	entries := make([]entry, len(r.resources))
	for i, resource := range r.resources {
		entries[i] = entry{verb: plan.Apply, resource: resource}
	}
	return entries
}

func (r *replay) options(o Options) Options {
	o.AllowEmpty, o.InOrder = true, o.InOrder || r.content.InOrder
	return o.withRevisionOptions(r.content.Options)
}

// whySpared says why a rollback leaves an object as it is, or is "". r may be nil.
func (r *replay) whySpared(id meta.ID) string {
	if r == nil {
		return ""
	}
	return r.spared[id]
}

// withSpared reports what could not be replayed, also where the run has not come across it.
func (r *replay) withSpared(result Result) Result {
	if len(r.spared) == 0 {
		return result
	}
	reported := make(map[meta.ID]bool, len(result.Items))
	for _, item := range result.Items {
		reported[meta.ID(item.ID)] = true
	}
	for _, e := range r.content.Entries {
		if why := r.spared[e.ID]; why != "" && !reported[e.ID] {
			result.Items = append(result.Items, Item{ID: resources.ID(e.ID), Action: Kept, Message: why})
		}
	}
	return result
}

// checkOwners refuses a revision that names an owner which has gone since. The garbage collector would delete what the rollback applies.
func (s *setRun) checkOwners(ctx context.Context, r *replay) error {
	if !s.b.api.Real() {
		return nil
	}
	var problems []error
	for _, owner := range r.owners() {
		kind, err := s.b.api.Resolve(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().WithVersion(""))
		var live tree.Object
		if err == nil {
			live, err = s.b.api.Find(ctx, kind.Ref(owner.Namespace, owner.Name))
		}
		switch {
		case apierrors.IsForbidden(err): // an ordinary run does not look either
		case err != nil && !kube.IsKindAbsent(err):
			return fmt.Errorf("reading its owner %s: %w", owner.id(), err)
		case tree.UID(live) != string(owner.UID):
			problems = append(problems, notValid("its owner %s has been deleted or replaced, so the garbage collector would delete what it owns", owner.id()))
		}
	}
	return errors.Join(problems...)
}

// owners returns the owners that a revision names by UID. An Owner option that names
// one of the revision's own objects is left out, since a run follows that by its name.
func (r *replay) owners() []Owner {
	var owners []Owner
	declared, seen := map[meta.ID]bool{}, map[Owner]bool{}
	for _, e := range r.content.Entries {
		declared[e.ID] = r.spared[e.ID] == ""
		for _, reference := range (&unstructured.Unstructured{Object: e.Intent}).GetOwnerReferences() {
			owner := Owner{APIVersion: reference.APIVersion, Kind: reference.Kind, Namespace: e.ID.Namespace, Name: reference.Name, UID: reference.UID}
			if declared[e.ID] && !seen[owner] {
				owners, seen[owner] = append(owners, owner), true
			}
		}
	}
	options := Options{}.withRevisionOptions(r.content.Options).Owners
	return append(owners, slices.DeleteFunc(options, func(owner Owner) bool { return declared[owner.id()] })...)
}
