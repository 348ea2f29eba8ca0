package goal

import (
	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/errkind"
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
}

// Target returns live without davit's marks, or nil if there is nothing to do.
func (d Disowning) Target(live tree.Object) (tree.Object, error) {
	if !d.Set.IsLabelled(live) { // An earlier try has landed, or someone has freed it.
		return nil, nil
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
