package status_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/status"
)

func TestPodCauses(t *testing.T) {
	p := pod("p", nil)
	const noSecret = `MountVolume.SetUp failed for volume "v" : secret "tls" not found`
	sidecar := func(p *corev1.Pod) {
		p.Spec.InitContainers, p.Status.InitContainerStatuses = p.Spec.Containers, p.Status.ContainerStatuses
		p.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		p.Spec.Containers, p.Status.ContainerStatuses = nil, nil
	}
	pullFailed := ofContainer(warning(p, 20, "Failed", `Failed to pull image "app:v2": rpc error: code = NotFound desc = manifest unknown`))
	tests := []struct {
		name   string
		edits  []podEdit
		events []*corev1.Event
		want   want
	}{
		{"an older kubelet's back-off gets its error from the event", []podEdit{waiting("ImagePullBackOff", `Back-off pulling image "app:v2"`)},
			[]*corev1.Event{pullFailed}, is(status.Error, status.ClassImage, "app:v2: manifest unknown")},
		{"a second pull is under way", []podEdit{waiting("ImagePullBackOff", "")},
			[]*corev1.Event{ofContainer(normal(p, 21, "Pulling", "Pulling image")), pullFailed, ofContainer(normal(p, 9, "Pulling", "Pulling image"))},
			is(status.Waiting, status.ClassImage, "again")},
		{"a missing pull secret is named", []podEdit{waiting("ErrImagePull", "401")},
			[]*corev1.Event{warning(p, 5, "FailedToRetrieveImagePullSecret", "Unable to retrieve some image pull secrets (regcred); attempting")},
			is(status.Error, status.ClassImage, "regcred")},
		{"an invalid image name", []podEdit{waiting("InvalidImageName", "invalid reference format")}, nil, is(status.Error, status.ClassFailed, "app:v2")},
		{"never pull", []podEdit{waiting("ErrImageNeverPull", "not present")}, nil, is(status.Error, status.ClassImage, "app:v2")},
		{"a missing key", []podEdit{waiting("CreateContainerConfigError", "couldn't find key pw in Secret ns/db")}, nil, is(status.Blocked, status.ClassMissing, "pw", "db")},
		{"root is the workload's own fault", []podEdit{waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root")},
			nil, is(status.Error, status.ClassCrash, "runAsNonRoot")},
		{"a missing executable is not a missing object", []podEdit{waiting("RunContainerError", `exec: "x": executable file not found in $PATH`)},
			nil, is(status.Error, status.ClassCrash, "executable")},
		{"a termination message is not taken for the kubelet's", []podEdit{crashing, exited(1, `secret "x" not found`, 3)}, nil, is(status.Error, status.ClassCrash)},
		{"an unknown reason is passed on", []podEdit{waiting("Hibernating", "zzz")}, nil, is(status.Waiting, "", "Hibernating", "zzz")},
		{"an unknown error is passed on", []podEdit{waiting("WarpError", "no core")}, nil, is(status.Error, "", "WarpError", "no core")},
		{"an unknown warning is passed on", nil, []*corev1.Event{warning(p, 5, "Gremlins", "wet")}, is(status.Waiting, "", "Gremlins", "wet")},
		{"a harmless warning is not", nil, []*corev1.Event{warning(p, 5, "MissingClusterDNS", "x")}, is(status.Waiting, "", "!DNS")},
		{"a sidecar crashes", []podEdit{crashing, sidecar}, nil, is(status.Error, status.ClassCrash, "sidecar agent", "code 3")},
		{"a liveness probe kills", []podEdit{crashing, exited(137, "", 4)},
			[]*corev1.Event{ofContainer(warning(p, 62, "Unhealthy", "Liveness probe failed: 500"))}, is(status.Error, status.ClassCrash, "Liveness probe failed: 500")},
		{"between two crashes", []podEdit{runningFor(2), exited(3, "boom", 3)}, nil, is(status.Error, status.ClassCrash, "boom")},
		{"ready for a moment between two crashes", []podEdit{ready, runningFor(1), exited(3, "boom", 3)}, nil, is(status.Waiting, status.ClassCrash, "boom")},
		{"crashes that are over", []podEdit{ready, runningFor(30), exited(3, "boom", 3)}, nil, is(status.Active, "", "!boom")},
		{"slow to be ready after crashes", []podEdit{runningFor(30), exited(3, "boom", 3)}, nil, is(status.Waiting, "", "!boom")},
		{"restarted after one crash", []podEdit{runningFor(1), exited(3, "boom", 1)}, nil, is(status.Waiting, "", "!boom")},
		{"a mount failure that is over", nil, []*corev1.Event{warning(p, 9, "FailedMount", noSecret), normal(p, 9, "Pulling", `Pulling image "app:v2"`)},
			is(status.Waiting, "", "Pulling", "!tls")},
		{"a mount's timeout does not hide its cause", nil,
			[]*corev1.Event{warning(p, 9, "FailedMount", noSecret), warning(p, 2, "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition")},
			is(status.Blocked, status.ClassMissing, "tls")},
		{"a host path is absent", nil, []*corev1.Event{warning(p, 9, "FailedMount", "hostPath type check failed: /x is not a directory")}, is(status.Blocked, status.ClassStorage, "/x")},
		{"an attachment that worked at last", nil, []*corev1.Event{warning(p, 9, "FailedAttachVolume", "no"), normal(p, 3, "SuccessfulAttachVolume", "yes")}, is(status.Waiting, "", "!Attach")},
		{"a volume still on another node", nil, []*corev1.Event{warning(p, 9, "FailedAttachVolume", "Multi-Attach error")}, is(status.Blocked, "", "Multi-Attach")},
		{"scheduled at last", nil, []*corev1.Event{warning(p, 9, "FailedScheduling", "Insufficient cpu")}, is(status.Waiting, "", "!cpu")},
		{"a missing claim", []podEdit{unschedulable(`0/3 nodes are available: persistentvolumeclaim "data" not found. preemption: no`)}, nil, is(status.Blocked, status.ClassMissing, `"data" not found`)},
		{"a taint", []podEdit{unschedulable("0/3 nodes are available: 3 node(s) had untolerated taint(s). preemption: no")}, nil, is(status.Blocked, status.ClassCapacity, "taint", "!preemption")},
		{"a scheduling gate", []podEdit{unschedulable(""), func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "x.io/queue"}} }},
			nil, is(status.Blocked, "", "x.io/queue")},
		{"a lost node", []podEdit{ready, func(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionFalse }}, nil, is(status.Blocked, status.ClassCapacity, "node-p")},
		{"an evicted pod stays failed", []podEdit{failed("Evicted", "low on memory")}, nil, is(status.Error, status.ClassFailed, "low on memory")},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			test.want.check(t, status.Compute(pod("p", nil, test.edits...), status.Related{Events: test.events}, now))
		})
	}
}

