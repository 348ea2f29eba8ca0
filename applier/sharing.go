package applier

import "github.com/davit-k8s/davit/resources"

type (
	// TakeOver is [resources.TakeOver] for every apply, and may be given several times. With "helm" and a [Set],
	// the run also prunes the objects of the Helm release that the batch no longer declares. That release is the
	// one with the set's name, or else the one that most of the batch belongs to. Objects of other releases are
	// then not taken over.
	TakeOver string
	// Adopt is the [resources.Adoption] of every apply, as in Adopt(resources.AdoptUnowned). The default adopts
	// any object. If one object is refused, the run ends before any write.
	Adopt resources.Adoption
	// RespectOwners is [resources.RespectOwners] for every apply.
	RespectOwners bool
)

func (v TakeOver) to(o *Options) {
	if v != "" {
		o.TakeOver = append(o.TakeOver, string(v))
	}
}

func (v Adopt) to(o *Options)         { o.Adopt = resources.Adoption(v) }
func (v RespectOwners) to(o *Options) { o.RespectOwners = bool(v) }
