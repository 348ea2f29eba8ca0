package status

import "time"

// Status is the state of an object, in one word.
type Status string

const (
	// Active means that the latest spec has been observed and is fully
	// available. A finished Job is active, and so is an object without health.
	Active Status = "active"
	// Waiting means that work is in progress; time may be all it needs.
	Waiting Status = "waiting"
	// Blocked means that something outside the workload must change: a missing
	// Secret or account, quota, admission, capacity or storage.
	Blocked Status = "blocked"
	// Error means that the workload itself fails: its image, a crash, its
	// memory limit or a missed deadline.
	Error Status = "error"
	// Terminated means that the object is being deleted, or is gone.
	Terminated Status = "terminated"
	// Unknown means that the cluster does not say enough.
	Unknown Status = "unknown"
)

// Report is the judgement of one object.
type Report struct {
	Status Status `json:"status"`
	// Message is one line for a person, with the cause in it. The same state
	// gives the same line, and it holds no control characters.
	Message string `json:"message"`
	// Since is when this state began, where the cluster records it, and
	// otherwise the time of the judgement.
	Since time.Time `json:"since,omitzero"`
	// Causes says why the object is not active, gravest first. Unlike Message,
	// it leaves out no cause, pod or node.
	Causes []Cause `json:"causes,omitempty"`
}

// Cause is one reason why an object is not active.
type Cause struct {
	// Reason is Kubernetes' own word where it has one, such as
	// "CrashLoopBackOff".
	Reason string `json:"reason"`
	// Message describes the cause in one line, without its pods and nodes.
	Message string `json:"message"`
	// Container is the container that fails, if one does.
	Container string `json:"container,omitempty"`
	// Nodes names every node affected, sorted.
	Nodes []string `json:"nodes,omitempty"`
}
