package nodes

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Behaviour is what a container does. An image asks for one with a tag that is its value, or that ends
// in a hyphen and its value.
type Behaviour string

const (
	// Healthy starts and is ready at once, or completes if it is meant to.
	Healthy Behaviour = "healthy"
	// Missing cannot be pulled: ErrImagePull and ImagePullBackOff take turns.
	Missing Behaviour = "missing"
	// Crash exits with [CrashExitCode] and [CrashMessage] before it is ever seen running.
	Crash Behaviour = "crash"
	// CrashLate is running and ready for a moment before each crash, so its pod counts as available in between.
	CrashLate Behaviour = "crash-late"
	// CrashOnce crashes on its first run only.
	CrashOnce Behaviour = "crash-once"
	// OOM is killed for its memory before it is ever seen running.
	OOM Behaviour = "oom"
	// Unready runs and fails its readiness probe.
	Unready Behaviour = "unready"
	// Endless is ready and never completes, in a Job or as an init container too.
	Endless Behaviour = "endless"
	// Hold keeps the pod in ContainerCreating, with no event.
	Hold Behaviour = "hold"
	// NoNetwork keeps the pod in ContainerCreating, with FailedCreatePodSandBox events.
	NoNetwork Behaviour = "no-network"
	// Linger is healthy, but the deletion of its pod is not confirmed.
	Linger Behaviour = "linger"
)

// What a crashed container leaves in its status.
const (
	CrashExitCode = 3
	CrashMessage  = "config key missing\n"
)

// A container's environment can say more about what it does. A change to it is a change to the pod's
// template, as a change to the image is.
const (
	// ExitAfterVariable holds a duration, such as "0s" or "2.5s". A container that would be healthy starts,
	// is ready, and exits with [CrashExitCode] after that time, in every run. It is always seen ready first.
	ExitAfterVariable = "DAVIT_TEST_EXIT_AFTER"
	// LogVariable holds the lines that the container prints last in a run that fails. It may come from a
	// Secret's key. The container then leaves no termination message, as most programs leave none.
	LogVariable = "DAVIT_TEST_LOG"
	// BehaviourVariable holds a [Behaviour] of a container that runs, such as "crash". It may come from a ConfigMap or a Secret.
	BehaviourVariable = "DAVIT_TEST_BEHAVIOUR"
)

type nodeImage struct{ node, image string }

// Fail gives a behaviour to the main containers of one pod, whatever their images. Its replacement is
// not affected. Missing, Hold and NoNetwork do nothing to a container that runs.
func (s *Simulator) Fail(pod *corev1.Pod, behaviour Behaviour) {
	s.change(func() { s.byPod[pod.UID] = behaviour })
}

// Release makes all containers of one pod healthy, without waiting for a back-off to end.
func (s *Simulator) Release(pod *corev1.Pod) {
	s.Fail(pod, Healthy)
}

// SetImage gives a behaviour to every container of exactly this image, now and later, whatever its tag.
// Tests that share the nodes must use an image name of their own for this.
func (s *Simulator) SetImage(image string, behaviour Behaviour) {
	s.change(func() { s.byImage[image] = behaviour })
}

// SetDigest sets the digest, such as "sha256:0a1b…", that an image has on one node. Running containers
// report it too. By default the digest follows from the image's name and the architecture that the node
// was added with.
func (s *Simulator) SetDigest(node, image, digest string) {
	s.change(func() { s.digests[nodeImage{node, image}] = digest })
}

func (s *Simulator) behaviourOf(pod *corev1.Pod, c container) Behaviour {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b, ok := s.byPod[pod.UID]; ok && (!c.init || b == Healthy) {
		return b
	}
	if b := s.environments[pod.UID][c.Name][BehaviourVariable]; b != "" {
		return Behaviour(b)
	}
	if b, ok := s.byImage[c.Image]; ok {
		return b
	}
	_, tag, _ := splitImage(c.Image)
	for _, b := range []Behaviour{Missing, Crash, CrashLate, CrashOnce, OOM, Unready, Endless, Hold, NoNetwork, Linger} {
		if strings.HasSuffix("-"+tag, "-"+string(b)) {
			return b
		}
	}
	if c.variable(ExitAfterVariable) != nil {
		return CrashLate
	}
	return Healthy
}

func (s *Simulator) imageID(node, image string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	repository, _, digest := splitImage(image)
	if set, ok := s.digests[nodeImage{node, image}]; ok {
		digest = set
	}
	if digest == "" {
		digest = "sha256:" + hash(image, s.nodes[node].architecture)
	}
	return repository + "@" + digest
}

func splitImage(image string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:], digest
	}
	return repository, "", digest
}

func hash(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
