package goal

import (
	"cmp"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Directive is what a batch or a rollout has decided for one object. It is plain
// data, and travels in the context, past any wrapper. Its zero value decides nothing.
type Directive struct {
	// ID names the object. Without a namespace it names one in any.
	ID meta.ID
	// Policy stands in for the annotations. It may be nil.
	Policy *policy.Policy
	// IsUnseen is true if the batch could not see the declaration, so Policy holds only what its options say.
	IsUnseen bool
	// RunsHooks is true in a batch that runs Helm's hooks.
	RunsHooks bool

	// Set is the run's set, if it has one. An object of another set is refused.
	Set        set.Set
	Membership Membership
	// TakesFrom is the ID of the one other set that the object may be taken from, or empty.
	TakesFrom string
	// MustExist refuses a create. It is for a Job that has succeeded, which its time to live may remove at any moment.
	MustExist bool
	// OnceDigest is left on a Job that is to run once, so that any later run can tell for which declaration it has succeeded.
	OnceDigest string
	// WithholdsTimeToLive leaves that out of a Job, which would otherwise go before its outcome is stored.
	WithholdsTimeToLive bool
	// AwaitsVacancy lets the Apply wait for an object that an open run has deleted to go.
	AwaitsVacancy bool
	// Predecessor is the object that an open run has deleted to recreate it, or nil. AdoptsPods is true if its pods have stayed.
	Predecessor tree.Object
	AdoptsPods  bool
	// KeepsGrowth leaves a quantity that cannot shrink as large as it is, whoever has raised it.
	KeepsGrowth bool
	// RestartMark restarts the pods of a workload. It is empty to leave them alone.
	RestartMark string
	// KeepsRestart makes the undo of a workload's write leave its mark.
	KeepsRestart bool
	// Canary is nil unless the Apply is a canary's own.
	Canary *Canary

	// Unchanged spares the Apply a merge that its run has made already. It may be nil.
	Unchanged *Unchanged
	// NotesAttempts makes the write engine note each [Attempt] in the run's journal.
	NotesAttempts bool
	// Approved holds the Apply to what a reviewed plan shows. It is nil without one.
	Approved *Approval

	// IsGuarded is true if the batch has judged what the write would destroy. Such a delete still spares an object that [WhyProtected] names by then.
	IsGuarded bool
	// RerunsHook is true for a hook's Job or Pod, which takes the place of its earlier run even if it is kept.
	RerunsHook bool
	// MayBeOutdated is true if the run has waited since it judged that.
	MayBeOutdated bool
	// HoldsNothing is true for the delete of a Namespace or a CRD that takes along only what the run deletes anyway.
	HoldsNothing bool
	// AllowsDataLoss is true for a delete in a batch that may destroy data.
	AllowsDataLoss bool
}

// Unchanged is a declaration, and a live object that is just as declared.
type Unchanged struct{ Intent, Live tree.Object }

// Holds reports whether the Apply of an intent to live is known to change nothing. u may be nil.
func (u *Unchanged) Holds(intent, live tree.Object) bool {
	return u != nil && tree.Identical(u.Live, live) && tree.Equal(u.Intent, intent)
}

// Membership is what an Apply does to the marks of a set.
type Membership string

// By default the marks stay as they are.
const (
	Join  Membership = "join"
	Leave Membership = "leave"
)

// IsFor reports whether the directive names an object.
func (d Directive) IsFor(id meta.ID) bool {
	if d.ID.Namespace == "" {
		id.Namespace = ""
	}
	return d.ID == id
}

// policyFor returns the policy that holds for a declaration.
func (d Directive) policyFor(intent tree.Object) (policy.Policy, []string, error) {
	p, warnings, err := policy.Of(intent)
	switch {
	case err != nil:
		return p, nil, errkind.NotValid("%w", err)
	case d.Policy != nil && !d.IsUnseen:
		return *d.Policy, warnings, nil
	case d.Policy != nil:
		p.Update, p.Shared, p.Ignore = cmp.Or(d.Policy.Update, p.Update), p.Shared || d.Policy.Shared, slices.Concat(p.Ignore, d.Policy.Ignore)
		p.Keep, p.ForwardOnly, p.Restart = p.Keep || d.Policy.Keep, p.ForwardOnly || d.Policy.ForwardOnly, cmp.Or(d.Policy.Restart, p.Restart)
	}
	if p.Update == policy.Once {
		return p, nil, errkind.NotValid("it can run once only in a set, which remembers that it has")
	}
	return p, warnings, nil
}

var errRanBefore = errors.New("it has run to success before, and has gone since it was read")

// amend has the last word on what is stored, outside the intent and the record. It returns target to change nothing.
func (d Directive) amend(id meta.ID, live, target tree.Object) (tree.Object, error) {
	if d.MustExist && live == nil {
		return nil, errRanBefore
	}
	if err := d.CheckRival(live); err != nil {
		return nil, err
	}
	switch target = WithRestartMark(d.amendJob(target), d.RestartMark); {
	case d.Membership == Join && !policy.IsShared(target):
		if target = d.Set.Mark(target); d.TakesFrom != "" && d.Set.Rival(live) != "" {
			target = tree.With(target, d.TakesFrom, "metadata", "annotations", stored.TakenFromAnnotation)
		}
	case d.Membership != "":
		target = d.Set.Unmark(target)
	}
	if d.Canary != nil {
		return d.Canary.amend(live, target)
	}
	return containCanary(id, live, target)
}

// CheckRival refuses an object that belongs to another set. Outside a set, any object passes.
func (d Directive) CheckRival(live tree.Object) error {
	if rival := d.Set.Rival(live); d.Set.ID != "" && rival != "" && tree.Label(live, stored.PartOfLabel) != d.TakesFrom {
		rival = printable.Escape(rival)
		return &errkind.ConflictError{ID: meta.IDOf(live), Reason: "it belongs to set " + rival + "; --take-from " + rival + " (the option TakeFrom) moves it"}
	}
	return nil
}
