package status

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// selectedNodeAnnotation is set on a claim when the scheduler has placed its first user.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

func (s *scene) claim(claim *corev1.PersistentVolumeClaim) Report {
	if claim.Status.Phase == corev1.ClaimBound {
		return Report{Status: Active, Message: join("; ", "bound to "+claim.Spec.VolumeName, resizeNote(claim))}
	}
	if s.awaitsFirstUse(claim) && s.lastEvent(claim, withReason("WaitForPodScheduled")) == nil {
		return Report{Status: Active, Message: "unused; it binds on first use", Since: claim.CreationTimestamp.Time}
	}
	return explain("", s.unbound(claim))
}

// resizeNote tells of a claim that is smaller than it asks. It is usable all
// the same, and may not grow until a pod mounts it.
func resizeNote(claim *corev1.PersistentVolumeClaim) string {
	has, asks := claim.Status.Capacity[corev1.ResourceStorage], claim.Spec.Resources.Requests[corev1.ResourceStorage]
	if has.IsZero() || has.Cmp(asks) >= 0 {
		return ""
	}
	return "not yet resized from " + has.String() + " to " + asks.String()
}

func (s *scene) awaitsFirstUse(claim *corev1.PersistentVolumeClaim) bool {
	if claim.Status.Phase == corev1.ClaimLost || claim.Spec.VolumeName != "" || claim.Annotations[selectedNodeAnnotation] != "" {
		return false
	}
	if class := s.classOf(claim); class != nil {
		return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	}
	return s.lastEvent(claim, withReason("WaitForFirstConsumer")) != nil
}

func (s *scene) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	name := claim.Annotations[corev1.BetaStorageClassAnnotation]
	if name == "" && claim.Spec.StorageClassName != nil {
		name = *claim.Spec.StorageClassName
	}
	if i := slices.IndexFunc(s.StorageClasses, func(c *storagev1.StorageClass) bool { return c.Name == name }); i >= 0 {
		return s.StorageClasses[i]
	}
	return nil
}

// unbound says why a claim is not bound. Its name goes in the detail, so that
// the claims of a StatefulSet's pods make one cause.
func (s *scene) unbound(claim *corev1.PersistentVolumeClaim) finding {
	f := progress("Pending", "")
	e := s.claimEvent(claim)
	switch {
	case claim.Status.Phase == corev1.ClaimLost:
		f = verdict{Error, ClassFailed}.of("ClaimLost", "", "it has lost volume "+claim.Spec.VolumeName)
	case e == nil:
	case isWarning(e) || e.Reason == "FailedBinding": // the latter is a Normal event
		f = verdict{Blocked, ClassStorage}.of(e.Reason, "", runtimeNoise.ReplaceAllString(e.Message, "")).orMissing()
		if containsAny(e.Message, "DeadlineExceeded", "Aborted", "ResourceExhausted") {
			f.class = "" // the provisioner is slow, or will try elsewhere
		}
	default:
		f.reason, f.detail = e.Reason, e.Message
	}
	f.detail = join(": ", "claim "+claim.Name+" is not bound", f.detail)
	f.object = cmp.Or(f.object, "PersistentVolumeClaim/"+claim.Name)
	f.since = claim.CreationTimestamp.Time
	return f
}

// claimEvent returns the event that best explains an unbound claim. A
// provisioner's failure counts for more than the notices repeated around it.
func (s *scene) claimEvent(claim *corev1.PersistentVolumeClaim) *corev1.Event {
	classExists := s.classOf(claim) != nil
	current := func(e *corev1.Event) bool {
		over := classExists && containsAny(e.Message, "storageclass.storage.k8s.io", "no storage class is set")
		return !over
	}
	failure := s.lastEvent(claim, func(e *corev1.Event) bool {
		return current(e) && (isWarning(e) || e.Reason == "ProvisioningSucceeded")
	})
	return cmp.Or(failure, s.lastEvent(claim, current))
}

// podClaimFindings says which of a pod's claims hold it up.
func (s *scene) podClaimFindings(pod *corev1.Pod) []finding {
	var findings []finding
	for _, name := range claimsOf(pod) {
		switch claim := s.claimNamed(pod.Namespace, name); {
		case claim == nil: // not read, or missing, in which case the scheduler says so
		case claim.DeletionTimestamp != nil:
			f := verdict{Blocked, ClassStorage}.of("ClaimTerminating", "claim "+name+" is being deleted", "")
			f.object = "PersistentVolumeClaim/" + name
			findings = append(findings, f)
		case claim.Status.Phase != corev1.ClaimBound && !s.awaitsFirstUse(claim):
			findings = append(findings, s.unbound(claim))
		}
	}
	return findings
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

func (s *scene) volume(volume *corev1.PersistentVolume) Report {
	switch st := volume.Status; st.Phase {
	case corev1.VolumeFailed:
		return explain("", verdict{Error, ClassStorage}.of(cmp.Or(st.Reason, "Failed"), "the volume could not be reclaimed", st.Message))
	case corev1.VolumePending:
		return explain("", progress("Pending", "the volume is not yet available"))
	}
	return Report{Status: Active, Message: join(" and is ", "exists", string(volume.Status.Phase))}
}
