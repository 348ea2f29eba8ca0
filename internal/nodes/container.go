package nodes

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

type container struct {
	*corev1.Container
	status    *corev1.ContainerStatus
	init      bool
	behaviour Behaviour
}

type outcome struct {
	code            int32
	reason, message string
}

var (
	completed = outcome{reason: "Completed"}
	crashed   = outcome{code: CrashExitCode, reason: "Error", message: CrashMessage}
	oomKilled = outcome{code: 137, reason: "OOMKilled"}
)

func (c container) sidecar() bool {
	return c.init && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func (c container) hasRun() bool {
	return c.status.ContainerID != ""
}

func (c container) succeeded() bool {
	return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
}

// letsNextStart reports whether an init container no longer holds up the containers after it.
func (c container) letsNextStart() bool {
	return c.succeeded() || c.sidecar() && c.status.State.Running != nil
}

func (c container) fieldPath() string {
	if c.init {
		return "spec.initContainers{" + c.Name + "}"
	}
	return "spec.containers{" + c.Name + "}"
}

func (p *podSync) advanceContainer(ctx context.Context, c container) error {
	switch state := c.status.State; {
	case state.Running != nil:
		p.keepRunning(c)
	case !p.due(c):
	case state.Waiting != nil:
		return p.start(ctx, c)
	case c.succeeded() && !p.longLived(c), p.pod.Spec.RestartPolicy == corev1.RestartPolicyNever && !c.sidecar():
		// It has ended for good.
	case c.status.RestartCount == 0 || c.succeeded() || c.behaviour == Healthy:
		// The kubelet backs off only from the second crash on.
		return p.start(ctx, c)
	default:
		p.backOffRestart(c)
	}
	return nil
}

func (p *podSync) start(ctx context.Context, c container) error {
	if c.behaviour == Missing {
		p.failPull(c)
		return nil
	}
	p.normal(c.fieldPath(), "Pulled", fmt.Sprintf("Container image %q already present on machine", c.Image))
	problem, err := p.environmentProblem(ctx, c)
	if err != nil {
		return err
	}
	lifetime, err := c.lifetime(p.moment())
	if err != nil {
		problem = err.Error()
	}
	if problem != "" {
		p.warn(c.fieldPath(), "Failed", "Error: "+problem)
		p.enter(c, waiting("CreateContainerConfigError", problem), p.moment())
		return nil
	}
	if err := p.fillEnvironment(ctx, c); err != nil {
		return err
	}
	c.behaviour = p.simulator.behaviourOf(p.pod, c)
	p.normal(c.fieldPath(), "Created", "Created container: "+c.Name)
	p.normal(c.fieldPath(), "Started", "Started container "+c.Name)
	if c.hasRun() {
		c.status.RestartCount++
	}
	c.status.Image, c.status.Started = c.Image, new(true)
	c.status.ContainerID = containerID(p.pod, c.Name, c.status.RestartCount)
	p.enter(c, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: p.now}}, lifetime)
	p.keepRunning(c)
	return nil
}

// containerID identifies one run of a container. Runs count from zero.
func containerID(pod *corev1.Pod, name string, run int32) string {
	return "containerd://" + hash(string(pod.UID), name, strconv.Itoa(int(run)))
}

// lifetime is how long the container runs before it can crash.
func (c container) lifetime(moment time.Duration) (time.Duration, error) {
	if c.behaviour != CrashLate {
		return 0, nil
	}
	chosen := c.variable(ExitAfterVariable)
	if chosen == nil {
		return moment, nil
	}
	lifetime, err := time.ParseDuration(chosen.Value)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", ExitAfterVariable, err)
	}
	// Any time above zero makes the exit a step of its own, after the one that reports the container ready.
	return max(lifetime, time.Nanosecond), nil
}

// variable returns the container's environment variable of that name, or nil.
func (c container) variable(name string) *corev1.EnvVar {
	for i := range slices.Backward(c.Env) {
		if c.Env[i].Name == name {
			return &c.Env[i]
		}
	}
	return nil
}

