package survey

import (
	"cmp"
	"context"
	"errors"
	"slices"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

// unserved returns what an error says of a kind, which is nothing unless the server lacks it.
func unserved(err error) plan.Resolution {
	if !errors.Is(err, jujuerrors.NotSupported) {
		return plan.Resolution{}
	}
	found := plan.Resolution{Unserved: err}
	if detail, ok := errors.AsType[*kube.UnservedError](err); ok && len(detail.Served) > 0 {
		found.OtherVersion = detail.Served[0]
	}
	return found
}

func (v *surveyor) resolveKinds(ctx context.Context, kinds plan.AskKinds) error {
	found := make([]plan.Resolution, len(kinds))
	err := parallel.EachErr(kinds, v.Concurrency, func(i int, gvk schema.GroupVersionKind) error {
		kind, err := v.API.Resolve(ctx, gvk)
		if found[i] = unserved(err); found[i].Unserved != nil {
			return nil
		}
		found[i].Kind = kind
		return err
	})
	for i, gvk := range kinds {
		v.facts.Kinds[gvk] = found[i]
	}
	return err
}

func (v *surveyor) resolveNames(ctx context.Context, names plan.AskKindNames) {
	for _, name := range names {
		kind, err := v.API.KindNamed(ctx, name)
		v.facts.KindNames[name] = plan.Resolution{Kind: kind, Unserved: err}
	}
}

// noteKind keeps the kind in which objects have been listed.
func (v *surveyor) noteKind(kind meta.Kind) {
	v.facts.Kinds[kind.GroupVersionKind] = plan.Resolution{Kind: kind}
}

func (v *surveyor) noteObject(ref meta.Ref, obj tree.Object, err error) {
	v.facts.Objects[ref] = plan.Found{Object: obj, Err: err, Resolution: unserved(err)}
}

func (v *surveyor) readEach(ctx context.Context, refs plan.AskObjects) {
	found := make([]observe.Found, len(refs))
	parallel.Each(refs, v.Concurrency, func(i int, ref meta.Ref) { found[i].Object, found[i].Err = v.API.Find(ctx, ref) })
	for i, ref := range refs {
		v.noteObject(ref, found[i].Object, found[i].Err)
	}
}

// readBatch reads the set, and then those of the queued objects that are not among its members.
func (v *surveyor) readBatch(ctx context.Context, q plan.AskBatch) error {
	if v.Set != nil {
		if err := v.readSet(ctx, q.Refs); err != nil {
			return err
		}
	}
	var unread []meta.Ref
	for _, ref := range q.Refs {
		if obj := v.facts.Set.Labelled[ref.ID()]; obj != nil && tree.GVK(obj) == ref.GroupVersionKind {
			v.noteObject(ref, obj, nil)
		} else {
			unread = append(unread, ref)
		}
	}
	for i, found := range observe.FindBatch(ctx, v.API, unread, v.Concurrency-v.readAheadForGuard(ctx, q.Doomed)) {
		v.noteObject(unread[i], found.Object, found.Err)
	}
	return nil
}

func (v *surveyor) readSet(ctx context.Context, queued []meta.Ref) (err error) {
	if v.YieldsToLease {
		if isTaken, err := v.Set.IsTaken(ctx); err != nil || isTaken {
			return cmp.Or(err, ErrBusy)
		}
	}
	versions := map[schema.GroupKind]meta.Kind{}
	for _, ref := range slices.Backward(queued) {
		versions[ref.GroupKind()] = ref.Kind
	}
	read := v.Set.Read
	if v.MayLackRights {
		read = v.Set.ReadPermitted
	}
	v.facts.Set, err = read(ctx, versions)
	for _, kind := range v.facts.Set.Versions {
		v.noteKind(kind)
	}
	return err
}

func (v *surveyor) list(ctx context.Context, listings plan.AskLists) {
	for i, found := range List(ctx, v.API, listings, v.Concurrency) {
		v.facts.Lists[listings[i]] = found
	}
}

// List returns the answer to each of some lists.
func List(ctx context.Context, api *kube.API, listings []plan.Listing, concurrency int) []plan.Listed {
	found := make([]plan.Listed, len(listings))
	parallel.Each(listings, concurrency, func(i int, l plan.Listing) {
		page, err := api.List(ctx, l.Collection.Kind, l.Collection.Namespace, metav1.ListOptions{LabelSelector: l.Selector})
		found[i] = plan.Listed{Items: page.Items, Err: err}
	})
	return found
}
