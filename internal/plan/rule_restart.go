package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file restarts a workload when the run changes settings that its containers get only at their start.

// settingsWrites holds the writes of each ConfigMap and Secret, in the order of the subjects.
type settingsWrites map[meta.ID][]int

func settingsWritesOf(d *Draft) settingsWrites {
	writes := settingsWrites{}
	for i, s := range d.subjects {
		isLastingHook := s.Verb == RunHook && s.Live != nil && strings.HasPrefix(s.event, "pre-") && !s.hook.DeleteOnSuccess
		if id := s.ID; uses.IsSettings(id) && (s.isApply() || s.deletesSomething() || isLastingHook) {
			id.Namespace = cmp.Or(id.Namespace, d.Namespace) // A foreign resource may not say.
			writes[id] = append(writes[id], i)
		}
	}
	return writes
}

// foresee returns some settings before and after the run. It is false if only the run itself can show the latter.
func (w settingsWrites) foresee(d *Draft, id meta.ID) (before, after tree.Object, isSure bool) {
	first, last := d.subjects[w[id][0]], d.subjects[w[id][len(w[id])-1]]
	if last.IsDelete() {
		return first.Live, nil, true
	}
	p := d.predict(last)
	if p.err != nil || first.IsHidden {
		return first.Live, first.Live, false
	}
	_, hasAnswered := d.facts.Wrappers[last.Entry]
	return first.Live, p.Object, last.Origin == Own || hasAnswered
}

// restartable returns the running workloads that stay. A set's count even where the run leaves them out, or cannot replay them.
func restartable(d *Draft) []*subject {
	workloads := d.where(func(s *subject) bool {
		isSpared := s.Verb == Keep && s.isMember && d.Replay != nil
		return s.ID.RollsOut() && (s.isApply() && s.role.Previous < 0 || isSpared) && (s.Live != nil || s.Directive.AdoptsPods)
	})
	return append(workloads, where(d.rest, func(s *subject) bool { return s.ID.RollsOut() })...)
}

// restartForSettings gives each restart to the apply of its workload, so that a template which changes anyway changes once.
// Where there is none, or it comes before the settings, the restart is a write of its own.
func restartForSettings(d *Draft) {
	writes := settingsWritesOf(d)
	ranks := sync.OnceValue(func() map[int]int { return Ranks(d.objects(), d.ordering()) })
	var separate []*subject
	for _, s := range restartable(d) {
		r := restartingOf(d, s, writes)
		if r == nil {
			continue
		}
		comesLater := func(id meta.ID) bool {
			return ranks()[writes[id][len(writes[id])-1]] >= ranks()[slices.Index(d.subjects, s)]
		}
		if !s.isApply() || s.isForeign() || len(d.problems) == 0 && slices.ContainsFunc(r.Settings, comesLater) {
			s = separateRestart(s)
			separate = append(separate, s)
		}
		s.Restarting = r
		foreseeRestart(d, s, writes)
	}
	d.subjects = append(d.subjects, separate...)
}

func separateRestart(workload *subject) *subject {
	s := newSubject(Declaration{ID: workload.ID, Verb: Restart}, NotQueued)
	s.Kind, s.Live, s.NoWait, s.policy.Restart = workload.Kind, workload.Live, workload.policy.NoWait, workload.policy.Restart
	return s
}

// restartingOf returns nil for a workload that is sure not to restart.
func restartingOf(d *Draft, s *subject, writes settingsWrites) *Restarting {
	mode := s.policy.Restart
	if !s.isDeclaration() {
		mode = cmp.Or(mode, policy.Restart(strings.TrimSpace(tree.Annotation(s.Live, policy.RestartAnnotation))))
	}
	if mode == policy.RestartNever {
		return nil
	}
	r := &Restarting{WithMounts: mode == policy.RestartAlways, Owed: owedRestart(d, s)}
	for _, id := range uses.SettingsOf(uses.PodSpec(s.Live), s.ID.Namespace) {
		if len(writes[id]) == 0 {
			continue
		}
		before, after, isSure := writes.foresee(d, id)
		isDeleted := isSure && after == nil
		switch {
		case isSure && len(uses.StaleKeys(uses.PodSpec(s.Live), id, before, after, r.WithMounts)) == 0:
		case isDeleted && !slices.Contains(uses.SettingsOf(s.templateToBe(), s.ID.Namespace), id): // A new template replaces the pods.
		case isDeleted && slices.Contains(uses.RequiredBy(s.templateToBe(), s.ID.Namespace), id): // No new pod could start.
		case mode == "" && after != nil && before != nil && marks.IsTendedByReloader(s.content(), after):
		default:
			r.Settings, r.FollowsDeletes = append(r.Settings, id), r.FollowsDeletes || isDeleted
		}
	}
	if len(r.Settings) == 0 && r.Owed == "" {
		return nil
	}
	r.Token = record.Digest(fmt.Append(nil, tree.UID(s.Live), tree.Int(s.Live, "metadata", "generation"), goal.RestartMark(s.Live), r.Owed))[:8]
	return r
}

