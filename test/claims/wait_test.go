package claims_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestARolloutUndoDuringTheWaitIsAConflict(t *testing.T) {
	const setting = "env: [{name: DAVIT_TEST_BEHAVIOUR, value: healthy}]"
	for name, c := range map[string]struct{ kind, good, bad string }{
		"a Deployment's image":   {"deployment", withImage("Deployment", "", "v1", ""), withImage("Deployment", "", "unready", "")},
		"a DaemonSet's image":    {"daemonset", withImage("DaemonSet", "", "v1", ""), withImage("DaemonSet", "", "unready", "")},
		"a field that was added": {"deployment", withImage("Deployment", "", "v1", ""), withImage("Deployment", "", "v1", strings.Replace(setting, "healthy", "unready", 1))},
		"a field that was removed": {
			"deployment", withImage("Deployment", "", "v1", setting), withImage("Deployment", "minReadySeconds: 500", "v1", ""),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			release := waited(applier.Set("shop"), applier.History(5))
			s.Apply(c.good, release...)
			isRollingOut := func(p resources.Progress) bool { return !p.Done && !strings.Contains(p.Report.Message, "has not seen") }
			_, err := s.Try(c.bad, append(release, onceReported(isRollingOut, func() {
				harness.Kubectl(t, s.Kubeconfig, "-n", s.Namespace, "rollout", "undo", c.kind+"/web").MustSucceed(t)
			}))...)
			Mentions(t, err, "spec.template", "during the wait")
			_, hasDetail := errors.AsType[*resources.ConflictError](err)
			Same(t, "a conflict", errors.Is(err, resources.ErrConflict) && hasDetail, true)
			revisions, err := applier.Revisions(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
			Must(t, err)
			for _, revision := range revisions {
				Same(t, fmt.Sprint("revision ", revision.Number, " has succeeded"), revision.Outcome == applier.OutcomeSucceeded, revision.Number == 1)
			}
			s.Expect(c.kind+"/web", "{.spec.template.spec.containers[0].image}", Image)
		})
	}
}

func TestWhatOthersOnlyAddDuringTheWaitIsNoConflict(t *testing.T) {
	s := begin(t)
	_, err := s.Try(withImage("Deployment", "replicas: 1, minReadySeconds: 2", "v1", ""), waited(onceReported(isPending, func() {
		s.Edit("deployment/web", "{spec: {replicas: 2, template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}}")
	}))...)
	Must(t, err)
	s.Expect("deployment/web", "{.status.updatedReplicas}", "2")
}

func TestAHoldHidesNoCrashingPod(t *testing.T) {
	for _, kind := range []string{"DaemonSet", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			s := begin(t)
			const onDelete = "updateStrategy: {type: OnDelete}"
			release := []applier.Option{applier.Set("shop"), applier.History(5)}
			s.Apply(withImage(kind, onDelete, "v1", ""), waited(release...)...)
			s.Apply(withImage(kind, onDelete, "crash", ""), waited(release...)...)
			s.Remove("pod/" + s.List("pods")[0].GetName())
			harness.Eventually(t, "a pod has crashed", func() error {
				for _, pod := range s.List("pods") {
					if s.FieldOf(&pod, "{.status.containerStatuses[0].lastState.terminated.exitCode}") != "" {
						return nil
					}
				}
				return errors.New("none has")
			})
			_, err := applier.Rollback(t.Context(), s.Davit, "shop", 1, waited(applier.Namespace(s.Namespace),
				applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: time.Second}))...)
			Mentions(t, err, "exited with code 3")
			Same(t, "stuck, and not undone", errors.Is(err, resources.ErrStuck) && errors.Is(err, applier.ErrPartial), true)
			s.Expect(strings.ToLower(kind)+"/web", "{.spec.template.spec.containers[0].image}", Image)
		})
	}
}

