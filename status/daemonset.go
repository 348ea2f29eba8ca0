package status

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/daemon"
)

func (s *scene) daemonSet(ds *appsv1.DaemonSet) Report {
	if report, ok := s.unobserved(ds, ds.Status.ObservedGeneration); ok {
		return report
	}
	if ds.Status.DesiredNumberScheduled == 0 {
		return Report{Status: Active, Message: "no node is eligible to run its pods"}
	}
	revision := daemon.CurrentRevision(ds, s.Revisions)
	r := s.daemonReplicas(ds, revision)
	if s.skipNotReadyNodes {
		if report, ok := s.onReadyNodes(r); ok {
			return report
		}
	}

	var findings []finding
	placed := r.existing >= r.desired
	rolling := ds.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	// A surge adds pods beside the old ones, so every node has one though some are lacking.
	surging := rolling && r.updated < r.desired && s.atRest(r) && len(r.old) > 0
	if !placed || surging {
		findings = r.unlessMoving(s.refusedPods(ds, slices.Concat(r.current, r.old), changed(revision)))
	}
	if !rolling && r.updated < r.existing {
		findings = append(findings, onDelete(r, placed && s.atRest(s.withoutSkipped(r))))
	}
	return s.judgeReplicas(r, findings...)
}

func (s *scene) daemonReplicas(ds *appsv1.DaemonSet, revision *appsv1.ControllerRevision) replicas {
	r := replicas{
		desired:   ds.Status.DesiredNumberScheduled,
		existing:  ds.Status.CurrentNumberScheduled,
		uncounted: ds.Status.NumberMisscheduled,
		updated:   ds.Status.UpdatedNumberScheduled,
		available: ds.Status.NumberAvailable,
		minReady:  ds.Spec.MinReadySeconds,
	}
	// During a surge the controller counts the older of a node's two pods, so
	// a node is not both updated and available until that one has gone.
	r.complete = r.updated >= r.desired && r.available >= r.desired
	var hash string
	if revision != nil {
		hash = revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	}
	// Without the revisions, the counters may still show that there is only one.
	allCurrent := revision == nil && (ds.Generation <= 1 || r.updated >= r.existing && r.updated > 0)
	r.current, r.old = split(controlledBy(ds, s.Pods), func(pod *corev1.Pod) bool { return allCurrent || daemon.IsCurrent(ds, hash, pod) })
	return r
}

// changed returns when a revision became the current one. A rollback updates
// an old revision, and only its managed fields say when.
func changed(revision *appsv1.ControllerRevision) time.Time {
	if revision == nil {
		return time.Time{}
	}
	at := revision.CreationTimestamp.Time
	for _, entry := range revision.ManagedFields {
		if entry.Time != nil {
			at = later(at, entry.Time.Time)
		}
	}
	return at
}

// withoutSkipped takes out the pods on nodes that the judge is to leave out.
func (s *scene) withoutSkipped(r replicas) replicas {
	if !s.skipNotReadyNodes {
		return r
	}
	onReadyNode := func(pod *corev1.Pod) bool {
		_, down := s.nodeDown(daemon.NodeOf(pod))
		return !down
	}
	current := filter(r.current, onReadyNode)
	r.updated -= int32(len(r.current) - len(current))
	r.current, r.old = current, filter(r.old, onReadyNode)
	return r
}

// onReadyNodes reports a DaemonSet as active if only nodes that are not ready
// keep it from being so.
func (s *scene) onReadyNodes(r replicas) (Report, bool) {
	var skipped []finding
	nodes := make(map[string]bool)
	for _, pod := range slices.Concat(r.current, r.old) {
		node := daemon.NodeOf(pod)
		nodes[node] = true
		if since, down := s.nodeDown(node); down {
			f := nodeNotReady(since)
			f.pod, f.node = pod.Name, node
			skipped = append(skipped, f)
		}
	}
	rest := s.withoutSkipped(r)
	everyNodeHasPod := r.existing >= r.desired && int32(len(nodes)) >= r.desired+r.uncounted
	if len(skipped) == 0 || !everyNodeHasPod || len(rest.old) > 0 || len(rest.current) == 0 || !s.atRest(rest) {
		return Report{}, false
	}
	causes := group(skipped)
	left := causes[0].Nodes
	message := fmt.Sprintf("available on %s; left out %s: %s",
		plural(len(nodes)-len(left), "ready node"), plural(len(left), "NotReady node"), some(left))
	return Report{Status: Active, Message: message, Causes: causes}, true
}
