package plan

import (
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
)

// direct turns what has been decided into the plain data by which each object is written.
func direct(d *Draft) {
	for _, s := range d.subjects {
		s.Directive, s.OutlivesRun = d.directiveFor(s), s.outlivesRun()
		s.KeepsToLive = s.Verb == Delete || s.runsOnce() // The data guard and runOnce have judged what was read.
		s.OrphansPods = s.Update == policy.RecreateOrphan
		s.MayRecreate = s.OrphansPods || s.Update == policy.Recreate || d.Recreate && s.Update == ""
		s.OnlyIfAbsent = s.isForeign() && s.Update == policy.Never
		s.Unblocks = !s.isForeign() && s.ID.Is(meta.StatefulSetKind)
		s.ShouldBeMember = d.hasSet() && s.isApply() && !s.isOutsideSet()
		s.MayExpire = s.ID.Is(meta.JobKind) || s.HasSucceeded
		s.MayEndUnseen = goal.OnceDigest(s.Live) != "" && !meta.HasSucceeded(s.Live) && !meta.HasFailed(s.Live)
		s.PassesFieldsOn = s.MayRecreate && (s.OrphansPods || d.OrphansDependants || len(s.policy.Ignore) > 0)
		s.MakesNamespace = s.ID.Is(meta.NamespaceKind) && s.isApply() && s.Live == nil
		s.IsSecret, s.IsForwardOnly = s.ID.Is("Secret"), s.isForwardOnly()
		if crd := d.definitions[s.ID.GroupKind()]; crd != nil {
			s.Definition = crd.ID
		}
	}
}

func (d *Draft) directiveFor(s *subject) goal.Directive {
	if s.IsDelete() {
		return goal.Directive{ID: s.ID, Set: d.ownSet, IsGuarded: d.isJudged(s), HoldsNothing: s.Directive.HoldsNothing, AllowsDataLoss: d.AllowDataLoss}
	}
	directive := goal.Directive{
		ID: s.ID, IsUnseen: s.isForeign(), RunsHooks: d.HelmHooks, Set: d.Set,
		MustExist: s.HasSucceeded, AllowsDataLoss: d.AllowDataLoss,
		Predecessor: s.Directive.Predecessor, AdoptsPods: s.Directive.AdoptsPods, AwaitsVacancy: s.Directive.AwaitsVacancy, KeepsGrowth: d.Replay != nil,
		RestartMark: s.Directive.RestartMark, TakesFrom: s.Directive.TakesFrom, IsGuarded: s.Directive.IsGuarded || s.Verb == RunHook || s.IsSuperseded,
	}
	if directive.RerunsHook = s.rerunsHook(); !s.HasSucceeded {
		directive.OnceDigest, directive.WithholdsTimeToLive = s.SpecDigest, s.TimeToLive != nil
	}
	switch {
	case !d.hasSet():
	case s.isOutsideSet():
		directive.Membership = goal.Leave
	case s.remains():
		directive.Membership = goal.Join
	}
	// Otherwise the annotations hold as they are when the object is applied, which a wrapper may have changed.
	if s.isForeign() || s.policy.Update != "" || s.Update != "" || len(s.policy.Ignore) > 0 || s.isOutsideSet() || s.gainsAnnotations() {
		decided := s.policy
		decided.Update = s.Update
		directive.Policy = &decided
	}
	return directive
}

// gainsAnnotations reports whether a Policy option says something that is stored on the object.
func (s *subject) gainsAnnotations() bool {
	declared := s.declared.Policy
	return s.policy.Keep != declared.Keep || s.policy.ForwardOnly != declared.ForwardOnly || s.policy.Restart != declared.Restart
}

// passOnPredictions spares the write engine a second merge of each object that is known to be as declared.
func passOnPredictions(d *Draft) {
	for _, s := range d.where(func(s *subject) bool {
		return s.isApply() && s.Origin == Own && s.isDeclaration() && (!runsToSuccess(s.ID) || s.isNoOp)
	}) {
		if p := s.prediction; p != nil && p.err == nil && !p.Changed && !p.NeedsFacts && len(p.Warnings) == 0 && s.Live != nil {
			s.Directive.Unchanged = &goal.Unchanged{Intent: s.Intent, Live: s.Live}
		}
	}
}