func TestAnEarlierPodsEventsAreNoCause(t *testing.T) {
	p := pod("p", nil)
	stale := warning(p, 5, "FailedMount", `secret "tls" not found`)
	stale.InvolvedObject.UID = "earlier"
	is(status.Waiting, "", "!tls").check(t, status.Compute(p, status.Related{Events: []*corev1.Event{stale}}, now))
}

func TestAnObjectThatExistsMayStillLackAKey(t *testing.T) {
	related := status.Related{Arrived: []string{"Secret/db"}}
	judge := func(message string) status.Report {
		return status.Compute(pod("p", nil, waiting("CreateContainerConfigError", message)), related, now)
	}
	is(status.Waiting, "", "now exists").check(t, judge(`secret "db" not found`))
	is(status.Blocked, status.ClassMissing).check(t, judge("couldn't find key pw in Secret ns/db"))
}

func TestTextFromTheClusterIsHarmlessAndShort(t *testing.T) {
	got := status.Compute(pod("p", nil, crashing, exited(1, "a\r\nb\x1b[2J\u202e\x9b"+strings.Repeat("x", 4000)+" root", 3)), status.Related{}, now)
	for _, text := range []string{got.Message, got.Causes[0].Message} {
		if strings.ContainsAny(text, "\r\n\x1b\u202e") || !strings.Contains(text, `a b\x1b[2J`) || !strings.HasSuffix(text, "root") || len(text) > 600 {
			t.Errorf("got %q", text)
		}
	}
}