func TestARolloutUndoOutsideAWaitIsAConflict(t *testing.T) {
	const shop, image = applier.Set("shop"), "{.spec.template.spec.containers[0].image}"
	undo := func(t *testing.T, s *Story) {
		s.Await("deployment/web", "{.status.observedGeneration}", "2")
		harness.Kubectl(t, s.Kubeconfig, "-n", s.Namespace, "rollout", "undo", "deployment/web").MustSucceed(t)
	}
	release := func(tag, spec string) string {
		return Join(withImage("Deployment", spec, tag, ""), ConfigMap("a", "k: "+tag))
	}
	isUndone := func(t *testing.T, s *Story, err error) {
		t.Helper()
		Mentions(t, err, "put back")
		Same(t, "a conflict, and no more", errors.Is(err, resources.ErrConflict) && !errors.Is(err, applier.ErrPartial), true)
		s.Expect("deployment/web", image, Image)
		s.Expect("configmap/a", "{.data.k}", "v1")
	}
	t.Run("during a hook", func(t *testing.T) {
		s := begin(t)
		s.Apply(release("v1", ""), waited(shop)...)
		isHook := func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "jobs" }
		s.Via.SetHook(proxy.Nth(1, isHook, func(proxy.Request) proxy.Action {
			undo(t, s)
			return proxy.Pass()
		}))
		_, err := s.Try(Join(release("v2", ""), WithMetadata(job(""), "annotations: {helm.sh/hook: post-upgrade}")), waited(shop)...)
		isUndone(t, s, err)
	})
	t.Run("between two calls", func(t *testing.T) {
		s := begin(t)
		s.Apply(release("v1", ""), waited(shop)...)
		_, err := s.Try(release("v2", "minReadySeconds: 500"), waited(shop, applier.NoBlock(true))...)
		Same(t, "it is in progress", errors.Is(err, applier.ErrInProgress), true)
		undo(t, s)
		for range 2 {
			_, err = s.Try(release("v2", "minReadySeconds: 500"), waited(shop, applier.NoBlock(true))...)
			isUndone(t, s, err)
		}
	})
}

func job(spec string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {" + spec + "template: {spec: {restartPolicy: Never, " + Container("") + "}}}}"
}

func TestAJobThatAdmissionSuspendsIsAwaited(t *testing.T) {
	s := begin(t)
	suspendJobs(t, s)
	result, err := s.Try(job(""), waited(onceReported(isPending, func() {
		s.Expect("job/work", "{.spec.suspend}", "true")
		s.Edit("job/work", "{spec: {suspend: false}}")
	}))...)
	Must(t, err)
	Same(t, "the report", result.Items[0].Report.Message, "completed")
}

func TestOnlyADeclaredHoldEndsAWait(t *testing.T) {
	for name, c := range map[string]struct{ kind, hold string }{
		"a pause":     {"Deployment", "paused: true"},
		"OnDelete":    {"DaemonSet", "updateStrategy: {type: OnDelete}"},
		"a partition": {"StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Apply(withImage(c.kind, "", "v1", ""), waited()...)
			s.Edit(strings.ToLower(c.kind)+"/web", "{spec: {"+c.hold+"}}")
			_, err := s.Try(withImage(c.kind, "", "v2", ""), waited(applier.Timeout(5*time.Second))...)
			Mentions(t, err, "timed out", "was not declared")

			result := s.Apply(withImage(c.kind, c.hold, "v2", ""), waited()...)
			Same(t, "held", slices.ContainsFunc(result.Items[0].Report.Causes, func(c status.Cause) bool { return c.Class == status.ClassHeld }), true)
		})
	}
}

func TestARaisedMinimumOfReplicasIsAwaited(t *testing.T) {
	const autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, " +
		"spec: {minReplicas: %d, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
	web := withImage("Deployment", "", "v1", "")
	for name, others := range map[string]string{"in the batch": web, "outside the batch": ConfigMap("a", "")} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Apply(Join(web, fmt.Sprintf(autoscaler, 1)), waited()...)
			s.Apply(Join(others, fmt.Sprintf(autoscaler, 3)), waited()...)
			s.Expect("deployment/web", "{.status.readyReplicas}", "3")
		})
	}
}

