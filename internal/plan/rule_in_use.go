package plan

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file keeps a delete from taking from a pod what it needs to go on, or to start again.

// usable returns the judged deletes of what a pod may use.
func usable(d *Draft) []*subject {
	return d.where(func(s *subject) bool {
		isUsable := s.ID.Group == rbacGroup || slices.ContainsFunc([]string{"ConfigMap", "Secret", accountKind, meta.ClaimKind}, s.ID.Is)
		return isUsable && d.isJudged(s) && s.deletesSomething()
	})
}

func (s *subject) isStayingWorkload() bool { return uses.RunsPods(s.ID) && s.outlivesRun() }

// templateToBe returns the spec of the pods that a workload will start after the run, or nil.
func (s *subject) templateToBe() tree.Object {
	switch hasEnded := meta.HasSucceeded(s.Live) || meta.HasFailed(s.Live); {
	case s.HasSucceeded || hasEnded && !s.RunsAnew():
		return nil
	case !s.isApply() || s.Intent == nil || s.Update == policy.Never && s.Live != nil:
		return uses.PodSpec(s.Live)
	}
	return uses.PodSpec(s.Intent)
}

func keepInUse(s *subject, why string) {
	s.keep(why)
	s.isProtected, s.Lost = true, ""
}

// keepWhatTemplatesUse keeps what every new pod of a workload that stays will use, even by an optional reference.
func keepWhatTemplatesUse(d *Draft) {
	departing := usable(d)
	if len(departing) == 0 {
		return
	}
	users := map[meta.ID]meta.ID{}
	for _, s := range slices.Backward(d.where((*subject).isStayingWorkload)) {
		for _, id := range uses.UsedBy(s.templateToBe(), s.ID.Namespace) {
			users[id] = s.ID
		}
	}
	for _, s := range departing {
		if user, isUsed := users[s.ID]; isUsed {
			keepInUse(s, user.String()+" still uses it")
		}
	}
}

// possibleUsers returns the workloads that stay, and that are within reach of something which goes.
func possibleUsers(d *Draft) (workloads []Workload) {
	namespaces := sets.New[string]()
	for _, s := range usable(d) {
		if namespaces.Insert(s.ID.Namespace); s.ID.Group == rbacGroup {
			namespaces.Insert("") // A binding may name an account of any namespace.
		}
	}
	for _, s := range d.where(func(s *subject) bool {
		return s.isStayingWorkload() && s.Live != nil && namespaces.HasAny("", s.ID.Namespace)
	}) {
		workloads = append(workloads, s.Workload())
	}
	return workloads
}

func askForPods(d *Draft) Question {
	if !d.Server.Exists {
		return nil
	}
	return unlessEmpty(AskLists(PodListings(possibleUsers(d))))
}

// keepWhatPodsUse lets a run that waits delete such an object once the pod has gone. Any other run leaves it to a later one.
func keepWhatPodsUse(d *Draft) {
	workloads := possibleUsers(d)
	if len(workloads) == 0 {
		return
	}
	departing := usable(d)
	users := Users(objectsOf(departing), podsOrTemplates(d, workloads))
	for _, s := range departing {
		pods := users[s.ID]
		if at := slices.IndexFunc(pods, func(pod Pod) bool { return !d.Wait || s.NoWait || !mayGo(d, pod) }); at >= 0 {
			keepInUse(s, pods[at].WhyInUse())
		} else if len(pods) > 0 {
			s.IsInUse, d.plan.Workloads = true, workloads
		}
	}
}

// podsOrTemplates returns the pods of some workloads. Where those may not be listed, each live workload stands in for its own.
func podsOrTemplates(d *Draft, workloads []Workload) []Pod {
	var listed []tree.Object
	for _, listing := range PodListings(workloads) {
		found := d.facts.Lists[listing]
		switch listed = append(listed, found.Items...); {
		case apierrors.IsForbidden(found.Err):
			for _, s := range d.where(func(s *subject) bool {
				return s.isStayingWorkload() && s.Live != nil && s.ID.Namespace == listing.Collection.Namespace
			}) {
				listed = append(listed, s.Live)
			}
		case found.Err != nil:
			d.haltUnread(nil, fmt.Errorf("listing the pods that may use what is pruned: %w", found.Err))
		}
	}
	return PodsOf(workloads, listed)
}

// mayGo reports whether a pod is going, or may be replaced while the run waits for its workload.
func mayGo(d *Draft, pod Pod) bool {
	s := d.applied[pod.Workload.ID]
	return tree.Terminating(pod.Live) || s != nil && !s.NoWait && (replacesAllPods(s.Live) || !d.isUnchanged(s))
}

func replacesAllPods(workload tree.Object) bool {
	strategy := tree.Map(workload, "spec", "updateStrategy")
	isHeld := strategy["type"] == "OnDelete" || tree.Int(strategy, "rollingUpdate", "partition") > 0 || tree.At(workload, "spec", "paused") == true
	return meta.IDOf(workload).RollsOut() && !isHeld
}

// awaitPodsOfDeleted makes a run that waits see the pods of each deleted workload stop. They outlast their workload.
func awaitPodsOfDeleted(d *Draft) {
	if !d.Wait || d.OrphansDependants || !d.Server.IsReal {
		return
	}
	isKnown := map[meta.ID]bool{}
	for _, s := range d.subjects {
		mayHavePods := s.Live != nil || d.plan.Continues || len(d.applied) == 0
		s.StopsPods, isKnown[s.ID] = s.IsDelete() && uses.RunsPods(s.ID) && !s.isForeign() && !s.NoWait && !s.IsReplaced && mayHavePods, true
	}
	if !d.plan.Continues {
		return
	}
	for _, id := range d.facts.Set.List.Where(set.Standing.IsMember) {
		if uses.RunsPods(id) && !isKnown[id] && wasDeletedByOpenRun(d, id) {
			d.departed = append(d.departed, id)
		}
	}
}

// wasDeletedByOpenRun tells such a member from one that has moved to another set, which the run has not read.
func wasDeletedByOpenRun(d *Draft, id meta.ID) bool {
	return slices.Contains(d.open.continued.Stopping, set.KeyOf(id, ""))
}
