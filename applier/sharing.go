package applier

import (
	"cmp"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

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

// managersToTakeOver returns the managers that a task's apply takes over.
func (b *batch) managersToTakeOver(t *task) []string {
	managers := b.TakeOver
	if b.replay != nil {
		managers = slices.Concat(managers, b.replay.superseded)
	}
	if b.helm.isOfOtherRelease(t.object.Live) {
		return slices.DeleteFunc(slices.Clone(managers), func(manager string) bool { return manager == marks.Helm })
	}
	return managers
}

func (b *batch) takeOverOptions(t *task) []resources.ApplyOption {
	var options []resources.ApplyOption
	for _, manager := range b.managersToTakeOver(t) {
		options = append(options, resources.TakeOver(manager))
	}
	return options
}

// checkAdoptions refuses the objects that the batch may not adopt. Each write checks again, and gives the warnings.
func (b *batch) checkAdoptions() []error {
	if b.Adopt == "" || b.Adopt == resources.AdoptAlways {
		return nil
	}
	var problems []error
	for _, t := range b.tasks {
		if !t.isApply() || t.intent() == nil || t.object.Observation {
			continue
		}
		sharing := write.Sharing{TakeOver: b.managersToTakeOver(t), Adopt: write.Adoption(b.Adopt)}
		if _, refusal := sharing.CheckAdoption(t.object.Live, t.intent(), cmp.Or(b.FieldManager, write.DefaultManager)); refusal != "" {
			problems = append(problems, t.refuse("", &caused{errors.New("conflict: " + refusal), &resources.ConflictError{ID: t.ID}}))
		}
	}
	return problems
}
