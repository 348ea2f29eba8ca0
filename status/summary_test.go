package status_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/davit-k8s/davit/status"
)

func TestWorstPicksTheGravestAndTheFirstOfEquals(t *testing.T) {
	mildestFirst := []status.Report{
		{Status: status.Active}, {Status: status.Waiting, Causes: []status.Cause{{Class: status.ClassHeld}}}, {Status: status.Waiting},
		{Status: status.Unknown}, {Status: status.Terminated}, {Status: status.Blocked}, {Status: status.Error},
	}
	for i, graver := range mildestFirst {
		for _, milder := range mildestFirst[:i] {
			if !cmp.Equal(status.Worst(milder, graver), graver) || !cmp.Equal(status.Worst(graver, milder), graver) {
				t.Errorf("%+v does not outweigh %+v", graver, milder)
			}
		}
	}
	is(status.Error, "", "first").check(t, status.Worst(status.Report{Status: status.Error, Message: "first"}, status.Report{Status: status.Error}))
	is("", "").check(t, status.Worst(status.Report{Status: status.Waiting}, status.Report{}))
	is(status.Active, "").check(t, status.Worst())
}

func TestAReportMakesAConditionThatTheServerAccepts(t *testing.T) {
	because := func(reason string) []status.Cause { return []status.Cause{{Reason: reason}} }
	for want, report := range map[string]status.Report{
		"True Active":            {Status: status.Active, Causes: because("NodeNotReady")},
		"False ImagePullBackOff": {Status: status.Error, Causes: because("ImagePullBackOff"), Message: "cannot pull"},
		"False Blocked":          {Status: status.Blocked, Causes: because("Predictor ingress not created")},
		"False Error":            {Status: status.Error, Causes: because(strings.Repeat("A", 1025))},
		"False Waiting":          {Status: status.Waiting, Message: strings.Repeat("€", 20_000)},
		"Unknown Unknown":        {},
	} {
		report.Since = now
		c := report.Condition("Ready", 7)
		if got := string(c.Status) + " " + c.Reason; got != want || c.Type != "Ready" || c.ObservedGeneration != 7 || !c.LastTransitionTime.Time.Equal(now) {
			t.Errorf("got %.200v, want %s", c, want)
		}
		if !strings.HasPrefix(report.Message, c.Message) || len(c.Message) < min(len(report.Message), 32_000) {
			t.Errorf("%s: the message is %.50q", want, c.Message)
		}
		if errs := validation.ValidateConditions([]metav1.Condition{c}, field.NewPath("conditions")); len(errs) > 0 {
			t.Errorf("%s: %v", want, errs)
		}
	}
}

func podsOf(workload status.Object, related status.Related) []string {
	var lines []string
	for _, p := range (status.Judge{PodReports: true}).Compute(workload, related, now).Pods {
		line := fmt.Sprintf("%s on %s: %s", p.Name, p.Node, p.Status)
		if p.Ordinal != nil {
			line = fmt.Sprint(*p.Ordinal, " ", line)
		}
		if p.Outdated {
			line += ", outdated"
		}
		lines = append(lines, line)
	}
	return lines
}

func TestEachPodIsReportedWithItsOrdinalOrNode(t *testing.T) {
	same := func(got []string, want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	set := &appsv1.StatefulSet{ObjectMeta: meta("db", nil), Status: appsv1.StatefulSetStatus{ObservedGeneration: 1, UpdateRevision: "new"}}
	leaving := func(p *corev1.Pod) { p.DeletionTimestamp = new(ago(1)) }
	related := status.Related{Pods: []*corev1.Pod{
		pod("db-10", set, revision("new"), crashing), pod("db-2", set, revision("old"), ready), pod("db-0", set, revision("new"), leaving), pod("other-1", nil),
	}}
	same(podsOf(set, related), "0 db-0 on node-db-0: terminated", "2 db-2 on node-db-2: active, outdated", "10 db-10 on node-db-10: error")
	if pods := status.Compute(set, related, now).Pods; pods != nil {
		t.Errorf("unasked, got %v", pods)
	}

	web := &appsv1.Deployment{ObjectMeta: meta("web", nil)}
	replicas := &appsv1.ReplicaSet{ObjectMeta: meta("web-1", web)}
	related = status.Related{ReplicaSets: []*appsv1.ReplicaSet{replicas}, Pods: []*corev1.Pod{pod("web-1-7", replicas, ready), pod("web-1-8", replicas, unschedulable("full"))}}
	same(podsOf(web, related), "web-1-8 on : blocked", "web-1-7 on node-web-1-7: active")

	job := &batchv1.Job{ObjectMeta: meta("sum", nil)}
	indexed := func(p *corev1.Pod) { p.Annotations = map[string]string{batchv1.JobCompletionIndexAnnotation: "3"} }
	same(podsOf(job, status.Related{Pods: []*corev1.Pod{pod("sum-x", job, indexed)}}), "3 sum-x on node-sum-x: waiting")
}
