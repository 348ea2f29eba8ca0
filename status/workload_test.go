package status_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/status"
)

// daemonSet returns a DaemonSet at revision "new", and its revisions.
func daemonSet(desired, placed, updated, available int32) (*appsv1.DaemonSet, status.Related) {
	ds := &appsv1.DaemonSet{ObjectMeta: meta("ds", nil), Status: appsv1.DaemonSetStatus{
		ObservedGeneration: 2, DesiredNumberScheduled: desired, CurrentNumberScheduled: placed,
		UpdatedNumberScheduled: updated, NumberAvailable: available,
	}}
	ds.Generation = 2
	var related status.Related
	for i, hash := range []string{"old", "new"} {
		r := &appsv1.ControllerRevision{ObjectMeta: meta(hash, ds), Revision: int64(i + 1)}
		r.Labels, r.CreationTimestamp = map[string]string{appsv1.ControllerRevisionHashLabelKey: hash}, ago(200-100*i)
		related.Revisions = append(related.Revisions, r)
	}
	return ds, related
}

func TestDaemonSet(t *testing.T) {
	owner, _ := daemonSet(0, 0, 0, 0)
	old := func(name string, edits ...podEdit) *corev1.Pod {
		return pod(name, owner, append(edits, revision("old"))...)
	}
	cur := func(name string, edits ...podEdit) *corev1.Pod {
		return pod(name, owner, append(edits, revision("new"))...)
	}
	refused := func(secondsAgo int) []*corev1.Event {
		return []*corev1.Event{warning(owner, secondsAgo, "FailedCreate", `Error creating: pods "ds-x" is forbidden: violates PodSecurity "baseline"`)}
	}
	onDelete := func(ds *appsv1.DaemonSet) { ds.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType }
	type pods = []*corev1.Pod
	tests := []struct {
		name   string
		counts [4]int32 // desired, placed, updated, available
		edit   func(*appsv1.DaemonSet)
		pods   pods
		events []*corev1.Event
		want   want
	}{
		{"right after create", [4]int32{}, func(ds *appsv1.DaemonSet) { ds.Generation, ds.Status.ObservedGeneration = 0, 0 }, nil, nil, is(status.Waiting, "")},
		{"right after an upgrade", [4]int32{1, 1, 1, 1}, func(ds *appsv1.DaemonSet) { ds.Generation++ }, pods{cur("a", ready)}, nil, is(status.Waiting, "")},
		{"right after a fix", [4]int32{1, 1, 1, 0}, func(ds *appsv1.DaemonSet) { ds.Generation++ }, pods{cur("a", crashing)}, nil, is(status.Waiting, "", "!boom")},
		{"during a surge", [4]int32{1, 1, 0, 1}, nil, pods{old("a", ready), cur("b")}, nil, is(status.Waiting, "")},
		{"a surge that crashes", [4]int32{1, 1, 0, 1}, nil, pods{old("a", ready), cur("b", crashing)}, nil, is(status.Error, status.ClassCrash, "boom")},
		{"a surge that is refused", [4]int32{1, 1, 0, 1}, nil, pods{old("a", ready)}, refused(5), is(status.Blocked, status.ClassAdmission, "PodSecurity", "!ds-x")},
		{"an old revision's crash", [4]int32{2, 2, 1, 0}, nil, pods{old("a", crashing), cur("b")}, nil, is(status.Waiting, "", "!boom")},
		{"an old revision's refusal", [4]int32{1, 0, 0, 0}, nil, nil, refused(150), is(status.Waiting, "", "!PodSecurity")},
		{"a refusal that is over", [4]int32{1, 1, 1, 0}, nil, pods{cur("a")}, refused(5), is(status.Waiting, "", "!PodSecurity")},
		{"counters that trail a crash", [4]int32{1, 1, 1, 1}, nil, pods{cur("a", crashing)}, nil, is(status.Error, status.ClassCrash, "0 of 1")},
		{"another owner's pod", [4]int32{1, 1, 1, 0}, nil, pods{pod("x", &metav1.ObjectMeta{Name: "ds", UID: "other"}, crashing, revision("new"))}, nil, is(status.Waiting, "")},
		{"a kubelet's refusal", [4]int32{1, 1, 1, 0}, nil, pods{cur("a", failed("SysctlForbidden", "kernel.x"))}, nil, is(status.Blocked, status.ClassAdmission, "kernel.x")},
		{"OnDelete at rest", [4]int32{2, 2, 1, 2}, onDelete, pods{old("a", ready), cur("b", ready)}, nil, is(status.Waiting, status.ClassHeld, "OnDelete")},
		{"OnDelete with a broken old pod", [4]int32{1, 1, 0, 0}, onDelete, pods{old("a", crashing)}, nil, is(status.Error, status.ClassCrash, "boom")},
		{"OnDelete with a new pod starting", [4]int32{2, 2, 1, 1}, onDelete, pods{old("a", ready), cur("b")}, nil, is(status.Waiting, "", "OnDelete")},
		{"OnDelete with a new pod crashing", [4]int32{2, 2, 1, 1}, onDelete, pods{old("a", ready), cur("b", crashing)}, nil, is(status.Error, status.ClassCrash)},
		{"OnDelete right after create", [4]int32{2, 0, 0, 0}, onDelete, nil, nil, is(status.Waiting, "", "!OnDelete")},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			ds, related := daemonSet(test.counts[0], test.counts[1], test.counts[2], test.counts[3])
			if test.edit != nil {
				test.edit(ds)
			}
			related.Pods, related.Events = test.pods, test.events
			test.want.check(t, status.Compute(ds, related, now))
		})
	}
}

