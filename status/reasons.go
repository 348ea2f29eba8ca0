package status

import (
	"regexp"
	"slices"
	"strings"
)

// This file holds what the kubelet, the scheduler, admission and the
// controllers mean by their reasons, and every match on their wording.
// Check each against the sources of the oldest and the newest supported release.

// verdict is what a reason means.
type verdict struct {
	status Status
	class  Class
}

func (v verdict) of(reason, what, detail string) finding {
	return finding{status: v.status, class: v.class, reason: reason, what: what, detail: detail}
}

// progress is a finding that time may mend.
func progress(reason, what string) finding {
	return finding{status: Waiting, reason: reason, what: what}
}

// waitingVerdict judges the reason of a container that waits.
func waitingVerdict(reason, message string) verdict {
	switch reason {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError",
		"RegistryUnavailable", "SignatureValidationFailed":
		return verdict{Error, ClassImage}
	case "InvalidImageName":
		return verdict{Error, ClassFailed}
	case "CreateContainerConfigError", "CreateContainerError":
		if containsAny(message, "timed out waiting", "context deadline exceeded", "is reserved for") {
			return verdict{status: Waiting} // a slow runtime or cache, which the kubelet outlasts
		}
		return verdict{Error, ClassCrash}
	case "CrashLoopBackOff", "RunContainerError", "PreCreateHookError", "PreStartHookError", "PostStartHookError":
		return verdict{Error, ClassCrash}
	case "CreatePodSandboxError", "ConfigPodSandboxError":
		return verdict{Blocked, ClassNetwork}
	}
	if containsAny(reason, "Err", "Fail", "Invalid", "BackOff") {
		return verdict{status: Error}
	}
	return verdict{status: Waiting}
}

// podVerdict judges the reason that a pod as a whole was refused or stopped for.
func podVerdict(reason string) verdict {
	switch reason {
	case "DeadlineExceeded":
		return verdict{Error, ClassCrash}
	case "Evicted", "Preempting", "NodeLost", "NodeShutdown", "Shutdown", "Terminated", "NodeAffinity", "NodeName",
		"NodePorts", "TaintToleration", "InvalidNodeInfo", "UnexpectedAdmissionError", "TopologyAffinityError",
		"VolumeAttachmentLimitExceeded":
		return verdict{Blocked, ClassCapacity}
	case "AppArmor", "SysctlForbidden", "SMTAlignmentError", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch",
		"InitContainerRestartPolicyForbidden", "SupplementalGroupsPolicyNotSupported",
		"PodLevelResourcesNotSupported", "PodFeatureUnsupported":
		return verdict{Blocked, ClassAdmission}
	}
	if strings.HasPrefix(reason, "OutOf") {
		return verdict{Blocked, ClassCapacity}
	}
	return verdict{status: Error}
}

// overLimit tells an eviction for the pod's own limit from one for the node's sake.
func overLimit(message string) bool {
	return containsAny(message, "exceeds the limit", "exceeds the total limit", "exceeded its local ephemeral storage limit")
}

// stage is a step of a pod's start on its node. An event of a later stage
// shows that the failures of earlier ones are over.
type stage int

const (
	stageNone stage = iota
	stageScheduling
	stageNetwork
	stageAttach
	stageMount
	stageSandbox
	stageContainers
)

// setupVerdict judges an event of a pod whose containers are being created.
// The status is empty for an event that reports no failure.
func setupVerdict(reason, message string) (stage, verdict) {
	switch reason {
	case "FailedScheduling", "FailedBinding", "FailedResourceClaimCreation", "TaintManagerEviction":
		return stageScheduling, verdict{}
	case "NetworkNotReady":
		return stageNetwork, verdict{Blocked, ClassCapacity} // a new node, whose network agent is still to come
	case "FailedAttachVolume":
		if containsAny(message, "Multi-Attach", "Waiting for detach") { // the wordings of 1.29 and of 1.37
			return stageAttach, verdict{status: Blocked} // lasts until the other node lets go
		}
		return stageAttach, verdict{Blocked, ClassStorage}
	case "SuccessfulAttachVolume":
		return stageAttach, verdict{}
	case "FailedMount", "FailedMapVolume", "FailedMountOnFilesystemMismatch", "FileSystemResizeFailed":
		if containsAny(message, "timed out waiting for the condition", "context deadline exceeded", "not registered") {
			return stageNetwork, verdict{status: Waiting} // says only that the pod waits, so any other event wins
		}
		return stageMount, verdict{Blocked, ClassStorage}
	case "VolumePermissionChangeInProgress":
		return stageMount, verdict{status: Waiting}
	case "FailedCreatePodSandBox", "FailedPodSandBoxStatus", "FailedCreatePodContainer":
		return stageSandbox, verdict{Blocked, ClassNetwork}
	case "FailedPrepareDynamicResources":
		return stageSandbox, verdict{status: Blocked}
	case "FailedValidation":
		return stageSandbox, verdict{Error, ClassCrash}
	case "Pulling", "Pulled", "Created", "Started", "AddedInterface":
		return stageContainers, verdict{}
	}
	return stageNone, verdict{}
}

