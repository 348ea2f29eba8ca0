package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/status"
)

const (
	reasonNodeNotReady = "NodeNotReady"
	reasonNoPod        = "NoPod"
	reasonOutdated     = "Outdated"
	reasonMinReady     = "MinReadySeconds"
	// podsExplained bounds the pods whose events are read at a time.
	podsExplained = 3
)

// explainer returns what is wrong with the pods of the current revision.
type explainer func(*Snapshot) []status.Cause

func withoutEvents(s *Snapshot) []status.Cause { return s.causes }

// withEvents also finds what only events tell: a pod that cannot be created,
// and a volume or a sandbox that cannot be set up.
func (c *call) withEvents(ctx context.Context) explainer {
	return func(s *Snapshot) []status.Cause {
		related, subjects := status.Related{Revisions: s.revisions}, []string{s.ID.Name}
		var current []*corev1.Pod
		for _, n := range s.Nodes {
			if n.Object != nil {
				related.Nodes = append(related.Nodes, n.Object)
			}
		}
		for _, sl := range s.slots {
			for _, p := range sl.pods {
				if related.Pods = append(related.Pods, p.Object); p.Current {
					current = append(current, p.Object)
				}
				if p.Current && !p.Ready && sl.isUp() && len(subjects) <= podsExplained {
					subjects = append(subjects, p.Name)
				}
			}
		}
		related.Events = c.eventsAbout(ctx, s.ID.Namespace, subjects)
		refusals := filter(status.Compute(s.facts.object, related, s.at).Causes, func(c status.Cause) bool { return c.Reason == "FailedCreate" })
		return append(refusals, status.PodCauses(current, related, s.at)...)
	}
}

// whyNot says why some slots do not run the current revision well. causes are those of an explainer.
func (s *Snapshot) whyNot(slots []slot, causes []status.Cause) []status.Cause {
	if len(slots) == 0 {
		return nil
	}
	why := restrict(causes, slots)
	explained := map[string]bool{}
	for _, c := range why {
		for _, name := range *s.workload.slotsIn(&c) {
			explained[name] = true
		}
	}
	for _, sl := range slots {
		if explained[sl.name] {
			continue
		}
		cause := s.plainCause(sl)
		i := slices.IndexFunc(why, func(c status.Cause) bool { return c.Reason == cause.Reason && c.Message == cause.Message })
		if i < 0 {
			i, why = len(why), append(why, cause)
		}
		names := s.workload.slotsIn(&why[i])
		*names = append(*names, sl.name)
	}
	return why
}

// restrict keeps of the causes what concerns the slots, or no pod in particular.
func restrict(causes []status.Cause, slots []slot) []status.Cause {
	nodes, pods := make(map[string]bool, len(slots)), make(map[string]bool, len(slots))
	for _, sl := range slots {
		for _, p := range sl.pods {
			nodes[daemon.NodeOf(p.Object)], pods[p.Name] = true, !p.Terminating
		}
	}
	var kept []status.Cause
	for _, c := range causes {
		general := len(c.Nodes)+len(c.Pods) == 0
		c.Nodes = filter(c.Nodes, func(name string) bool { return nodes[name] })
		c.Pods = filter(c.Pods, func(name string) bool { return pods[name] })
		if general || len(c.Pods) > 0 {
			kept = append(kept, c)
		}
	}
	return kept
}

// plainCause is for a slot in which no pod of the current revision has a complaint.
func (s *Snapshot) plainCause(sl slot) status.Cause {
	cause := status.Cause{Status: status.Waiting}
	switch pod := sl.pod(); {
	case sl.down:
		cause = status.Cause{Status: status.Blocked, Class: status.ClassCapacity, Reason: reasonNodeNotReady, Message: "the node is not ready"}
	case pod == nil:
		cause.Reason, cause.Message = reasonNoPod, "there is no pod yet"
	case pod.Terminating:
		cause.Reason, cause.Message = "Terminating", cmp.Or(pod.Message, "the pod is shutting down")
	case !sl.wanted:
		cause.Reason, cause.Message = "Unwanted", "the controller has yet to remove the pod"
	case !pod.Current && !pod.Available && pod.Reason != "":
		cause.Reason, cause.Message = reasonOutdated, "the pod is of an older revision, and is not ready: "+pod.Message
	case !pod.Current && heldByOnDelete(s.raw):
		cause.Reason, cause.Message = reasonOutdated, "the pod is of an older revision, and under OnDelete stays until it is deleted"
	case !pod.Current:
		cause.Reason, cause.Message = reasonOutdated, "the pod is of an older revision"
	case pod.Reason == wait.ReasonUnsteady:
		cause.Reason, cause.Message = pod.Reason, pod.Message
	default:
		cause.Reason, cause.Message = reasonMinReady, fmt.Sprintf("the pod has not been ready for %ds yet", s.facts.minReadySeconds)
	}
	return cause
}