func TestARolloutUndoOfWhatNoWriteOfThisCallDeclaresIsAConflict(t *testing.T) {
	const shop, slow = applier.Set("shop"), "minReadySeconds: 500"
	undoing := func(t *testing.T, s *Story) applier.Option {
		isRollingOut := func(p resources.Progress) bool { return !p.Done && !strings.Contains(p.Report.Message, "has not seen") }
		return onceReported(isRollingOut, func() {
			harness.Kubectl(t, s.Kubeconfig, "-n", s.Namespace, "rollout", "undo", "deployment/web").MustSucceed(t)
		})
	}
	t.Run("a restart", func(t *testing.T) {
		s, web := begin(t), withImage("Deployment", "", "v1", "env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: k}}}]")
		s.Apply(Join(web, ConfigMap("settings", "k: v")), waited(shop)...)
		_, err := s.Try(Join(web, ConfigMap("settings", "renamed: v")), waited(shop, undoing(t, s))...)
		Mentions(t, err, "taken back its restart")
		s.Expect("configmap/settings", "{.data.k}", "v")
	})
	t.Run("a field that an earlier call removed", func(t *testing.T) {
		s, next := begin(t), withImage("Deployment", slow, "v1", "")
		s.Apply(withImage("Deployment", "", "v1", "env: [{name: A, value: b}]"), waited(shop)...)
		_, err := s.Try(next, waited(shop, applier.NoBlock(true))...)
		Same(t, "it is in progress", errors.Is(err, applier.ErrInProgress), true)
		_, err = s.Try(next, waited(shop, undoing(t, s))...)
		Mentions(t, err, "env", "during the wait")
	})
}

func TestAPartitionAboveTheDeclaredOneEndsNoWait(t *testing.T) {
	s := begin(t)
	release := func(tag string) string {
		return withImage("StatefulSet", "replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}", tag, "")
	}
	s.Apply(release("v1"), waited()...)
	_, err := s.Try(release("unready"), waited(applier.Timeout(8*time.Second), onceReported(isPending, func() {
		s.Edit("statefulset/web", "{spec: {updateStrategy: {rollingUpdate: {partition: 2}}}}")
		if err := s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), "web-1", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) { // The controller may be replacing it.
			Must(t, err)
		}
	}))...)
	Mentions(t, err, "timed out")
}

func TestAnUnchangedAutoscalerMakesNoCallWaitForItsTarget(t *testing.T) {
	s := begin(t)
	const autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: outside}, " +
		"spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: outside}}}"
	s.Create(Workload("Deployment", "outside", "", "containers: [{name: app, image: '127.0.0.1:1/app:missing'}]"))
	var err error
	harness.Eventually(t, "the run ends", func() error {
		_, err = s.Try(Join(autoscaler, withImage("Deployment", "", "v1", "")), waited(applier.Set("shop"), applier.NoBlock(true))...)
		if errors.Is(err, applier.ErrInProgress) {
			return err
		}
		return nil
	})
	Must(t, err)
}

func TestAWorkloadThatWasUnreadyUndoesNoRun(t *testing.T) {
	s, web := begin(t), withImage("StatefulSet", "", "unready", "readinessProbe: {tcpSocket: {port: 1}}")
	s.Apply(Join(web, ConfigMap("other", "k: a")))
	s.Await("pod/web-0", "{.status.phase}", "Running")
	_, err := s.Try(Join(web, ConfigMap("other", "k: b")), waited(applier.Timeout(2*time.Second))...)
	Mentions(t, err, "failing before the run")
	s.Expect("configmap/other", "{.data.k}", "b")
}
