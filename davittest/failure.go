package davittest

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/nodes"
)

// Failure is a way in which the containers of an image fail. Give it to FailImage, which panics on any value but
// the constants of this package.
//
// An image also fails, with no call, if its tag is one of the words "missing", "crash", "oom", "unready",
// "no-network" and "hold", or ends in a hyphen and that word. So "app:crash" and "app:v2-crash" both [Crash].
type Failure string

const (
	// ImageMissing is an image that cannot be pulled. It does nothing to a container that already runs.
	ImageMissing Failure = "missing"
	// Crash exits with code 3 in every run. Its termination message and its last log line are "config key missing".
	Crash Failure = "crash"
	// OutOfMemory is killed for its memory in every run.
	OutOfMemory Failure = "oom"
	// Unready runs and fails its readiness probe.
	Unready Failure = "unready"
	// NoNetwork keeps a new pod from getting its network.
	NoNetwork Failure = "no-network"
	// Hold keeps a new pod in ContainerCreating with no cause, so that a test can look at a rollout in progress.
	Hold Failure = "hold"
)

// behaviour panics on a value that is no constant, which would otherwise leave the image healthy.
func (f Failure) behaviour() nodes.Behaviour {
	known := []Failure{ImageMissing, Crash, OutOfMemory, Unready, NoNetwork, Hold}
	if !slices.Contains(known, f) {
		panic(fmt.Sprintf("davittest: the failure %q is not one of %q", f, known))
	}
	return nodes.Behaviour(f)
}