func TestCurrentRevisionAfterARollback(t *testing.T) {
	ds, related := daemonSet(1, 1, 0, 0)
	related.Revisions[0].Revision = 3
	foreign := &appsv1.ControllerRevision{ObjectMeta: meta("foreign", &metav1.ObjectMeta{Name: "ds", UID: "other"}), Revision: 9}
	if got := daemon.CurrentRevision(ds, append(related.Revisions, foreign)); got != related.Revisions[0] {
		t.Errorf("got %v", got)
	}
	ds.Generation++
	if got := daemon.CurrentRevision(ds, related.Revisions); got != nil {
		t.Errorf("got %s for a spec that was not observed", got.Name)
	}
}

func TestSkipNotReadyNodes(t *testing.T) {
	ds, related := daemonSet(2, 2, 1, 1)
	related.Nodes = []*corev1.Node{{
		ObjectMeta: metav1.ObjectMeta{Name: "node-b"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}},
	}}
	skip := status.Judge{SkipNotReadyNodes: true}
	related.Pods = []*corev1.Pod{pod("a", ds, ready, revision("new")), pod("b", ds, revision("old"))}
	is(status.Blocked, status.ClassCapacity, "node-b").check(t, status.Compute(ds, related, now))
	is(status.Active, status.ClassCapacity, "left out", "node-b").check(t, skip.Compute(ds, related, now))

	for name, pods := range map[string][]*corev1.Pod{
		"outdated": {pod("a", ds, ready, revision("old"))}, "starting": {pod("a", ds, revision("new"))}, "absent": nil,
	} {
		related.Pods = append([]*corev1.Pod{pod("b", ds, revision("new"))}, pods...)
		if got := skip.Compute(ds, related, now); got.Status == status.Active {
			t.Errorf("active although the ready node's pod is %s", name)
		}
	}
}

// badImage returns a DaemonSet whose image fails on every node, in words that differ a little.
func badImage(nodes int32) (*appsv1.DaemonSet, status.Related) {
	ds, related := daemonSet(nodes, nodes, nodes, 0)
	for i := range nodes {
		detail := fmt.Sprintf("read udp 10.0.%d.%d:%d->10.0.0.2:53: i/o timeout", i/256, i%256, 30000+i)
		state := waiting("ErrImagePull", detail)
		if i%2 == 1 {
			state = waiting("ImagePullBackOff", `Back-off pulling image "app:v2": ErrImagePull: `+detail)
		}
		p := pod(fmt.Sprintf("%04d", i), ds, revision("new"), state)
		related.Pods = append(related.Pods, p)
		related.Events = append(related.Events, ofContainer(normal(p, 9, "Pulling", "Pulling image")), ofContainer(warning(p, 8, "Failed", "Failed to pull image")))
	}
	return ds, related
}

func TestOneBadImageOn500NodesIsOneCause(t *testing.T) {
	ds, related := badImage(500)
	got := status.Compute(ds, related, now)
	is(status.Error, status.ClassImage, "on 500 nodes (node-0000, node-0001, node-0002 and 497 more)").check(t, got)
	if len(got.Causes) != 1 || len(got.Causes[0].Nodes) != 500 || len(got.Causes[0].Pods) != 500 || len(got.Message) > 250 {
		t.Errorf("%d causes: %s", len(got.Causes), got.Message)
	}
}

func BenchmarkCompute(b *testing.B) {
	for _, nodes := range []int32{500, 5000} {
		b.Run(fmt.Sprint(nodes, " failing pods"), func(b *testing.B) {
			ds, related := badImage(nodes)
			b.ReportAllocs()
			for b.Loop() {
				status.Compute(ds, related, now)
			}
		})
	}
}

