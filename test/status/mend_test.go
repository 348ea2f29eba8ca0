package status_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
)

func (p place) release(rs []resources.Resource, opts ...applier.Option) (applier.Result, error) {
	batch := applier.New(applier.Wait(true), applier.Timeout(harness.Timeout), applier.WithWaitOption(resources.Steady(0)))
	batch.Apply(rs...)
	return batch.Run(p.t.Context(), p.Client, opts...)
}

// pastItsDeadline applies a Deployment that fails, and waits until its controller has given up.
func (p place) pastItsDeadline(web *resources.Object[*appsv1.Deployment], word string) {
	web.Value.Spec.ProgressDeadlineSeconds = new(int32(1))
	p.apply(web)
	p.reaches(web, status.Error, "missed its progress deadline", word)
}

// The report config-fix-undone: a batch mends the ConfigMap of a pod in a crash loop, which restarts only later.
// With no grace at all, any failure that counted would end the wait at its first read.
func TestAFixOfTheConfigurationIsNotUndone(t *testing.T) {
	p := newPlace(t)
	image := p.Namespace + ":crash"
	web := p.deployment("web", image)
	p.pastItsDeadline(web, "CrashLoopBackOff")
	settings := resources.New(&corev1.ConfigMap{ObjectMeta: p.meta("settings"), Data: map[string]string{"k": "right"}})
	var reported []status.Status
	_, err := p.release([]resources.Resource{web, settings},
		applier.WithWaitOption(resources.Grace{}), applier.OnProgress(func(item applier.Item) {
			if item.ID.Name == "web" && item.Report.Status != "" {
				reported = append(reported, item.Report.Status)
				p.Nodes.SetImage(image, nodes.Healthy)
			}
		}))
	if p.must(err); reported[0] != status.Error {
		t.Errorf("the wait never met the failure: %v", reported)
	}
	p.must(settings.Get(t.Context(), p.Client))
}

func TestAnAccountThatWasMissingPastTheDeadlineIsNotUndone(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:v1")
	web.Value.Spec.Template.Spec.ServiceAccountName = "runner"
	p.pastItsDeadline(web, "runner")
	_, err := p.release([]resources.Resource{web, resources.New(&corev1.ServiceAccount{ObjectMeta: p.meta("runner")})}, applier.WithWaitOption(resources.Grace{}))
	p.must(err)
}

func TestAGoodTemplateFollowsOneThatAStatefulSetIsStuckOn(t *testing.T) {
	t.Parallel()
	for name, ranBefore := range map[string]bool{"an upgrade": true, "the first release": false} {
		t.Run(name, func(t *testing.T) {
			p := newPlace(t)
			if ranBefore {
				p.install(p.statefulSet("db", "app:v1"))
			}
			bad := p.statefulSet("db", "app:missing")
			p.apply(bad)
			p.reaches(bad, status.Error, "app:missing")
			_, err := p.release([]resources.Resource{p.statefulSet("db", "app:v2")})
			p.must(err)
			p.pods(3, "app:v2")
		})
	}
}

func TestAnUnreadyPodOfARevisionThatServesIsSpared(t *testing.T) {
	p := newPlace(t)
	db := p.statefulSet("db", "app:v1")
	p.install(db)
	recovering := p.pods(3, "app:v1")[0]
	p.Nodes.Fail(&recovering, nodes.Unready)
	harness.Eventually(t, "the pod is not ready", func() error {
		if p.must(db.Get(t.Context(), p.Client)); db.Value.Status.ReadyReplicas != 2 {
			return errors.New("it is")
		}
		return nil
	})
	heldUp := false
	_, err := p.release([]resources.Resource{p.statefulSet("db", "app:v2")}, applier.WithWaitOption(resources.OnProgress(func(progress resources.Progress) {
		if !heldUp && strings.Contains(progress.Report.Message, "OrderedReady") {
			heldUp = true
			now, err := p.Client.CoreV1().Pods(p.Namespace).Get(t.Context(), recovering.Name, metav1.GetOptions{})
			if err != nil || now.UID != recovering.UID || now.DeletionTimestamp != nil {
				t.Errorf("the pod was deleted: %v", err)
			}
			p.Nodes.Release(&recovering)
		}
	})))
	if p.must(err); !heldUp {
		t.Error("the pod held up nothing")
	}
}

func TestUndoWaitsForWhatWasActiveBefore(t *testing.T) {
	p := newPlace(t)
	old := p.Namespace + ":v1"
	broken := p.deployment("broken", "app:unready")
	p.install(p.daemonSet("app", old))
	p.apply(broken)
	bad := func(opts ...applier.Option) applier.Result {
		result, err := p.release([]resources.Resource{p.daemonSet("app", "app:missing"), broken},
			append(opts, applier.WithWaitOption(resources.Grace{Class: status.ClassImage}))...)
		if !errors.Is(err, resources.ErrStuck) || errors.Is(err, applier.ErrPartial) || !strings.Contains(result.Items[0].Report.Message, "app:missing") {
			t.Fatalf("got %+v, %v", result.Items[0].Report, err)
		}
		return result
	}
	result := bad()
	report, err := p.daemonSet("app", "").ComputeStatus(t.Context(), p.Client, time.Now())
	if err != nil || report.Status != status.Active || len(result.Warnings) > 0 {
		t.Errorf("after the undo: %+v, %v, %v", report, err, result.Warnings)
	}

	p.Nodes.SetImage(old, nodes.Missing) // which leaves the pods that run alone
	if warnings := bad().Warnings; len(warnings) != 1 || !hasAll(warnings[0], []string{"DaemonSet", "not active again", old}) {
		t.Errorf("got %q", warnings)
	}
}