func (p *podSync) keepRunning(c container) {
	c.status.ImageID = p.simulator.imageID(p.pod.Spec.NodeName, c.status.Image)
	// Reporting what the spec asks for acknowledges a resize in place.
	c.status.Resources, c.status.AllocatedResources = c.Resources.DeepCopy(), c.Resources.Requests
	switch b := c.behaviour; {
	case c.status.Image != c.Image:
		p.normal(c.fieldPath(), "Killing", fmt.Sprintf("Container %s definition changed, will be restarted", c.Name))
		p.exit(c, completed)
	case b == Crash, b == CrashOnce && c.status.RestartCount == 0, b == CrashLate && p.due(c):
		p.exit(c, crashed)
	case b == OOM:
		p.exit(c, oomKilled)
	case b == Unready:
		p.failProbe(c)
	case b == Endless, b == CrashLate, p.longLived(c):
		c.status.Ready = !c.init || c.sidecar()
	default:
		p.exit(c, completed)
	}
}

func (p *podSync) exit(c container, how outcome) {
	if c.variable(LogVariable) != nil {
		how.message = ""
	}
	p.enter(c, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: how.code, Reason: how.reason, Message: how.message,
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: p.now, ContainerID: c.status.ContainerID,
	}}, p.moment())
	c.status.Started, c.status.Ready = new(false), c.init && !c.sidecar() && c.succeeded()
}

func (p *podSync) backOffRestart(c container) {
	delay := p.backoff(c.status.RestartCount)
	p.warn(c.fieldPath(), "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Name, p.describe()))
	message := fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", delay, c.Name, p.describe())
	p.enter(c, waiting("CrashLoopBackOff", message), delay-p.moment())
}

func (p *podSync) failPull(c container) {
	cause := fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: %[1]s: not found", c.Image)
	a := p.retries[c.Name]
	if w := c.status.State.Waiting; w != nil && w.Reason == "ErrImagePull" {
		backingOff := fmt.Sprintf("Back-off pulling image %q", c.Image)
		p.normal(c.fieldPath(), "BackOff", backingOff)
		p.warn(c.fieldPath(), "Failed", "Error: ImagePullBackOff")
		p.enter(c, waiting("ImagePullBackOff", backingOff+": ErrImagePull: "+cause), p.backoff(a.pulls)-p.moment())
		return
	}
	a.pulls++
	p.retries[c.Name] = a
	p.normal(c.fieldPath(), "Pulling", fmt.Sprintf("Pulling image %q", c.Image))
	p.warn(c.fieldPath(), "Failed", fmt.Sprintf("Failed to pull image %q: %s", c.Image, cause))
	p.warn(c.fieldPath(), "Failed", "Error: ErrImagePull")
	p.enter(c, waiting("ErrImagePull", cause), p.moment())
}

// failProbe reports a failure each first back-off, which by default is a probe's default period.
func (p *podSync) failProbe(c container) {
	c.status.Ready = false
	if p.due(c) {
		p.warn(c.fieldPath(), "Unhealthy", "Readiness probe failed: dial tcp 127.0.0.1:1: connect: connection refused")
		p.enter(c, c.status.State, p.simulator.backoff)
	}
}

// enter puts the container in a state for at least the given time.
func (p *podSync) enter(c container, state corev1.ContainerState, stay time.Duration) {
	if c.status.State.Terminated != nil {
		c.status.LastTerminationState = c.status.State
	}
	c.status.State = state
	p.retries[c.Name] = attempt{next: p.now.Add(stay), behaviour: c.behaviour, pulls: p.retries[c.Name].pulls}
}

func (p *podSync) due(c container) bool {
	a := p.retries[c.Name]
	return a.behaviour != c.behaviour || !a.next.After(p.now.Time)
}

// longLived reports whether the container is meant to keep running, not to complete.
func (p *podSync) longLived(c container) bool {
	return c.sidecar() || !c.init && p.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}
