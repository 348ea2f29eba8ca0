package nodes

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/kubernetes"
)

const (
	// settledRestarts is how often a container has restarted when Settle leaves it in its crash loop.
	settledRestarts = 2
	// settledUptime is how long the containers of a pod that Settle leaves ready have been running.
	settledUptime = time.Hour
)

// NewPassive returns a simulator that adds no node, watches nothing and needs no Stop.
// It serves [Simulator.Settle] and [Simulator.Log], and reads Secrets, ConfigMaps and pods through client.
func NewPassive(client kubernetes.Interface) *Simulator {
	return newSimulator(client, Options{})
}

// Settle sets a pod's status to the one that it would reach and keep, with no wait, and returns the events on the way there.
// It leaves alone a pod whose status came from somewhere else.
func (s *Simulator) Settle(ctx context.Context, pod *corev1.Pod) ([]*corev1.Event, error) {
	if pod.Status.Phase != "" && pod.Status.HostIP != hostIP {
		return nil, nil
	}
	p := s.newPodSync(pod)
	p.pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	p.now = p.now.Rfc3339Copy()
	for !slices.ContainsFunc(p.containers(), container.isBackingOff) {
		before, eventsBefore := p.pod.Status.DeepCopy(), len(p.events)
		clear(p.retries) // Every wait is over.
		if err := p.advance(ctx); err != nil {
			return nil, err
		}
		if equality.Semantic.DeepEqual(before, &p.pod.Status) {
			p.events = p.events[:eventsBefore]
			break
		}
	}
	p.backdate()
	pod.Status = p.pod.Status
	return p.eventObjects(), nil
}

// isBackingOff reports whether a container is in the state that a lasting failure keeps coming back to.
func (c container) isBackingOff() bool {
	if c.status.State.Waiting == nil {
		return false
	}
	switch c.status.State.Waiting.Reason {
	case "ImagePullBackOff":
		return c.behaviour == Missing
	case "CrashLoopBackOff":
		return c.status.RestartCount >= settledRestarts && slices.Contains([]Behaviour{Crash, CrashLate, OOM}, c.behaviour)
	}
	return false
}

// backdate makes the containers that have just become ready old, so that nobody waits to see whether they stay up.
func (p *podSync) backdate() {
	for _, c := range p.containers() {
		if running := c.status.State.Running; running != nil && c.status.Ready && running.StartedAt.Equal(&p.now) {
			running.StartedAt.Time = p.now.Add(-settledUptime)
		}
	}
}

func (p *podSync) eventObjects() []*corev1.Event {
	var objects []*corev1.Event
	for i, e := range p.events {
		if slices.Index(p.events, e) == i {
			objects = append(objects, &corev1.Event{
				InvolvedObject: *referenceTo(p.pod, e), Type: e.eventType, Reason: e.reason, Message: e.message,
				Source:         corev1.EventSource{Component: "kubelet", Host: p.pod.Spec.NodeName},
				FirstTimestamp: p.now, LastTimestamp: p.now, Count: 1,
			})
		}
	}
	return objects
}