// failures returns what is wrong with the current revision beyond doubt: a
// container that the kubelet will not start as it is, or a pod that has failed.
// A single exit is not, since the restart may go well.
func (s *Snapshot) failures() []status.Cause {
	type complaint struct{ pod, reason string }
	certain := map[complaint]bool{}
	live := s.slotsWhere(slot.isUp)
	for _, sl := range live {
		for _, p := range sl.pods {
			certain[complaint{p.Name, p.Reason}] = p.Object.Status.Phase == corev1.PodFailed
			for _, c := range p.Containers {
				if c.State == "waiting" {
					certain[complaint{p.Name, c.Reason}] = true
				}
			}
		}
	}
	return filter(restrict(s.causes, live), func(c status.Cause) bool {
		return c.Status == status.Error && slices.ContainsFunc(c.Pods, func(pod string) bool { return certain[complaint{pod, c.Reason}] })
	})
}

// allowance is how many restarts of one container are put up with, beyond those that were forgiven.
type allowance struct{ limit, forgiven int32 }

// coversNext reports whether a container that has exited may restart once more. One
// that has not run since its restarts were forgiven still has the failure that paused the canary.
func (a allowance) coversNext(c corev1.ContainerStatus) bool {
	hasExited := c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	stillFails := a.forgiven > 0 && c.RestartCount == a.forgiven
	return hasExited && !stillFails && c.RestartCount-a.forgiven < a.limit
}

// restartsWithin reports whether a cause is only the exits of containers that the kubelet will restart within the allowance.
func (s *Snapshot) restartsWithin(a allowance, cause status.Cause) bool {
	if cause.Class != status.ClassCrash || cause.Container == "" {
		return false
	}
	return !slices.ContainsFunc(s.Pods(), func(p Pod) bool {
		isBeyond := func(c corev1.ContainerStatus) bool { return c.Name == cause.Container && !a.coversNext(c) }
		_, affected := slices.BinarySearch(cause.Pods, p.Name)
		return affected && (p.Object.Status.Phase == corev1.PodFailed || slices.ContainsFunc(containerStatuses(p.Object), isBeyond))
	})
}

// restartsOver returns a cause if a container of the current revision has
// restarted more often than limit, beyond the restarts that were forgiven.
func (s *Snapshot) restartsOver(limit, forgiven int32) []status.Cause {
	var causes []status.Cause
	for _, p := range s.Pods() {
		for _, c := range containerStatuses(p.Object) {
			if !p.Current || p.Terminating || c.RestartCount-forgiven <= limit {
				continue
			}
			message := fmt.Sprintf("container %s has restarted %s, and the limit is %d", c.Name, plural(int(c.RestartCount), "time"), limit)
			if last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); last != nil {
				message += fmt.Sprintf("; it last exited with code %d %s", last.ExitCode, oneLine("("+last.Reason+") "+last.Message))
			}
			if len(causes) == 0 {
				causes = []status.Cause{{Reason: ReasonRestarts, Message: message, Status: status.Error, Class: status.ClassCrash, Container: c.Name}}
			}
			causes[0].Pods, causes[0].Nodes = append(causes[0].Pods, p.Name), append(causes[0].Nodes, daemon.NodeOf(p.Object))
			break
		}
	}
	return causes
}

// mostRestarts returns the highest count among the containers of the current revision.
func (s *Snapshot) mostRestarts() (most int32) {
	for _, p := range filter(s.Pods(), func(p Pod) bool { return p.Current }) {
		for _, c := range containerStatuses(p.Object) {
			most = max(most, c.RestartCount)
		}
	}
	return most
}