func TestStatefulSet(t *testing.T) {
	owner := &metav1.ObjectMeta{Name: "db", UID: "uid-db"}
	member := func(i int, hash string, edits ...podEdit) *corev1.Pod {
		return pod(fmt.Sprint("db-", i), owner, append(edits, revision(hash))...)
	}
	tests := []struct {
		name                          string
		partition, updated, available int32
		pods                          []*corev1.Pod
		want                          want
	}{
		{"done", 1, 2, 2, nil, is(status.Active, "")},
		{"at its partition", 1, 1, 2, []*corev1.Pod{member(0, "old", ready), member(1, "new", ready)}, is(status.Waiting, status.ClassHeld, "partition 1")},
		{"starting above its partition", 1, 1, 1, []*corev1.Pod{member(0, "old", ready), member(1, "new")}, is(status.Waiting, "")},
		{"updated only below its partition", 1, 1, 2, []*corev1.Pod{member(0, "new", ready), member(1, "old", ready)}, is(status.Waiting, "")},
		{"a partition above all", 5, 0, 2, nil, is(status.Waiting, status.ClassHeld)},
		{"behind a broken old pod", 0, 0, 1, []*corev1.Pod{member(0, "old", ready), member(1, "old", crashing)}, is(status.Waiting, "", "db-1", "deleted", "!boom")},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			set := &appsv1.StatefulSet{ObjectMeta: meta("db", nil), Status: appsv1.StatefulSetStatus{
				ObservedGeneration: 1, Replicas: 2, UpdatedReplicas: test.updated, AvailableReplicas: test.available, UpdateRevision: "new",
			}}
			set.Spec.Replicas = new(int32(2))
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &test.partition}
			test.want.check(t, status.Compute(set, status.Related{Pods: test.pods}, now))
		})
	}
}

func TestDeployment(t *testing.T) {
	deadline := func(set string) func(*capture, *appsv1.Deployment) {
		return func(_ *capture, d *appsv1.Deployment) {
			d.Status.Conditions = []appsv1.DeploymentCondition{{
				Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded", Message: `ReplicaSet "` + set + `" has timed out progressing.`,
			}}
		}
	}
	tests := []struct {
		name string
		edit func(*capture, *appsv1.Deployment)
		want want
	}{
		{"past its deadline", deadline("app-7b44845486"), is(status.Error, status.ClassImage, "app:v9", "ProgressDeadlineExceeded")},
		{"past the deadline of another rollout", deadline("app-older"), is(status.Error, status.ClassImage, "!Deadline")},
		{"rolled back", func(c *capture, d *appsv1.Deployment) { d.Spec.Template = c.ReplicaSets[0].Spec.Template }, is(status.Waiting, "", "!app:v9")},
		{"without its pods", func(c *capture, _ *appsv1.Deployment) { c.Pods, c.Unread = nil, []string{"pods (forbidden)"} },
			is(status.Waiting, "", "could not read pods (forbidden)")},
		{"paused before a rollout", func(c *capture, d *appsv1.Deployment) {
			c.ReplicaSets, d.Spec.Paused, d.Status.Replicas, d.Status.UpdatedReplicas = c.ReplicaSets[:1], true, 1, 0
		}, is(status.Waiting, status.ClassHeld, "paused")},
		{"refused its pods", func(c *capture, _ *appsv1.Deployment) {
			c.Pods, c.ReplicaSets[1].Status.Replicas = c.Pods[:1], 0
			c.ReplicaSets[1].Status.Conditions = []appsv1.ReplicaSetCondition{{
				Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: `pods "x" is forbidden: exceeded quota: q`,
			}}
		}, is(status.Blocked, status.ClassQuota, "exceeded quota")},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			c := load(t, "deployment-bad-upgrade")
			test.edit(c, c.subject.(*appsv1.Deployment))
			test.want.check(t, c.judge())
		})
	}
}

func TestAnEvictionIsOverOnceThePodIsReplaced(t *testing.T) {
	set := &appsv1.ReplicaSet{ObjectMeta: meta("rs", nil), Status: appsv1.ReplicaSetStatus{ObservedGeneration: 1}}
	pods := []*corev1.Pod{pod("a", set, failed("Evicted", "low on disk"))}
	is(status.Blocked, status.ClassCapacity, "low on disk").check(t, status.Compute(set, status.Related{Pods: pods}, now))
	pods = append(pods, pod("b", set, created(5)))
	is(status.Waiting, "", "!disk").check(t, status.Compute(set, status.Related{Pods: pods}, now))
}

func TestJob(t *testing.T) {
	job := &batchv1.Job{ObjectMeta: meta("job", nil)}
	judge := func(pods ...*corev1.Pod) status.Report { return status.Compute(job, status.Related{Pods: pods}, now) }
	is(status.Waiting, "").check(t, judge())
	is(status.Error, "", "boom").check(t, judge(pod("a", job, crashing)))
	is(status.Error, status.ClassImage).check(t, judge(pod("a", job, waiting("ErrImagePull", "no"))))
	is(status.Waiting, "", "low on disk").check(t, judge(pod("a", job, failed("Evicted", "low on disk"))))
	is(status.Waiting, "", "!disk").check(t, judge(pod("a", job, failed("Evicted", "low on disk")), pod("b", job, ready)))
	job.Spec.Suspend = new(true)
	is(status.Waiting, status.ClassHeld, "suspended").check(t, judge())
}
