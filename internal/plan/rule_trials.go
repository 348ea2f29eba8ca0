package plan

import (
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file has the server check the rest of a run before a write that restarts pods or cannot be undone.

// fewChanges is the number up to which all are tried before the first write. Beyond it,
// a harmless change that comes before every disrupting one is its own trial.
const fewChanges = 100

// planTrials decides which objects have to pass a dry run. A run that is held to a plan has made all of them already.
func planTrials(d *Draft) {
	isCarriedOut := !d.DryRun && !d.RestsOnCache && (d.HoldsLease || !d.hasSet())
	if !isCarriedOut || !d.Server.IsReal || d.Settings.HasPlan || d.plan.Continues || len(d.subjects) < 2 || len(d.problems) > 0 {
		return
	}
	parallel.Each(d.subjects, runtime.GOMAXPROCS(0), func(_ int, s *subject) { s.Disrupts = disrupts(d, s) })
	var changed []*subject
	if d.has(func(s *subject) bool { return s.Disrupts && s.Live != nil }) || d.has(func(s *subject) bool { return s.Disrupts }) && !isFirstInstall(d) {
		changed = changedSubjects(d)
	}
	if len(changed) < 2 {
		for _, s := range d.subjects {
			s.Disrupts = false
		}
		return
	}
	isReplaced := map[meta.ID]bool{}
	for _, s := range changed {
		isReplaced[s.ID] = isReplaced[s.ID] || s.IsReplaced
	}
	for _, s := range changed {
		s.Changes = true
		s.NeedsTrial = canBeTried(s) && !isReplaced[s.ID] && !slices.ContainsFunc(s.Holders(), func(holder meta.ID) bool { return isReplaced[holder] })
		s.IsTriedFirst = s.NeedsTrial && (len(changed) <= fewChanges || s.Disrupts || s.IsDelete() || stageOf(s.Object) >= workloads)
	}
}

func isFirstInstall(d *Draft) bool {
	if d.hasSet() {
		return d.installed != set.IsInstalled
	}
	return !d.has(func(s *subject) bool { return s.Live != nil && !s.ID.IsContainer() && !s.isOutsideSet() })
}

// canBeTried is false where the server's answer now says nothing of the write, and for a CRD that is too large to send twice.
func canBeTried(s *subject) bool {
	const mostValues = 500
	isPlain := s.Verb != Disown && s.Verb != Restart && !s.isForeign() && !s.IsRepeat && s.role.Previous < 0 && s.WasRead && !s.IsUnserved && !tree.Terminating(s.Live)
	return isPlain && (s.IsDelete() || !s.ID.Is(meta.CRDKind) || !tree.HasMoreValuesThan(s.Intent, mostValues))
}

func disrupts(d *Draft, s *subject) bool {
	switch {
	case s.Verb == Restart || s.IsForwardOnly:
		return !d.isUnchanged(s)
	case s.IsDelete():
		hasFinalizer := !s.ID.IsBuiltin() && len(tree.List(s.Live, "metadata", "finalizers")) > 0
		return s.deletesSomething() && (uses.RunsPods(s.ID) || s.ID.Data() != "" || s.Lost != "" || s.IsReplaced || hasFinalizer)
	case !s.isApply() && s.Verb != RunHook || s.HasSucceeded || s.Intent == nil:
		return false
	case s.Live == nil || s.RunsAnew():
		return runsToSuccess(s.ID) || s.Live != nil
	case s.MayRecreate, s.Intent["immutable"] == true && s.Live["immutable"] != true:
		return !d.isUnchanged(s)
	case s.ID.Is(meta.CRDKind):
		return schema.StorageVersion(s.Intent) != schema.StorageVersion(s.Live) && !d.isUnchanged(s)
	}
	fields := disruptingFields[s.ID.GroupKind().String()]
	if fields == nil || d.isUnchanged(s) || d.predict(s).err != nil {
		return false
	}
	target := d.predict(s).Object
	isScaledDown := tree.At(s.Live, "spec", "replicas") != nil && tree.Int(target, "spec", "replicas") < tree.Int(s.Live, "spec", "replicas")
	return isScaledDown || slices.ContainsFunc(merge.Fields(merge.Effective(merge.Changes(s.Live, target))), func(field string) bool { return merge.Overlaps(field, fields) })
}

// disruptingFields holds, by kind, the fields whose change restarts a container or goes only one way.
var disruptingFields = map[string][]string{
	"Deployment.apps":       {"spec.template", "spec.paused"},
	meta.StatefulSetKind:    {"spec.template", "spec.updateStrategy", "spec.ordinals", "spec.persistentVolumeClaimRetentionPolicy"},
	"DaemonSet.apps":        {"spec.template", "spec.updateStrategy"},
	"ReplicaSet.apps":       {},
	"ReplicationController": {},
	"Pod":                   {"spec"},
	meta.JobKind:            {"spec.suspend"},
	meta.ClaimKind:          {"spec"},
}
