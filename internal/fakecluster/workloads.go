package fakecluster

import (
	"cmp"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/tree"
)

func (c *Cluster) runReplicaSet(set *appsv1.ReplicaSet) {
	counts := c.syncPods(podSet{
		owner: set, template: set.Spec.Template,
		wanted: c.numberedPods(set.Name, 0, orOne(set.Spec.Replicas), set.Spec.Template.Spec),
	})
	set.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation, Replicas: counts.total, ReadyReplicas: counts.ready, AvailableReplicas: counts.ready,
	}
}

// runDeployment keeps the old ReplicaSets until all pods of the new one are ready.
func (c *Cluster) runDeployment(d *appsv1.Deployment) {
	desired, current := orOne(d.Spec.Replicas), replicaSetFor(d)
	if !d.Spec.Paused {
		c.createIfAbsent(current)
	}
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	sets, rolledOut := c.controlledBy(d, replicaSets), false
	for _, obj := range sets {
		set := typedAs[appsv1.ReplicaSet](obj)
		d.Status.Replicas += set.Status.Replicas
		d.Status.ReadyReplicas += set.Status.ReadyReplicas
		if set.Name == current.Name {
			d.Status.UpdatedReplicas, rolledOut = set.Status.Replicas, set.Status.ReadyReplicas >= desired
			c.scale(obj, desired)
		}
	}
	d.Status.AvailableReplicas = d.Status.ReadyReplicas
	for _, obj := range sets {
		if rolledOut && tree.Name(obj) != current.Name {
			c.scale(obj, 0)
		}
	}
}

func replicaSetFor(d *appsv1.Deployment) *appsv1.ReplicaSet {
	template, hash := *d.Spec.Template.DeepCopy(), hashOf(d.Spec.Template)
	template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	return &appsv1.ReplicaSet{
		ObjectMeta: childMeta(d, d.Name+"-"+hash, template.Labels),
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(orOne(d.Spec.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
		},
	}
}

func (c *Cluster) scale(set tree.Object, replicas int32) {
	if tree.Int(set, "spec", "replicas") != int64(replicas) {
		set = tree.With(set, tree.Int(set, "metadata", "generation")+1, "metadata", "generation")
		c.store(watch.Modified, replicaSets, tree.With(set, int64(replicas), "spec", "replicas"))
	}
}

func (c *Cluster) runDaemonSet(ds *appsv1.DaemonSet) {
	hash := hashOf(ds.Spec.Template)
	c.recordRevision(ds, ds.Spec.Template, hash)
	var wanted []wantedPod
	for _, node := range c.nodesFor(ds.Spec.Template.Spec) {
		wanted = append(wanted, wantedPod{name: ds.Name + "-" + node, node: node})
	}
	counts := c.syncPods(podSet{
		owner: ds, template: ds.Spec.Template, wanted: wanted, revision: hash,
		keepOutdated: ds.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
	})
	ds.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: ds.Generation, DesiredNumberScheduled: int32(len(wanted)), CurrentNumberScheduled: counts.total,
		UpdatedNumberScheduled: counts.updated, NumberReady: counts.ready, NumberAvailable: counts.ready,
		NumberUnavailable: int32(len(wanted)) - counts.ready,
	}
}

// recordRevision makes the revision of a workload's template its highest, which tells new pods from old.
func (c *Cluster) recordRevision(owner workload, template corev1.PodTemplateSpec, hash string) {
	var highest tree.Object
	name := owner.GetName() + "-" + hash
	for _, revision := range c.controlledBy(owner, controllerRevisions) {
		if tree.Int(revision, "revision") > tree.Int(highest, "revision") {
			highest = revision
		}
	}
	if tree.Name(highest) == name {
		return
	}
	revision := &appsv1.ControllerRevision{
		ObjectMeta: childMeta(owner, name, template.Labels), Revision: tree.Int(highest, "revision") + 1, Data: revisionData(template),
	}
	revision.Labels[appsv1.ControllerRevisionHashLabelKey] = hash
	if earlier := c.objects[controllerRevisions][nameOf(treeOf(revision))]; earlier != nil {
		c.store(watch.Modified, controllerRevisions, tree.With(earlier, revision.Revision, "revision"))
		return
	}
	c.createIfAbsent(revision)
}

// revisionData returns the patch that gives a workload a template, as a ControllerRevision holds it.
func revisionData(template corev1.PodTemplateSpec) runtime.RawExtension {
	patch, err := json.Marshal(tree.With(nil, tree.With(treeOf(&template), "replace", "$patch"), "spec", "template"))
	utilruntime.Must(err)
	return runtime.RawExtension{Raw: patch}
}

// runJob starts all of a Job's pods at once, and fails it at their first failure.
func (c *Cluster) runJob(job *batchv1.Job) {
	if len(job.Status.Conditions) > 0 || job.Spec.Suspend != nil && *job.Spec.Suspend {
		return
	}
	template, desired := *job.Spec.Template.DeepCopy(), orOne(job.Spec.Completions)
	template.Labels = labels.Merge(template.Labels, labels.Set{batchv1.JobNameLabel: job.Name})
	counts := c.syncPods(podSet{owner: job, template: template, wanted: c.numberedPods(job.Name, 0, desired, template.Spec)})
	now := metav1.Now()
	job.Status = batchv1.JobStatus{
		StartTime: cmp.Or(job.Status.StartTime, &now),
		Active:    counts.total - counts.succeeded - counts.failed, Succeeded: counts.succeeded, Failed: counts.failed,
	}
	end := batchv1.JobCondition{Type: batchv1.JobComplete, Status: corev1.ConditionTrue, LastProbeTime: now, LastTransitionTime: now}
	switch {
	case counts.failed+counts.crashing > 0:
		end.Type, end.Reason, end.Message = batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case counts.succeeded >= desired:
		job.Status.CompletionTime = &now
	default:
		return
	}
	job.Status.Conditions = []batchv1.JobCondition{end}
}
