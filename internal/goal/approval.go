package goal

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// Attempt is one target that an Apply has worked out, whether or not it went on to send it.
type Attempt struct {
	// Live is nil for a create.
	Live   tree.Object
	Target Target
}

// Approval holds the attempts of the dry run that was found to match a reviewed plan. An object can change
// after that, as while an earlier step is awaited, and a wrapper can apply something other than it shows.
type Approval struct{ Attempts []Attempt }

// Check refuses an attempt that would change more than the approved ones. a may be nil.
// isOwnerRenewed says that the run has recreated an owner of the object, whose UID no dry run could know.
func (a *Approval) Check(attempt Attempt, isOwnerRenewed bool) error {
	if a == nil || !attempt.Target.Changed {
		return nil
	}
	approved := map[string][]merge.Change{}
	for _, earlier := range a.Attempts {
		for _, change := range merge.Changes(earlier.Live, earlier.Target.Object) {
			approved[change.Path.String()] = append(approved[change.Path.String()], change)
		}
	}
	for _, change := range merge.Changes(attempt.Live, attempt.Target.Object) {
		field := change.Path.String()
		isAsApproved := func(planned merge.Change) bool {
			return change.HasSameValues(planned) || replacesNewDefault(attempt.Live, change, planned)
		}
		if isOwnerRenewed && merge.Within(field, "metadata.ownerReferences") || slices.ContainsFunc(approved[field], isAsApproved) {
			continue
		}
		return fmt.Errorf("%w: its write would change %s otherwise than planned", errkind.ErrStale, field)
	}
	return nil
}

// replacesNewDefault is true for a planned addition that finds a value which nobody has set, as after the run has given a CRD a default.
func replacesNewDefault(live tree.Object, change, planned merge.Change) bool {
	plannedFrom, plannedTo := planned.Values()
	_, to := change.Values()
	return plannedFrom == nil && tree.Equal(to, plannedTo) && len(managed.Of(live)) > 0 && !merge.IsManaged(live, change)
}
