package status_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/status"
)

// The messages in this file follow the format strings of Kubernetes 1.29.4 and 1.37.2.

func TestAVolumeOnAnotherNodeNeverEndsAWait(t *testing.T) {
	for name, message := range map[string]string{
		"1.29, attached": `Multi-Attach error for volume "pv" Volume is already exclusively attached to one node and can't be attached to another`,
		"1.29, in use":   `Multi-Attach error for volume "pv" Volume is already used by pod(s) db-0`,
		"1.37, attached": `Waiting for detach for volume "pv" Volume is already exclusively attached to one node, waiting on detach before it can be attached to another node`,
		"1.37, in use":   `Waiting for detach for volume "pv" Volume is already used by pod(s) db-0`,
	} {
		t.Run(name, func(t *testing.T) {
			p := pod("db-1", nil)
			events := []*corev1.Event{warning(p, 200, "FailedAttachVolume", message)}
			is(status.Blocked, "", message).check(t, status.Compute(p, status.Related{Events: events}, now))
		})
	}
}

func TestAStatefulSetsRefusalsInBothWordings(t *testing.T) {
	for message, want := range map[string]want{
		`create Pod db-0 in StatefulSet db failed error: pods "db-0" is forbidden: exceeded quota: q`:                    is(status.Blocked, status.ClassQuota, "pods: exceeded quota"),
		`Create Pod db-0 in StatefulSet db failed error: pods "db-0" is forbidden: exceeded quota: q`:                    is(status.Blocked, status.ClassQuota, "pods: exceeded quota"),
		`create Claim d-db-0 for Pod db-0 in StatefulSet db failed error: persistentvolumeclaims "d-db-0" is forbidden:`: is(status.Blocked, status.ClassAdmission, "pods: persistentvolumeclaims"),
		`Create Claim d-db-0 for Pod db-0 in StatefulSet db failed error: persistentvolumeclaims "d-db-0" is forbidden:`: is(status.Blocked, status.ClassAdmission, "pods: persistentvolumeclaims"),
	} {
		set := &appsv1.StatefulSet{ObjectMeta: meta("db", nil)}
		want.check(t, status.Compute(set, status.Related{Events: []*corev1.Event{warning(set, 5, "FailedCreate", message)}}, now))
	}
}

func TestAProbeThatErrsInBothWordings(t *testing.T) {
	for _, message := range []string{"Readiness probe errored: no shell", "Readiness probe errored and resulted in unknown state: no shell"} {
		p := pod("a", nil, runningFor(30))
		events := []*corev1.Event{ofContainer(warning(p, 5, "Unhealthy", message))}
		is(status.Waiting, "", "no shell").check(t, status.Compute(p, status.Related{Events: events}, now))
	}
}

func TestAWarningThatStopsNothingIsNoCause(t *testing.T) {
	for _, reason := range []string{"CheckLimitsForResolvConf", "HostIPsIPFamilyMismatch", "LifecycleHTTPFallback"} {
		p := pod("a", nil)
		is(status.Waiting, "", "!"+reason).check(t, status.Compute(p, status.Related{Events: []*corev1.Event{warning(p, 5, reason, "x")}}, now))
	}
}

func TestAPodWhoseKubeletIsBehindIsNotActive(t *testing.T) {
	at := func(observed int64, edits ...podEdit) *corev1.Pod {
		p := pod("a", nil, edits...)
		p.Generation, p.Status.ObservedGeneration = 2, observed
		return p
	}
	judge := func(p *corev1.Pod) status.Report { return status.Compute(p, status.Related{}, now) }
	is(status.Waiting, "", "latest change").check(t, judge(at(1, ready)))
	is(status.Waiting, "", "!boom").check(t, judge(at(1, crashing)))
	is(status.Active, "").check(t, judge(at(2, ready)))
	is(status.Active, "").check(t, judge(at(0, ready)))
	is(status.Error, status.ClassFailed).check(t, judge(at(1, failed("DeadlineExceeded", ""))))
	is(status.Blocked, status.ClassCapacity).check(t, judge(at(1, unschedulable("Insufficient cpu"))))
	is(status.Waiting, "", "latest change").check(t, status.Judge{BasicRules: true}.Compute(at(1, ready), status.Related{}, now))
}
