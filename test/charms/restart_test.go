package charms_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func planOf(t *testing.T, s *Story, documents string) *applier.Plan {
	t.Helper()
	result, err := s.Try(documents, app, applier.DryRun(true))
	Must(t, err)
	return result.Plan
}

func TestChangedSettingsReachEveryPod(t *testing.T) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			s := begin(t)
			release(s, Join(settings("LEVEL: info"), password("first-secret"), workload(kind)), history)
			next := Join(settings("LEVEL: debug"), password("second-secret"), workload(kind))
			const cause = "LEVEL of ConfigMap settings, PASSWORD of Secret password"
			davit(t, s, 1, next, "diff --set app", "web: its pods restart for "+cause)
			plan := planOf(t, s, next)
			Mentions(t, errors.New(plan.Objects[2].Reason), cause)

			Mentions(t, errors.New(release(s, next, applier.Expect(plan)).Items[2].Message), cause)
			for _, pod := range pods(t, s) { // The wait has been for the new pods.
				Same(t, "its password", s.Nodes.Environment(&pod, "app")["PASSWORD"], "second-secret")
			}
			s.Quietly(func() { release(s, next) })

			restarted := podUIDs(t, s)
			release(s, Join(settings("LEVEL: debug"), password("second-secret"), WithMetadata(workload(kind), "labels: {a: b}")))
			Same(t, "the pods after a later run", podUIDs(t, s), restarted)

			rollBack(t, s, 1)
			runsOn(t, s, "LEVEL", "info")
		})
	}
}

func TestANewTemplateAndNewSettingsRestartOnce(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), web))
	release(s, Join(settings("LEVEL: debug"), strings.Replace(web, "app:v1", "app:v2", 1)))
	runsOn(t, s, "LEVEL", "debug")
	Same(t, "the ReplicaSets", len(s.List("replicasets")), 2)
}

func TestASavedRestartOutlastsScaling(t *testing.T) {
	s := begin(t)
	unscaled := strings.Replace(web, "replicas: 2, ", "", 1)
	release(s, Join(settings("LEVEL: info"), unscaled))
	plan := planOf(t, s, Join(settings("LEVEL: debug"), unscaled))
	s.Edit("deployment/web", "{spec: {replicas: 2}}")
	release(s, Join(settings("LEVEL: debug"), unscaled), applier.Expect(plan))
	runsOn(t, s, "LEVEL", "debug")
}

func TestABadSettingIsUndone(t *testing.T) {
	for kind, survivors := range map[string]int{"Deployment": 2, "StatefulSet": 1, "DaemonSet": 1} {
		t.Run(kind, func(t *testing.T) {
			s := begin(t)
			release(s, Join(settings("LEVEL: info"), workload(kind)))
			before, template := podUIDs(t, s), s.Field(kind+"/web", "{.spec.template}")
			s.Via.Reset()
			result, err := fails(t, s, Join(settings("LEVEL: bad, "+crashes), workload(kind)))
			Mentions(t, err, "exited with code 3")
			Same(t, "it is partial", errors.Is(err, applier.ErrPartial), false)
			Same(t, "the warnings", result.Warnings, nil)

			var order []string
			for _, r := range s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && (r.Name == "web" || r.Name == "settings") }) {
				order = append(order, r.Name)
			}
			Same(t, "the writes", slices.Compact(order), []string{"settings", "web", "settings", "web"})
			runsOn(t, s, "LEVEL", "info")
			s.Expect(kind+"/web", "{.spec.template}", template)
			Same(t, "the pods that never stopped", len(slices.DeleteFunc(podUIDs(t, s), func(uid string) bool { return !slices.Contains(before, uid) })), survivors)
		})
	}
}

// restartContainer makes the container of a pod start again, and so read its settings.
func restartContainer(t *testing.T, s *Story, pod corev1.Pod, level string) {
	t.Helper()
	s.Nodes.Fail(&pod, nodes.CrashOnce)
	harness.Eventually(t, "the container has restarted", func() error {
		if got := s.Nodes.Environment(&pod, "app")["LEVEL"]; got != level {
			return fmt.Errorf("it has %s", got)
		}
		return nil
	})
	s.Await("pod/"+pod.Name, "{.status.containerStatuses[0].restartCount} {.status.containerStatuses[0].ready}", "1 true")
}

