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
	// it leaves out no cause, pod or node. An active object has one only for
	// the nodes that [Judge.SkipNotReadyNodes] left out.
	Causes []Cause `json:"causes,omitempty"`
	// SettledBy is set for a custom resource that only guesses keep from being active, while its
	// operator calls this generation Ready or Available. It is the value of the annotation
	// davit-k8s.github.io/ready that would make it active. A run does not undo a wait that times out on such reports alone.
	SettledBy string `json:"settledBy,omitempty"`
	// Pods has a report for each pod of a workload, if [Judge.PodReports] asks for
	// them. They are in the order of their ordinals, or else of their nodes.
	Pods []PodReport `json:"pods,omitempty"`
	// PodsUnread is true if Pods was asked for and the pods could not be read, so that an empty list says nothing.
	PodsUnread bool `json:"podsUnread,omitempty"`
}

// Cause is one reason why an object is not active. Pods that fail in the same
// way share one Cause.
type Cause struct {
	// Reason is Kubernetes' own word where it has one, such as
	// "CrashLoopBackOff". Reasons that this package does not know are passed on.
	Reason string `json:"reason"`
	// Message describes the cause in one line. Where the text differs between
	// pods only in names and numbers, it is that of the first pod.
	Message string `json:"message"`
	// Status is what this cause alone would make of the object.
	Status Status `json:"status"`
	// Class is the kind of cause. It is empty for ordinary progress, and for
	// a failure that may or may not pass.
	Class Class `json:"class,omitempty"`
	// Object is the object that is missing or in the way, as "Kind/name", if
	// one is known.
	Object string `json:"object,omitempty"`
	// Container is the container that fails, if one does.
	Container string `json:"container,omitempty"`
	// Pods names every pod affected, sorted.
	Pods []string `json:"pods,omitempty"`
	// Nodes names every node affected, sorted.
	Nodes []string `json:"nodes,omitempty"`
	// Since is when the cause began, or zero if the cluster does not record it.
	Since time.Time `json:"since,omitzero"`
	// Log is the tail of the log of the container that crashed, or of a failed
	// Job's, from one of Pods. Its lines are separated by newlines, and it holds
	// no other control character. This package never fills it in: a wait or a
	// status does, when it is asked to read logs and can.
	Log string `json:"log,omitempty"`
}

// Class sorts causes by what would mend them. A wait gives each class its own
// grace. More classes may be added.
type Class string

const (
	// ClassImage is an image that cannot be pulled.
	ClassImage Class = "image"
	// ClassCrash is a container that exits, is killed or cannot start.
	ClassCrash Class = "crash"
	// ClassMissing is a Secret, ConfigMap, key, account, claim or class that
	// does not exist.
	ClassMissing Class = "missing"
	// ClassAdmission is a pod that the API server or a kubelet refuses.
	ClassAdmission Class = "admission"
	// ClassQuota is a resource quota that is used up.
	ClassQuota Class = "quota"
	// ClassStorage is a volume that cannot be provisioned, attached or mounted.
	ClassStorage Class = "storage"
	// ClassNetwork is a pod whose sandbox or network cannot be set up.
	ClassNetwork Class = "network"
	// ClassCapacity is the lack of a node that fits and is ready.
	ClassCapacity Class = "capacity"
	// ClassStalled is a controller's own word that it makes no progress.
	ClassStalled Class = "stalled"
	// ClassFailed is a failure that nothing will retry, such as a failed Job.
	ClassFailed Class = "failed"
	// ClassHeld means that the controller has done all that the spec lets it:
	// the rest is held back by OnDelete, a partition, a pause or a suspension.
	ClassHeld Class = "held"
)
