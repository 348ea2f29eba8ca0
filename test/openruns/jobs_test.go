package openruns_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// successes holds the pods that have been seen to succeed, by their image without its registry and namespace.
type successes struct {
	mu   sync.Mutex
	pods map[string]sets.Set[types.UID]
}

func countSuccesses(t *testing.T, s *Story) *successes {
	t.Helper()
	watch, err := s.Client.CoreV1().Pods(s.Namespace).Watch(t.Context(), metav1.ListOptions{LabelSelector: "job-name", ResourceVersion: "0"})
	Must(t, err)
	t.Cleanup(watch.Stop)
	counted := &successes{pods: map[string]sets.Set[types.UID]{}}
	go func() {
		for event := range watch.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod && pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil {
				image := strings.TrimPrefix(pod.Spec.Containers[0].Image, "127.0.0.1:1/"+s.Namespace+"-")
				counted.mu.Lock()
				counted.pods[image] = sets.New(pod.UID).Union(counted.pods[image])
				counted.mu.Unlock()
			}
		}
	}()
	return counted
}

func (s *successes) of(image string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pods[image])
}

// behave makes the pods of an image such as migrate:v2 behave in some way.
func behave(s *Story, image string, how nodes.Behaviour) {
	s.Nodes.SetImage("127.0.0.1:1/"+s.Namespace+"-"+image, how)
}

func TestAHookThatAnOpenRunStillOwesRuns(t *testing.T) {
	t.Parallel()
	release := func(version string) string {
		return Join(web(version), hook(job("before", version), "pre-upgrade", "hook-succeeded"), hook(job("migrate", version), "post-upgrade", "before-hook-creation"))
	}
	for name, leaveOpen := range map[string]func(*testing.T, *Story){
		"killed in its wait": func(t *testing.T, s *Story) {
			kill(t, s, after(writeOf("patch", "deployments")), func(p process) { _, _ = p.apply(release("v2"), hooks, waits) })
		},
		"the hook has failed, with no undo": func(t *testing.T, s *Story) {
			behave(s, "migrate:v2", nodes.Crash)
			_, err := start(t, s).apply(release("v2"), hooks, applier.NoRollback(true))
			isPartial(t, err, "migrate")
			behave(s, "migrate:v2", nodes.Healthy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			ran := countSuccesses(t, s)
			succeeds(t)(start(t, s).apply(release("v1"), hooks, applier.History(5)))
			leaveOpen(t, s)
			succeeds(t)(start(t, s).apply(release("v2"), hooks))
			s.Expect("job/migrate", "{.status.succeeded}", "1")
			Same(t, "runs of the earlier hook", ran.of("before:v2"), 1)
			isClosed(t, s)
			s.Quietly(func() { succeeds(t)(start(t, s).apply(release("v2"), hooks)) })
		})
	}
}

func TestARunIsAnInstallUntilOneHasSucceeded(t *testing.T) {
	t.Parallel()
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	rest := Join(ConfigMap("settings", ""), hook(job("seed", "v1"), "post-install", "before-hook-creation"), hook(job("migrate", "v1"), "post-upgrade", "before-hook-creation"))
	release := Join(annotated(claim, "keep: 'true'"), rest)
	for name, c := range map[string]struct {
		before func(*testing.T, *Story)
		runs   string
	}{
		"killed": {func(t *testing.T, s *Story) {
			kill(t, s, writeOf("create", "jobs"), func(p process) { _, _ = p.apply(release, hooks) })
		}, "seed"},
		"its undo has spared a claim": {func(t *testing.T, s *Story) {
			bind(s, "data", "")
			behave(s, "seed:v1", nodes.Crash)
			s.Via.SetHook(proxy.Nth(1, writeOf("create", "jobs"), func(proxy.Request) proxy.Action {
				s.Await("persistentvolumeclaim/data", "{.status.phase}", "Bound")
				return proxy.Pass()
			}))
			_, err := start(t, s).apply(Join(claim, rest), hooks)
			isPartial(t, err, "spared")
			behave(s, "seed:v1", nodes.Healthy)
		}, "seed"},
		"deleted with a kept member": {func(t *testing.T, s *Story) {
			succeeds(t)(start(t, s).apply(release, hooks))
			succeeds(t)(start(t, s).delete())
		}, "seed"},
		"a run has succeeded whose members are all kept": {func(_ *testing.T, s *Story) { s.Apply(annotated(claim, "keep: 'true'"), app) }, "migrate"},
		"its first run finds a workload":                 {func(_ *testing.T, s *Story) { s.Create(web("v1")) }, "migrate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, documents := New(t), release
			if c.before(t, s); s.Get("deployment/web") != nil {
				documents = Join(release, web("v1"))
			}
			s.Via.Reset()
			succeeds(t)(start(t, s).apply(documents, hooks))
			Same(t, "runs of that hook, and of both", []int{starts(s, c.runs), starts(s, "seed") + starts(s, "migrate")}, []int{1, 1})
		})
	}
}

// bind makes a volume for a claim.
func bind(s *Story, claim, class string) {
	s.Create("{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: '" + class + "', claimRef: {namespace: $NS, name: " + claim + "}, " +
		"accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disk.example.test, volumeHandle: data}}}")
}

