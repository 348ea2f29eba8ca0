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
		s.MayEndUnseen = goal.OnceDigest(s.Live) != "" && !meta.HasSucceeded(s.Live) && !meta.HasFailed(s.Live) && !d.DeleteSet
		s.PassesFieldsOn = s.MayRecreate && (s.OrphansPods || d.OrphansDependants || len(s.policy.Ignore) > 0)
		s.MakesNamespace = s.ID.Is(meta.NamespaceKind) && s.isApply() && s.Live == nil
		s.SharesQuota = s.ID.Is("Secret")
		if crd := d.definitions[s.ID.GroupKind()]; crd != nil {
			s.Definition = crd.ID
		}
	}
}

func (r *Request) directiveFor(s *subject) goal.Directive {
	if s.IsDelete() {
		return goal.Directive{ID: s.ID, IsGuarded: s.declared.IsSynced, AllowsDataLoss: r.AllowDataLoss}
	}
	directive := goal.Directive{
		ID: s.ID, IsUnseen: s.isForeign(), RunsHooks: r.HelmHooks, Set: r.Set,
		MustExist: s.HasSucceeded, IsAutoscaled: s.Directive.IsAutoscaled, AllowsDataLoss: r.AllowDataLoss,
		Predecessor: s.Directive.Predecessor, AdoptsPods: s.Directive.AdoptsPods, AwaitsVacancy: s.Directive.AwaitsVacancy, KeepsGrowth: r.Replay != nil,
	}
	if !s.HasSucceeded {
		directive.OnceDigest, directive.WithholdsTimeToLive = s.SpecDigest, s.TimeToLive != nil
	}
	switch {
	case !r.hasSet():
	case s.isOutsideSet():
		directive.Membership = goal.Leave
	case s.remains():
		directive.Membership = goal.Join
	}
	// Otherwise the annotations hold as they are when the object is applied, which a wrapper may have changed.
	if s.isForeign() || s.policy.Update != "" || s.Update != "" || len(s.policy.Ignore) > 0 || s.isOutsideSet() {
		decided := s.policy
		decided.Update = s.Update
		directive.Policy = &decided
	}
	return directive
}
