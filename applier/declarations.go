package applier

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// This file turns a run into the content of a revision, and that back into a run.

// declarations is what a run stores in its revision.
type declarations struct {
	revision.Encoded
	entries []revision.Entry

	mu sync.Mutex
	// wrapped has a key for each wrapped entry. Its value is what the wrapper has asked to store, once it has.
	wrapped map[meta.ID]tree.Object
}

// declarations returns what the batch declares. A rollback declares all that its target did, also what it cannot replay.
func (b *batch) declarations() (*declarations, error) {
	content := revision.Content{Options: b.revisionOptions(), InOrder: b.InOrder}
	content.Options.Hooks = b.hooks.stored()
	d := &declarations{wrapped: map[meta.ID]tree.Object{}}
	if b.replay != nil {
		content = b.replay.content
	} else {
		for _, t := range where(b.tasks, func(t *task) bool { return t.isApply() && t.role.Last && !t.isImplied }) {
			e := t.revisionEntry()
			if content.Entries = append(content.Entries, e); e.Origin == revision.Wrapped {
				d.wrapped[e.ID] = nil
			}
		}
	}
	encoded, err := content.Encode()
	if err != nil {
		return nil, notValid("set %s cannot keep a revision: %w", b.set, err)
	}
	d.Encoded, d.entries = encoded, content.Entries
	return d, nil
}

// revisionOptions returns the options that shape the declarations.
func (o Options) revisionOptions() revision.Options {
	stored := revision.Options{RespectOwners: o.RespectOwners}
	if o.FieldManager != write.DefaultManager {
		stored.FieldManager = o.FieldManager
	}
	stored.Labels = make(map[string]string, len(o.Labels))
	for _, label := range o.Labels {
		stored.Labels[label.Key] = label.Value
	}
	for _, owner := range o.Owners {
		stored.Owners = append(stored.Owners, revision.Owner{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, UID: string(owner.UID),
			Controller: owner.Controller, BlockOwnerDeletion: owner.BlockOwnerDeletion,
		})
	}
	for _, p := range o.Policies {
		stored.Policies = append(stored.Policies, revision.Policy{
			ID: revision.ObjectID(p.ID), Step: p.Step, After: revision.ObjectID(p.After), NoWait: p.NoWait, Update: string(p.Update), Ignore: p.Ignore, Shared: p.Shared,
		})
	}
	// Only the order of one object's policies matters, so that of a map does not make a new revision.
	slices.SortStableFunc(stored.Policies, func(a, b revision.Policy) int { return meta.ID(a.ID).Compare(meta.ID(b.ID)) })
	return stored
}

// withRevisionOptions undoes revisionOptions: it returns o with a revision's options in place of its own.
func (o Options) withRevisionOptions(stored revision.Options) Options {
	o.FieldManager, o.Labels, o.Owners = stored.FieldManager, nil, nil
	o.RespectOwners = o.RespectOwners || stored.RespectOwners
	o.Policies = nil
	for _, p := range stored.Policies {
		o.Policies = append(o.Policies, Policy{
			ID: resources.ID(p.ID), Step: p.Step, After: resources.ID(p.After), NoWait: p.NoWait, Update: Update(p.Update), Ignore: p.Ignore, Shared: p.Shared,
		})
	}
	for key, value := range stored.Labels {
		o.Labels = append(o.Labels, Label{Key: key, Value: value})
	}
	for _, owner := range stored.Owners {
		o.Owners = append(o.Owners, Owner{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, UID: types.UID(owner.UID),
			Controller: owner.Controller, BlockOwnerDeletion: owner.BlockOwnerDeletion,
		})
	}
	return o
}

func (t *task) revisionEntry() revision.Entry {
	e := revision.Entry{ID: t.key(), Intent: t.intent()}
	switch {
	case e.Intent == nil:
		return revision.Entry{ID: e.ID, Origin: revision.Foreign}
	case t.object.Observation:
		return revision.Entry{ID: e.ID, Origin: revision.Observed}
	case isWrapper(t.resource):
		e.Origin, e.Intent = revision.Wrapped, tree.Copy(e.Intent) // which the wrapper may go on to change
	}
	if e.ID.Namespace == "" {
		e.Intent = tree.Without(e.Intent, "metadata", "namespace")
	} else if tree.Namespace(e.Intent) == "" {
		e.Intent = tree.With(e.Intent, e.ID.Namespace, "metadata", "namespace")
	}
	return e
}

// isWrapper reports whether a resource is of a type that package resources does not define.
func isWrapper(r resources.Resource) bool {
	return reflect.Indirect(reflect.ValueOf(r)).Type().PkgPath() != reflect.TypeFor[resources.ID]().PkgPath()
}

// resourceOf returns a resource that declares an entry.
func resourceOf(e revision.Entry) resources.Resource {
	return resources.New(&unstructured.Unstructured{Object: e.Intent})
}

// noteTarget is told what each apply is about to store. d may be nil.
func (d *declarations) noteTarget(id meta.ID, target tree.Object) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, isWrapped := d.wrapped[id]; isWrapped {
		d.wrapped[id] = target
	}
}

// altered returns the indexes of the wrapped entries that a rollback must not replay.
// For a run that has succeeded, those are the ones whose declaration would change what their wrapper stored.
func (d *declarations) altered(ctx context.Context, b *batch) []int {
	var altered []int
	for i, e := range d.entries {
		switch {
		case e.Origin != revision.Wrapped:
		case b.replay != nil && b.replay.spared[e.ID] == "":
		case b.replay != nil || !b.wouldLeaveAlone(ctx, e, d.wrapped[e.ID]):
			altered = append(altered, i)
		}
	}
	return altered
}

func (b *batch) wouldLeaveAlone(ctx context.Context, e revision.Entry, target tree.Object) bool {
	t := b.applied[e.ID]
	if t == nil { // its kind was installed during the run, with another scope than the revision has assumed
		return false
	}
	plain := *t
	plain.resource = resourceOf(e)
	change, err := b.applyOffline(ctx, &plain, target)
	return err == nil && change.Action == resources.Unchanged
}