func foreseeRestart(d *Draft, s *subject, writes settingsWrites) {
	cause := s.CauseOfRestart(func(id meta.ID) (before, after tree.Object) {
		before, after, _ = writes.foresee(d, id)
		return before, after
	})
	if cause == "" {
		return
	}
	s.Reason, s.Directive.RestartMark, s.prediction = ReasonToRestart(cause), s.Restarting.Mark(cause), nil
	toBe := s.Live
	if s.isApply() && d.predict(s).err == nil {
		toBe = d.predict(s).Object
	}
	switch {
	case canary.Text(s.Live) != "":
		d.refuse(s, &errkind.ConflictError{ID: s.ID, Reason: "a canary is in progress and this would change " + cause + " for all its pods; promote or abort it first"})
	case !replacesAllPods(toBe):
		s.Warnings = append(s.Warnings, "its update strategy or a pause holds pods back, and those keep the old "+cause+" until they are replaced")
	}
}

// owedRestart returns the cause of a restart that an open run has yet to make, though it has written the settings. It is "" if there is none.
func owedRestart(d *Draft, s *subject) string {
	for _, run := range slices.Backward(d.runs().Open) {
		r, isPlanned := run.Restarts[set.KeyOf(s.ID, "")]
		if isPlanned && r.Mark == goal.RestartMark(firstLive(s)) && !areSettingsAsTheyWere(d, r.Versions) {
			return r.Cause
		}
	}
	return ""
}

// firstLive returns the live object or, if an open run has deleted that to make it again, the deleted one.
func firstLive(s *subject) tree.Object {
	if s.Live == nil {
		return s.Directive.Predecessor
	}
	return s.Live
}

func areSettingsAsTheyWere(d *Draft, versions map[string]string) bool {
	found := 0
	for _, s := range d.where(func(s *subject) bool { return uses.IsSettings(s.ID) && s.role.Previous < 0 && s.WasRead && !s.IsRepeat }) {
		if version, isAmong := versions[set.KeyOf(s.ID, "")]; isAmong && version == tree.Version(s.Live) {
			found++
		}
	}
	return found == len(versions) && found > 0 && d.Server.IsReal
}

// noteRestarts adds the run's restarts to those of its earlier attempts.
func noteRestarts(d *Draft, run *set.Run) {
	writes := settingsWritesOf(d)
	for _, s := range d.where(func(s *subject) bool { return s.Restarting != nil }) {
		r := set.Restart{Cause: goal.CauseIn(s.ForeseenMark()), Mark: goal.RestartMark(firstLive(s))}
		if s.Restarting.Owed == "" {
			r.Versions = map[string]string{}
			for _, id := range s.Restarting.Settings {
				r.Versions[set.KeyOf(id, "")] = tree.Version(d.subjects[writes[id][0]].Live)
			}
		}
		restarts := map[string]set.Restart{}
		maps.Copy(restarts, run.Restarts)
		restarts[set.KeyOf(s.ID, "")], run.Restarts = r, restarts
	}
}

// restartedWorkloads returns those whose pods an undo may have to tell apart.
func restartedWorkloads(d *Draft) []*subject {
	mayBeUndone := !d.DryRun && !d.RestsOnCache && (d.HoldsLease || !d.hasSet() && !d.NoRollback)
	return d.where(func(s *subject) bool { return mayBeUndone && s.Restarting != nil && len(s.Restarting.Settings) > 0 })
}

func workloadsOf(subjects []*subject) (workloads []Workload) {
	for _, s := range subjects {
		workloads = append(workloads, s.Workload())
	}
	return workloads
}

func askForRestartedPods(d *Draft) Question {
	return unlessEmpty(AskLists(PodListings(workloadsOf(restartedWorkloads(d)))))
}

// countStarts notes which containers are running before the settings change.
func countStarts(d *Draft) {
	restarted := restartedWorkloads(d)
	workloads, isUnlisted := workloadsOf(restarted), map[string]bool{}
	pods := map[meta.ID][]Pod{}
	for _, listing := range PodListings(workloads) {
		found := d.facts.Lists[listing]
		isUnlisted[listing.Collection.Namespace] = isUnlisted[listing.Collection.Namespace] || found.Err != nil
		for _, pod := range PodsOf(workloads, found.Items) {
			pods[pod.Workload.ID] = append(pods[pod.Workload.ID], pod)
		}
	}
	for _, s := range where(restarted, func(s *subject) bool { return !isUnlisted[s.ID.Namespace] }) {
		s.Restarting.Starts = StartsOf(pods[s.ID])
	}
}
