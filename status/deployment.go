package status

import (
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

func (s *scene) deployment(d *appsv1.Deployment) Report {
	sets := controlledBy(d, s.ReplicaSets)
	current := currentReplicaSet(d, sets)
	progressing := deploymentCondition(d, appsv1.DeploymentProgressing)
	// The controller records this failure without observing the generation.
	if current == nil && progressing.Reason == "ReplicaSetCreateError" {
		f := refusalVerdict(progressing.Message).of(progressing.Reason, "", progressing.Message)
		f.since = progressing.LastTransitionTime.Time
		return explain("", f)
	}
	if report, ok := s.unobserved(d, d.Status.ObservedGeneration); ok {
		return report
	}
	r := s.deploymentReplicas(d, sets, current)
	findings := r.unlessMoving(s.deploymentRefusal(d, current, r))
	// A paused Deployment still scales, but neither starts nor goes on with a rollout.
	if neverStarted := current == nil && d.Status.Replicas == 0; d.Spec.Paused && (neverStarted || r.updated < d.Status.Replicas) {
		findings = append(findings, outdated("DeploymentPaused", "the rollout is paused", neverStarted || s.atRest(r)))
	}
	report := s.judgeReplicas(r, findings...)
	if !r.complete && missedDeadline(progressing, current) {
		return pastDeadline(report, progressing)
	}
	return report
}

func (s *scene) deploymentReplicas(d *appsv1.Deployment, sets []*appsv1.ReplicaSet, current *appsv1.ReplicaSet) replicas {
	r := replicas{
		desired:   orOne(d.Spec.Replicas),
		existing:  d.Status.Replicas,
		updated:   d.Status.UpdatedReplicas,
		available: d.Status.AvailableReplicas,
		minReady:  d.Spec.MinReadySeconds,
	}
	// The count of available pods includes old ones, so those must be gone.
	r.complete = r.updated == r.desired && d.Status.Replicas == r.desired && r.available >= r.desired
	for _, set := range sets {
		if pods := controlledBy(set, s.Pods); set == current {
			r.current = pods
		} else {
			r.old = append(r.old, pods...)
		}
	}
	if r.updated >= r.desired && d.Status.Replicas > r.updated && current != nil {
		r.available = current.Status.AvailableReplicas
	}
	return r
}

func (s *scene) deploymentRefusal(d *appsv1.Deployment, current *appsv1.ReplicaSet, r replicas) []finding {
	if current != nil {
		return s.replicaSetRefusal(current, r.current)
	}
	// Without the ReplicaSets, the Deployment's copy of their condition must do.
	if c := deploymentCondition(d, appsv1.DeploymentReplicaFailure); c.Status == corev1.ConditionTrue && r.updated < r.desired {
		return s.replicaFailure(c.Reason, c.Message, c.LastTransitionTime)
	}
	return nil
}

// currentReplicaSet finds the ReplicaSet of d's template as the controller
// does. Failing that, it trusts the revision that the controller recorded.
func currentReplicaSet(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *appsv1.ReplicaSet {
	matching := filter(sets, func(set *appsv1.ReplicaSet) bool { return sameTemplate(&d.Spec.Template, &set.Spec.Template) })
	if revision := d.Annotations[revisionAnnotation]; len(matching) == 0 && revision != "" && !d.Spec.Paused &&
		d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas > 0 {
		matching = filter(sets, func(set *appsv1.ReplicaSet) bool { return set.Annotations[revisionAnnotation] == revision })
	}
	if len(matching) == 0 {
		return nil
	}
	return slices.MinFunc(matching, func(a, b *appsv1.ReplicaSet) int {
		if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
}

func sameTemplate(a, b *corev1.PodTemplateSpec) bool {
	a, b = a.DeepCopy(), b.DeepCopy()
	delete(a.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(b.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return equality.Semantic.DeepEqual(a, b)
}

// missedDeadline reports whether the current rollout is past its deadline. The
// condition of the rollout before lingers until the next one makes progress.
func missedDeadline(c appsv1.DeploymentCondition, current *appsv1.ReplicaSet) bool {
	ofAnother := current != nil && strings.HasPrefix(c.Message, `ReplicaSet "`) && !strings.Contains(c.Message, strconv.Quote(current.Name))
	return c.Reason == "ProgressDeadlineExceeded" && !ofAnother
}

// pastDeadline adds a missed deadline to a report, behind the causes that led to it.
func pastDeadline(report Report, c appsv1.DeploymentCondition) Report {
	missed := Cause{
		Reason: c.Reason, Message: "the rollout missed its progress deadline",
		Status: Error, Class: ClassStalled, Since: c.LastTransitionTime.Time,
	}
	// The controller carries on past the deadline, so a new node still mends it.
	if slices.ContainsFunc(report.Causes, func(c Cause) bool { return c.Class == ClassCapacity }) {
		missed.Class = ClassCapacity
	}
	if report.Status != Error {
		report.Status, report.Since = Error, missed.Since
	}
	report.Causes = slices.Insert(report.Causes, int(count(report.Causes, func(c Cause) bool { return c.Status == Error })), missed)
	report.Message = join("; ", report.Message, describe(missed))
	return report
}

func deploymentCondition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, c := range d.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return appsv1.DeploymentCondition{}
}

func (s *scene) replicaSet(set *appsv1.ReplicaSet) Report {
	if report, ok := s.unobserved(set, set.Status.ObservedGeneration); ok {
		return report
	}
	desired := orOne(set.Spec.Replicas)
	r := replicas{
		desired: desired, updated: desired, available: set.Status.AvailableReplicas,
		complete: set.Status.Replicas == desired && set.Status.AvailableReplicas >= desired,
		current:  controlledBy(set, s.Pods),
		minReady: set.Spec.MinReadySeconds,
	}
	return s.judgeReplicas(r, r.unlessMoving(s.replicaSetRefusal(set, r.current))...)
}

// replicaSetRefusal reports why a ReplicaSet lacks pods. Its condition keeps
// the first refusal's message, so a later event is the better source.
func (s *scene) replicaSetRefusal(set *appsv1.ReplicaSet, pods []*corev1.Pod) []finding {
	if set.Status.Replicas >= orOne(set.Spec.Replicas) {
		return nil
	}
	for _, c := range set.Status.Conditions {
		if c.Type != appsv1.ReplicaSetReplicaFailure || c.Status != corev1.ConditionTrue {
			continue
		}
		if refused := s.refusedPods(set, pods, c.LastTransitionTime.Time); len(refused) > 0 {
			return refused
		}
		return s.replicaFailure(c.Reason, c.Message, c.LastTransitionTime)
	}
	return s.refusedPods(set, pods, time.Time{})
}

func (s *scene) replicaFailure(reason, message string, since metav1.Time) []finding {
	f := s.unlessArrived(refusal(message))
	if reason != f.reason {
		f.reason, f.what = reason, ""
	}
	f.since = since.Time
	return []finding{f}
}

// replicationController is judged as the ReplicaSet that its controller takes it for.
func (s *scene) replicationController(rc *corev1.ReplicationController) Report {
	set := &appsv1.ReplicaSet{
		ObjectMeta: rc.ObjectMeta,
		Spec:       appsv1.ReplicaSetSpec{Replicas: rc.Spec.Replicas, MinReadySeconds: rc.Spec.MinReadySeconds},
		Status: appsv1.ReplicaSetStatus{
			Replicas:           rc.Status.Replicas,
			AvailableReplicas:  rc.Status.AvailableReplicas,
			ObservedGeneration: rc.Status.ObservedGeneration,
		},
	}
	for _, c := range rc.Status.Conditions {
		set.Status.Conditions = append(set.Status.Conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status,
			Reason: c.Reason, Message: c.Message, LastTransitionTime: c.LastTransitionTime,
		})
	}
	return s.replicaSet(set)
}
