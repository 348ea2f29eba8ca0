package applier

import "github.com/davit-k8s/davit/resources"

type (
	// TakeOver is [resources.TakeOver] for every apply, and may be given several times. With "helm" and a [Set],
	// the run also prunes the objects of the Helm release that the batch no longer declares, and renames Helm's record of it. That release is the
	// one with the set's name, or else the one that most of the batch belongs to. Objects of other releases are
	// then not taken over.
	//
	// [Applier.Run] and [Rollback] take it. [Resume], [Abort] and [Disown] refuse it.
	TakeOver string
	// TakeFrom names another set, as NAME or NAMESPACE/NAME, whose members the run's [Set] may take. It may be given
	// several times. Each member that the batch declares moves, under the Leases of both sets, and an undo moves it
	// back. The other set then neither prunes it nor rolls it back, and is refused if it declares it again.
	//
	// It also stands for kubectl's ApplySet with a Secret or a ConfigMap of that name as its parent, and takes any ApplySet's ID.
	//
	// [Applier.Run] and [Rollback] take it. [Resume], [Abort] and [Disown] refuse it.
	TakeFrom string
	// Adopt is the [resources.Adoption] of every apply, as in Adopt(resources.AdoptNever). The default refuses an
	// object that another tool or a controller owns. If one object is refused, the run ends before any write.
	//
	// [Applier.Run] and [Rollback] take it. [Resume] and [Abort] refuse it.
	Adopt resources.Adoption
	// RespectOwners is [resources.RespectOwners] for every apply.
	//
	// [Applier.Run] and [Rollback] take it. [Resume] and [Abort] refuse it.
	RespectOwners bool
)

func (v TakeOver) to(o *Options) {
	if v != "" {
		o.TakeOver = append(o.TakeOver, string(v))
	}
}

func (v TakeFrom) to(o *Options)      { o.TakeFrom = append(o.TakeFrom, string(v)) }
func (v Adopt) to(o *Options)         { o.Adopt = resources.Adoption(v) }
func (v RespectOwners) to(o *Options) { o.RespectOwners = bool(v) }
