package resources

import "github.com/davit-k8s/davit/internal/goal"

// TakeOver names a field manager, such as "helm" or "kubectl", whose place davit takes. Apply removes the fields
// that this manager declared and that the value does not, and deletes the manager's entry in managedFields. What
// third parties own stays. Without the option such fields stay too, with a warning.
//
// "kubectl" stands for both its client-side and its server-side apply. To take over from several managers, give
// the option once for each.
//
// The name of the [FieldManager] itself is for a program that wrote its objects without davit until now. Give it with
// an object's first Apply: from then on, what that name has updated or patched counts as an edit through davit, and stays.
//
// [Resource.Apply] and [Edit] take it.
type TakeOver string

func (t TakeOver) toApply(o *ApplyOptions) {
	if t != "" {
		o.TakeOver = append(o.TakeOver, string(t))
	}
}

// Adoption says what Apply does with an object that exists and that its field manager has never
// applied. A refusal is [ErrConflict]. Its values are options.
//
// [Resource.Apply] and [Edit] take it.
type Adoption string

const (
	// AdoptAlways adopts any object, with a warning if that has another owner.
	AdoptAlways Adoption = "always"
	// AdoptUnowned is the default. It refuses an object that has a controller, or the marks of Helm, Argo CD, Flux
	// or kapp, unless [TakeOver] names that tool's field manager.
	AdoptUnowned Adoption = "unowned"
	// AdoptNever refuses every object that exists and that the field manager has never applied.
	AdoptNever Adoption = "never"
)

func (a Adoption) toApply(o *ApplyOptions) { o.Adopt = a }

// RespectOwners makes Apply share an object with server-side appliers as they do among themselves.
// Changing a field that one of them declares is [ErrConflict], unless [ForceConflicts] is given, and
// dropping such a field only gives up davit's claim. Without it davit's values win, with a warning.
//
// [Resource.Apply] and [Edit] take it.
type RespectOwners bool

func (r RespectOwners) toApply(o *ApplyOptions) { o.RespectOwners = bool(r) }

func (o ApplyOptions) sharing() goal.Sharing {
	return goal.Sharing{TakeOver: o.TakeOver, Adopt: goal.Adoption(o.Adopt), RespectOwners: o.RespectOwners}
}
