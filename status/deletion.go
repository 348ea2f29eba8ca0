package status

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// deletion reports on an object that is being deleted, and on what holds it.
func (s *scene) deletion(obj Object, kind schema.GroupKind) Report {
	finalizers := slices.Clone(obj.GetFinalizers())
	var findings []finding
	switch kind.String() {
	case "Namespace":
		if namespace, err := as[corev1.Namespace](obj); err == nil {
			for _, name := range namespace.Spec.Finalizers {
				finalizers = append(finalizers, string(name))
			}
		}
		findings = deletionConditions(obj)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		findings = deletionConditions(obj)
	case "PersistentVolumeClaim":
		findings = s.claimUsers(obj)
	case "PersistentVolume":
		findings = volumeClaim(obj)
	case "Pod":
		findings = podShutdown(obj)
	case "CronJob.batch":
		findings = runningJobs(obj)
	}
	if slices.Contains(finalizers, metav1.FinalizerDeleteDependents) {
		findings = append(findings, s.dependants(obj)...)
	}
	report := explain(join(", ", "being deleted", heldBy(finalizers)), findings...)
	for _, name := range sortedSet(finalizers) {
		report.Causes = append(report.Causes, Cause{Reason: "Finalizer", Message: oneLine(name), Status: Terminated})
	}
	report.Status, report.Since = Terminated, obj.GetDeletionTimestamp().Time
	// The timestamp is the end of the grace period.
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil {
		report.Since = report.Since.Add(-time.Duration(*grace) * time.Second)
	}
	return report
}

func holder(reason, what string) finding {
	return finding{status: Terminated, reason: reason, what: what}
}

// dependants names what a foreground deletion waits for.
func (s *scene) dependants(owner metav1.Object) []finding {
	var findings []finding
	pods := controlledBy(owner, s.Pods)
	for _, set := range controlledBy(owner, s.ReplicaSets) {
		own := controlledBy(set, s.Pods)
		if pods = append(pods, own...); len(own) == 0 {
			f := holder("Dependants", join(", ", "ReplicaSet "+set.Name+" remains", heldBy(set.Finalizers)))
			f.object = "ReplicaSet/" + set.Name
			findings = append(findings, f)
		}
	}
	for _, pod := range pods {
		f := holder("Dependants", join(", ", "not yet gone", heldBy(pod.Finalizers)))
		if _, down := s.nodeDown(pod.Spec.NodeName); down {
			f.what += ", on a node that is not ready"
		}
		f.pod = pod.Name
		findings = append(findings, f)
	}
	return findings
}

func (s *scene) claimUsers(claim metav1.Object) []finding {
	var findings []finding
	for _, pod := range s.Pods {
		if pod.Namespace == claim.GetNamespace() && pod.Spec.NodeName != "" && slices.Contains(claimsOf(pod), claim.GetName()) {
			f := holder("InUse", "the claim is still mounted")
			f.pod = pod.Name
			findings = append(findings, f)
		}
	}
	return findings
}

func volumeClaim(obj Object) []finding {
	volume, err := as[corev1.PersistentVolume](obj)
	if err != nil || volume.Status.Phase != corev1.VolumeBound || volume.Spec.ClaimRef == nil {
		return nil
	}
	return []finding{holder("InUse", "bound to claim "+volume.Spec.ClaimRef.Namespace+"/"+volume.Spec.ClaimRef.Name)}
}

func podShutdown(obj Object) []finding {
	pod, err := as[corev1.Pod](obj)
	if err != nil || pod.Spec.NodeName == "" || pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0 {
		return nil
	}
	f := holder("Terminating", "the node has not confirmed that the pod has stopped")
	f.node = pod.Spec.NodeName
	return []finding{f}
}

func runningJobs(obj Object) []finding {
	cron, err := as[batchv1.CronJob](obj)
	if err != nil || !slices.Contains(cron.Finalizers, metav1.FinalizerDeleteDependents) {
		return nil
	}
	var findings []finding
	for _, job := range cron.Status.Active {
		f := holder("Dependants", "Job "+job.Name+" remains")
		f.object = "Job/" + job.Name
		findings = append(findings, f)
	}
	return findings
}

// deletionConditions passes on what a Namespace or a CRD says it waits for.
func deletionConditions(obj Object) []finding {
	content, err := contentOf(obj)
	if err != nil {
		return nil
	}
	var findings []finding
	for kind, c := range conditionsOf(&unstructured.Unstructured{Object: content}) {
		if c.isTrue() && containsAny(kind, "Namespace", "Terminating") {
			f := holder(cmp.Or(c.reason, kind), "")
			f.detail, f.since = c.message, c.since
			findings = append(findings, f)
		}
	}
	return findings
}

func (s *scene) namespace(namespace *corev1.Namespace) Report {
	if namespace.Status.Phase == corev1.NamespaceTerminating {
		return Report{Status: Terminated, Message: "being deleted"}
	}
	return withoutHealth(s, namespace)
}