func TestAnUndoReplacesThePodsThatHaveStartedOnTheNewSettings(t *testing.T) {
	bad := Join(settings("LEVEL: bad"), strings.Replace(web, "app:v1", "app:crash", 1))
	abort := func(t *testing.T, s *Story) {
		_, err := applier.Abort(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
		Must(t, err)
	}
	for name, undo := range map[string]func(t *testing.T, s *Story, restart func()){
		"its own": func(t *testing.T, s *Story, restart func()) {
			s.Via.SetHook(proxy.Nth(1, writesDeployment, func(proxy.Request) proxy.Action {
				restart()
				return proxy.Pass()
			}))
			_, _ = fails(t, s, bad)
		},
		"an abort before the restart": func(t *testing.T, s *Story, restart func()) {
			kill(t, s, writesDeployment, bad)
			restart()
			abort(t, s)
		},
		"an abort after a killed one": func(t *testing.T, s *Story, restart func()) {
			_, _ = fails(t, s, bad, applier.NoRollback(true))
			restart()
			s.KillAt(writesDeployment, func(ctx context.Context, victim *Story) {
				_, _ = applier.Abort(ctx, victim.Davit, "app", applier.Namespace(s.Namespace))
			})
			abort(t, s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			release(s, Join(settings("LEVEL: info"), web))
			before := pods(t, s)
			undo(t, s, func() { restartContainer(t, s, before[0], "bad") })
			runsOn(t, s, "LEVEL", "info")
			s.Expect("pod/"+before[1].Name, "{.metadata.deletionTimestamp}", "")
		})
	}
}

func TestAKilledRunStillOwesItsRestart(t *testing.T) {
	next := Join(settings("LEVEL: debug"), web)
	for name, goOn := range map[string]func(*testing.T, *Story){
		"resumed": func(t *testing.T, s *Story) {
			_, err := applier.Resume(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
			Must(t, err)
		},
		"replaced": func(_ *testing.T, s *Story) { release(s, Join(next, ConfigMap("more", ""))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			release(s, Join(settings("LEVEL: info"), web))
			kill(t, s, writesDeployment, next)
			goOn(t, s)
			runsOn(t, s, "LEVEL", "debug")
			Same(t, "the ReplicaSets", len(s.List("replicasets")), 2)
		})
	}
}

func TestARunThatDoesNotBlockRestartsOnce(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), web))
	harness.Eventually(t, "the run has ended", func() error {
		_, err := s.Try(Join(settings("LEVEL: debug"), web), app, waits, atOnce, applier.NoBlock(true))
		return err
	})
	runsOn(t, s, "LEVEL", "debug")
	Same(t, "the ReplicaSets", len(s.List("replicasets")), 2)
}

func TestARestartFollowsSettingsThatComeLater(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), password("first"), web))
	release(s, Join(web, settings("LEVEL: debug"), password("first")), applier.InOrder(true))
	runsOn(t, s, "LEVEL", "debug")
	release(s, Join(settings("LEVEL: debug"), web))
	s.Present("secret/password") // An optional reference holds its prune.
	queue := applier.New()
	queue.Apply(s.Read(settings("LEVEL: debug"), web)...)
	queue.Delete(s.Read(password("first"))...)
	_, err := s.Run(queue, app, waits, atOnce)
	Must(t, err)
	runsOn(t, s, "PASSWORD", "")
}

// filled is a wrapper that applies another level than it shows.
type filled struct {
	*resources.Object[*corev1.ConfigMap]
	level string
}

func (f filled) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	f.Value.Data = map[string]string{"LEVEL": f.level}
	return f.Object.Apply(ctx, client, opts...)
}

func TestOnlyWhatAWrapperReallyWritesRestarts(t *testing.T) {
	s := begin(t)
	run := func(shown, applied string) {
		queue := applier.New(app, waits, atOnce)
		queue.Apply(filled{resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"LEVEL": shown}}), applied})
		queue.Apply(s.Read(web)...)
		_, err := s.Run(queue)
		Must(t, err)
	}
	run("info", "info")
	run("placeholder", "info")
	Same(t, "the ReplicaSets", len(s.List("replicasets")), 1)
	run("info", "debug")
	runsOn(t, s, "LEVEL", "debug")
}

func TestARecreateAroundThePodsKeepsTheirMark(t *testing.T) {
	s := begin(t)
	database := annotated(workload("StatefulSet"), "update: recreate-orphan")
	release(s, Join(settings("LEVEL: info"), database))
	release(s, Join(settings("LEVEL: debug"), database))
	before := podUIDs(t, s)
	Same(t, "the action", Actions(release(s, Join(settings("LEVEL: debug"), strings.Replace(database, "replicas: 2", "replicas: 2, podManagementPolicy: Parallel", 1))))["web"], resources.Recreated)
	Same(t, "the pods", podUIDs(t, s), before)
}

func TestAnUndoWithoutRightsToPodsRestartsThemAll(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), web))
	before := pods(t, s)
	s.Via.SetHook(func(r proxy.Request) proxy.Action {
		if r.Resource == "pods" {
			return proxy.Fail(http.StatusForbidden)
		}
		if IsRealWrite(r) && r.Resource == "services" {
			restartContainer(t, s, before[0], "bad")
			return proxy.Fail(http.StatusForbidden)
		}
		return proxy.Pass()
	})
	_, _ = fails(t, s, Join(settings("LEVEL: bad"), Service("web", "ports: [{port: 80}]"), web), applier.InOrder(true), applier.Wait(false))
	runsOn(t, s, "LEVEL", "info")
}