// harmless reports whether a pod's warning never keeps it from starting.
func harmless(reason string) bool {
	switch reason {
	case "MissingClusterDNS", "DNSConfigForming", "FailedToRetrieveImagePullSecret", "ProbeWarning",
		"AlreadyMountedVolume", "PossibleMemoryBackedVolumesOnDisk", "NodeNotReady", "InvalidEnvironmentVariableNames",
		"CheckLimitsForResolvConf", "HostIPsIPFamilyMismatch", "LifecycleHTTPFallback":
		return true
	}
	return false
}

// refusalVerdict judges the API server's refusal to create a controller's pod.
func refusalVerdict(message string) verdict {
	switch {
	case containsAny(message, "exceeded quota", "insufficient quota"):
		return verdict{Blocked, ClassQuota}
	case containsAny(message, "status unknown for quota", "Operation cannot be fulfilled", "already exists"):
		return verdict{status: Waiting}
	case strings.Contains(message, "failed calling webhook"):
		return verdict{status: Blocked} // the webhook may be starting in the same batch
	case strings.Contains(message, " is invalid: "):
		return verdict{Error, ClassAdmission}
	case containsAny(message, "forbidden", "denied"):
		return verdict{Blocked, ClassAdmission}
	}
	return verdict{status: Blocked}
}

var (
	// absences are the wordings of a missing object. The first group is its name.
	absences = []struct {
		kind    string
		wording *regexp.Regexp
	}{
		{"Secret", regexp.MustCompile(`\bsecrets? "([^"]+)" not found`)},
		{"Secret", regexp.MustCompile(`couldn't find key \S+ in Secret [^/\s]+/(\S+)`)},
		{"ConfigMap", regexp.MustCompile(`\bconfigmaps? "([^"]+)" not found`)},
		{"ConfigMap", regexp.MustCompile(`couldn't find key \S+ in ConfigMap [^/\s]+/(\S+)`)},
		{"ServiceAccount", regexp.MustCompile(`\bserviceaccounts? "([^"]+)" not found`)},
		{"PersistentVolumeClaim", regexp.MustCompile(`\bpersistentvolumeclaims? "([^"]+)" not found`)},
		{"StorageClass", regexp.MustCompile(`\bstorageclass\S* "([^"]+)" not found`)},
		{"RuntimeClass", regexp.MustCompile(`RuntimeClass "([^"]+)" not found`)},
		{"PriorityClass", regexp.MustCompile(`no PriorityClass with name (\S+) was found`)},
		{"", regexp.MustCompile(`references non-existent (?:secret|config) key: (\S+)`)},
	}

	// refusalPreamble comes before the reason for a refused pod, and holds a
	// generated name that differs with each attempt.
	refusalPreamble = regexp.MustCompile(
		`^(?:\(combined from similar events\): )?(?:Error creating: |\w+ (?:Claim \S+ for )?Pod \S+ in StatefulSet \S+ failed error: )?` +
			`(?:pods "[^"]*" is forbidden: |Pod "[^"]*" is invalid: )?`)
	// statefulSetPod finds the pod in a StatefulSet's event.
	statefulSetPod = regexp.MustCompile(`Pod (\S+) in StatefulSet`)
	// pullPreamble is the layers that repeat the image before a pull's error.
	pullPreamble = regexp.MustCompile(`^(?:(?:Back-off pulling image "[^"]*"|Failed to pull image "[^"]*"|ErrImagePull|` +
		`failed to pull and unpack image "[^"]*"|failed to resolve (?:reference "[^"]*"|image)|failed to do request)(?:: |$)|` +
		`rpc error: code = \w+ desc = )+`)
	// runtimeNoise is the transport and IDs in a container runtime's error.
	runtimeNoise = regexp.MustCompile(`^\(combined from similar events\): |rpc error: code = \w+ desc = | "[0-9a-f]{64}"`)
	// schedulerAside is what the scheduler adds about what it tried next.
	schedulerAside = regexp.MustCompile(`\.? (?:no new claims to deallocate|preemption: ).*$|\. not found$`)
)

// orMissing makes f blocked by a missing object, if its detail tells of one.
func (f finding) orMissing() finding {
	if !containsAny(f.detail, "found", "find key", "non-existent") {
		return f
	}
	for _, a := range absences {
		if match := a.wording.FindStringSubmatch(f.detail); match != nil {
			f.status, f.class = Blocked, ClassMissing
			if a.kind != "" {
				f.object = a.kind + "/" + match[1]
			}
			break
		}
	}
	return f
}

// unlessArrived makes f a matter of time if the object that it misses is there
// by now. Whoever missed it backs off, and may not look again for minutes.
func (s *scene) unlessArrived(f finding) finding {
	if f.class == ClassMissing && !strings.Contains(f.detail, "couldn't find key") && slices.Contains(s.Arrived, f.object) {
		return progress("Retrying", f.object+" was missing and now exists; the next attempt will find it")
	}
	return f
}

// refusal is the finding for a controller that cannot create its pods.
func refusal(message string) finding {
	detail := refusalPreamble.ReplaceAllString(message, "")
	return refusalVerdict(message).of("FailedCreate", "cannot create pods", detail).orMissing()
}