func TestAJobThatEndsUnseenNeverRunsTwice(t *testing.T) {
	t.Parallel()
	v1, v2 := ConfigMap("settings", "v: '1'"), Join(ConfigMap("settings", "v: '2'"), annotated(expiring(job("migrate", "v2")), "update: once"))
	unseen := map[string]func(*testing.T, *Story){
		"a kill": func(t *testing.T, s *Story) {
			kill(t, s, after(writeOf("create", "jobs")), func(p process) { _, _ = p.apply(v2) })
		},
		"a timeout": func(t *testing.T, s *Story) {
			_, err := start(t, s).apply(v2, applier.NoRollback(true), applier.Timeout(time.Second))
			isPartial(t, err, "timed out")
		},
		"a lost answer": func(t *testing.T, s *Story) {
			cut := s.As(s.Access)
			isPast := after(writeOf("create", "jobs"))
			var mu sync.Mutex
			cut.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Resource == "jobs" }, func(r proxy.Request) proxy.Action {
				mu.Lock()
				defer mu.Unlock()
				if isPast(r) {
					return proxy.Fail(403)
				} else if writeOf("create", "jobs")(r) {
					return proxy.LoseAnswer()
				}
				return proxy.Pass()
			}))
			_, err := start(t, cut).apply(v2)
			isPartial(t, err, "migrate")
		},
	}
	then := map[string]func(process) (applier.Result, error){
		"nothing":       func(process) (applier.Result, error) { return applier.Result{}, nil },
		"a rollback":    func(p process) (applier.Result, error) { return p.rollBack(0) },
		"an abort":      func(p process) (applier.Result, error) { return p.abort() },
		"the old files": func(p process) (applier.Result, error) { return p.apply(v1) },
	}
	for how, leave := range unseen {
		for what, next := range then {
			t.Run(how+", then "+what, func(t *testing.T) {
				t.Parallel()
				s := New(t)
				s.Apply(v1, app, applier.History(5))
				behave(s, "migrate:v2", nodes.Hold)
				leave(t, s)
				behave(s, "migrate:v2", nodes.Healthy)
				s.Await("job/migrate", `{.status.conditions[?(@.type=="Complete")].status}`, "True")
				s.Expect("job/migrate", "{.spec.ttlSecondsAfterFinished}{.metadata.finalizers}", "")
				s.Via.Reset()
				succeeds(t)(next(start(t, s)))
				succeeds(t)(start(t, s).apply(v2))
				s.AwaitAbsent("job/migrate") // by its time to live, if nothing else has deleted it
				succeeds(t)(start(t, s).apply(v2))
				Same(t, "further starts", starts(s, "migrate"), 0)
			})
		}
	}
}

func TestARollbackLeavesAMigrationThatIsRunning(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("settings", ""), app, applier.History(5))
	kill(t, s, after(writeOf("create", "jobs")), func(p process) {
		_, _ = p.apply(Join(ConfigMap("settings", ""), annotated(job("migrate", "endless"), "update: once")))
	})
	s.Await("job/migrate", "{.status.ready}", "1")
	Same(t, "the Job", Actions(succeeds(t)(start(t, s).rollBack(0)))["migrate"], applier.Kept)
	s.Present("job/migrate")
}

func TestAFinishedJobThatAnUndoLeavesDeletedIsNeitherMissedNorRunAgain(t *testing.T) {
	t.Parallel()
	v1, v2 := annotated(job("seed", "v1"), "update: recreate"), Join(annotated(job("seed", "v2"), "update: recreate"), annotated(refused, "step: '1'"))
	for name, fail := range map[string]func(*testing.T, *Story){
		"an undo": func(t *testing.T, s *Story) {
			_, err := start(t, s).apply(v2)
			isUndone(t, err, "refused")
		},
		"an abort": func(t *testing.T, s *Story) {
			kill(t, s, writeOf("create", "deployments"), func(p process) { _, _ = p.apply(v2) })
			succeeds(t)(start(t, s).abort())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(v1, app, waits)
			fail(t, s)
			s.Absent("job/seed")
			davit(t, s, 0, "", "status --set app")
			s.Quietly(func() { succeeds(t)(start(t, s).apply(v1, waits)) })
		})
	}
}

func TestARollbackPastAFailedJobRemovesIt(t *testing.T) {
	t.Parallel()
	s := New(t)
	release := func(tag string) string {
		return Join(ConfigMap("settings", ""), annotated(job("migrate", tag), "update: once"))
	}
	s.Apply(release("v1"), app, applier.History(5))
	_, err := start(t, s).apply(release("crash"), applier.NoRollback(true))
	isPartial(t, err, "migrate")
	s.Via.Reset()
	Same(t, "the Job", Actions(succeeds(t)(start(t, s).rollBack(0, waits)))["migrate"], resources.Deleted)
	s.AwaitAbsent("job/migrate")
	davit(t, s, 0, "", "status --set app")
	s.Apply(release("v1"), app)
	Same(t, "starts", starts(s, "migrate"), 0)
}

func TestACancelLeavesAMigrationToFinish(t *testing.T) {
	t.Parallel()
	for name, migration := range map[string]string{
		"once":   annotated(job("migrate", "v2"), "step: '-1'", "update: once"),
		"a step": annotated(job("migrate", "v2"), "step: '-1'"),
		"a hook": hook(job("migrate", "v2"), "pre-upgrade", "before-hook-creation,hook-failed"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(ConfigMap("settings", "v: '1'"), app)
			behave(s, "migrate:v2", nodes.Hold)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, err := process{s, ctx}.apply(Join(migration, ConfigMap("settings", "v: '2'")), hooks, applier.OnProgress(func(item applier.Item) {
				if item.Report.Status != "" {
					cancel()
				}
			}))
			if isPartial(t, err, "/migrate is left to finish"); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			s.Present("job/migrate")
			behave(s, "migrate:v2", nodes.Healthy)
			succeeds(t)(start(t, s).resume())
			s.Expect("configmap/settings", "{.data.v}", "2")
			Same(t, "starts", starts(s, "migrate"), 1)
			isClosed(t, s)
		})
	}
}
