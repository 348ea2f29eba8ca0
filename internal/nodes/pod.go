package nodes

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const sandbox = ""

// podSync is one step of the kubelet on a copy of a pod.
type podSync struct {
	simulator *Simulator
	pod       *corev1.Pod
	now       metav1.Time
	retries   retries
	events    []event
}

func (p *podSync) advance(ctx context.Context) error {
	if p.finished() {
		return nil
	}
	p.admit()
	up, err := p.prepareSandbox(ctx)
	if err != nil {
		return err
	}
	if up {
		if err := p.advanceContainers(ctx); err != nil {
			return err
		}
	}
	if p.pod.Status.Phase = p.phase(); p.finished() {
		p.stopContainers()
	}
	p.setConditions(up)
	return nil
}

func (p *podSync) advanceContainers(ctx context.Context) error {
	initialized := p.conditionHolds(corev1.PodInitialized)
	for _, c := range p.containers() {
		if err := p.advanceContainer(ctx, c); err != nil {
			return err
		}
		if c.init && !initialized && !c.letsNextStart() {
			break
		}
	}
	return nil
}

func (p *podSync) admit() {
	status := &p.pod.Status
	status.ObservedGeneration = p.pod.Generation
	if status.StartTime != nil {
		return
	}
	status.StartTime = &p.now
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	reason := "ContainerCreating"
	if len(p.pod.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	status.InitContainerStatuses = waitingStatuses(p.pod.Spec.InitContainers, reason)
	status.ContainerStatuses = waitingStatuses(p.pod.Spec.Containers, reason)
}

func waitingStatuses(containers []corev1.Container, reason string) []corev1.ContainerStatus {
	var statuses []corev1.ContainerStatus
	for _, c := range containers {
		statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: waiting(reason, "")})
	}
	return statuses
}

// prepareSandbox reports whether the pod's volumes and network are set up.
func (p *podSync) prepareSandbox(ctx context.Context) (bool, error) {
	if p.conditionHolds(corev1.PodReadyToStartContainers) {
		return true, nil
	}
	if p.has(Hold) {
		return false, nil
	}
	reason := "FailedMount"
	problem, err := p.mountProblem(ctx)
	if err != nil {
		return false, err
	}
	if problem == "" && p.has(NoNetwork) {
		reason = "FailedCreatePodSandBox"
		problem = fmt.Sprintf("Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox %q: "+
			`plugin type="loopback" name="lo" failed (add): failed to find plugin "loopback" in path [/opt/cni/bin]`, hash(string(p.pod.UID)))
	}
	if problem != "" && !p.retries[sandbox].next.After(p.now.Time) {
		p.warn("", reason, problem)
		p.retries[sandbox] = attempt{next: p.now.Add(p.moment())}
	}
	return problem == "", nil
}

// stop ends a pod that is being deleted.
func (p *podSync) stop() {
	if p.finished() {
		return
	}
	p.admit()
	p.stopContainers()
	if p.pod.Status.Phase = corev1.PodFailed; p.allMain(container.succeeded) {
		p.pod.Status.Phase = corev1.PodSucceeded
	}
	p.setConditions(false)
}

func (p *podSync) stopContainers() {
	for _, c := range p.containers() {
		if c.status.State.Running != nil {
			p.normal(c.fieldPath(), "Killing", "Stopping container "+c.Name)
			p.exit(c, completed)
		}
	}
}

// loseContact does what the node lifecycle controller does. Container statuses stay as last reported.
func (p *podSync) loseContact() {
	if p.conditionHolds(corev1.PodReady) {
		p.setCondition(corev1.PodReady, false, "", "")
		p.warn("", "NodeNotReady", "Node is not ready")
	}
}

func (p *podSync) phase() corev1.PodPhase {
	never := p.pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	ended := func(c container) bool { return c.status.State.Terminated != nil }
	failedInit := func(c container) bool { return c.init && !c.sidecar() && ended(c) && !c.succeeded() }
	switch {
	case p.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && p.allMain(container.succeeded):
		return corev1.PodSucceeded
	case never && (p.allMain(ended) || slices.ContainsFunc(p.containers(), failedInit)):
		return corev1.PodFailed
	case p.allMain(container.hasRun):
		return corev1.PodRunning
	}
	return corev1.PodPending
}

func (p *podSync) finished() bool {
	return p.pod.Status.Phase == corev1.PodSucceeded || p.pod.Status.Phase == corev1.PodFailed
}

// containers returns the containers that have a status, init containers first.
func (p *podSync) containers() []container {
	var all []container
	add := func(specs []corev1.Container, statuses []corev1.ContainerStatus, init bool) {
		for i, spec := range specs {
			if at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name }); at >= 0 {
				c := container{Container: &specs[i], status: &statuses[at], init: init}
				c.behaviour = p.simulator.behaviourOf(p.pod, c)
				all = append(all, c)
			}
		}
	}
	add(p.pod.Spec.InitContainers, p.pod.Status.InitContainerStatuses, true)
	add(p.pod.Spec.Containers, p.pod.Status.ContainerStatuses, false)
	return all
}

func (p *podSync) allMain(holds func(container) bool) bool {
	return !slices.ContainsFunc(p.containers(), func(c container) bool { return !c.init && !holds(c) })
}

func (p *podSync) has(behaviour Behaviour) bool {
	return slices.ContainsFunc(p.containers(), func(c container) bool { return c.behaviour == behaviour })
}

// moment is how long a passing state lasts: with the default back-off, the second that a kubelet takes to look again.
func (p *podSync) moment() time.Duration {
	return p.simulator.backoff / 10
}

// backoff is the wait after the given number of failures. It doubles up to thirty times the first.
func (p *podSync) backoff(failures int32) time.Duration {
	return p.simulator.backoff * time.Duration(min(1<<min(max(failures-1, 0), 5), 30))
}

// describe names the pod as the kubelet's messages do.
func (p *podSync) describe() string {
	return fmt.Sprintf("%s_%s(%s)", p.pod.Name, p.pod.Namespace, p.pod.UID)
}
