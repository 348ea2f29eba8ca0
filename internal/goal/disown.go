package goal

import (
	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Disowning is the edit that frees a member of its set, and of davit.
type Disowning struct {
	Set set.Set
	// Manager is the field manager that made the object a member. Its fields pass to Heir, or to nobody if that is empty.
	Manager, Heir string
	// IsKept is true for a member that is not deleted. It loses only its references to Owners and, unless it StaysAMember, the set's marks.
	IsKept, StaysAMember bool
	Owners               []Owner
}

// Target returns live without davit's marks, or nil if there is nothing to do.
func (d Disowning) Target(live tree.Object) (tree.Object, error) {
	if !d.Set.IsLabelled(live) { // An earlier try has landed, or someone has freed it.
		return nil, nil
	}
	if d.StaysAMember {
		return WithoutOwners(live, d.Owners), nil
	}
	if d.IsKept {
		return d.Set.Unmark(WithoutOwners(live, d.Owners)), nil
	}
	if canary.Text(live) != "" {
		return nil, &errkind.ConflictError{ID: meta.IDOf(live), Reason: "a canary is in progress; promote or abort it first"}
	}
	target, err := merge.Disowned(live, d.Manager, d.Heir)
	if err != nil {
		return nil, errkind.NotValid("%w", err)
	}
	return d.Set.Unmark(target), nil
}

// WithHeir returns the edit that follows the disowning of earlier, if the server has dropped the heir's entry. When an entry names
// a version that is no longer served, a write leaves managedFields empty or, in Kubernetes 1.37, as they were.
func (d Disowning) WithHeir(earlier tree.Object) func(live tree.Object) (tree.Object, error) {
	return func(live tree.Object) (tree.Object, error) {
		if d.Heir == "" || live == nil || tree.UID(live) != tree.UID(earlier) {
			return nil, nil
		}
		entries := managed.Of(live)
		if len(entries) > 0 && !entries.Same(managed.Of(earlier)) {
			return nil, nil
		}
		disowned, err := d.Target(earlier)
		if err != nil || entries.Same(managed.Of(disowned)) {
			return nil, err
		}
		return managed.Of(disowned).Where(func(e *managed.Entry) bool { return e.APIVersion == live["apiVersion"] }).Store(live), nil
	}
}
