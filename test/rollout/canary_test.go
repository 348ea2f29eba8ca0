package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

func TestBadThenGoodCanaryOnTwentyNodes(t *testing.T) {
	w := running(t, 20)
	before := w.pods()

	bad := w.davit("canary", "-f", w.file(w.agent("v2-crash")), "--nodes", "2", "--soak", "1m")
	same(t, "the exit code", bad.Code, 3)
	says(t, bad.Stderr, "CrashLoopBackOff", "config key missing", "rollout abort")
	same(t, "the touched nodes", w.touched(before), w.nodes[:2])
	table := w.davit("nodes", "ds/agent").MustSucceed(t).Stdout
	says(t, table, "canary paused: ", "CrashLoopBackOff", w.nodes[19])
	t.Log(bad, table)

	w.davit("abort", "daemonset/agent").MustSucceed(t)
	w.settledOn("v1", "50%")
	same(t, "the touched nodes after the abort", w.touched(before), w.nodes[:2])
	_, err := rollout.Undo(t.Context(), w.Client, w.id, 0)
	fails(t, err, resources.ErrConflict, "aborted")

	good := w.davit("canary", "-f", w.file(w.agent("v2", maxUnavailable("40%"))), "--nodes", "10%", "--soak", "3s", "-o", "json").MustSucceed(t)
	says(t, good.Stdout, `"kind": "DaemonSet"`, `"phase": "promoted"`, w.nodes[1])
	says(t, good.Stderr, "soaking for 3s on "+w.nodes[0]+", "+w.nodes[1]+"\n")
	w.settledOn("v2", "40%")
	same(t, "a plain apply afterwards", w.write(w.agent("v2", maxUnavailable("40%"))).Action, resources.Unchanged)
}

func TestCanaryPausesByItself(t *testing.T) {
	pod := func(change func(*corev1.PodSpec)) edit {
		return func(ds *appsv1.DaemonSet) { change(&ds.Spec.Template.Spec) }
	}
	huge := pod(func(s *corev1.PodSpec) {
		s.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500")}
	})
	failing := rollout.Check(func(context.Context, *rollout.Snapshot) error { return errors.New("errors are\nup \x1b[2J") })
	for name, c := range map[string]struct {
		tag          string
		edit         edit
		opt          rollout.Option
		reason, word string
	}{
		"pull":          {tag: "missing", reason: "ErrImagePull ImagePullBackOff", word: "agent:missing"},
		"memory":        {tag: "oom", opt: rollout.MaxRestarts(2), reason: "CrashLoopBackOff", word: "OOMKilled"},
		"late crash":    {tag: "crash-late", reason: "CrashLoopBackOff TooManyRestarts", word: "code 3"},
		"restart":       {tag: "crash-once", opt: rollout.MaxRestarts(0), reason: rollout.ReasonRestarts, word: "limit is 0"},
		"sidecar":       {tag: "v2", edit: withSidecar("crash"), reason: "CrashLoopBackOff", word: "container sidecar"},
		"unschedulable": {tag: "v2", edit: huge, reason: "Unschedulable", word: "Insufficient cpu"},
		"refused":       {tag: "v2", edit: pod(func(s *corev1.PodSpec) { s.ServiceAccountName = "absent" }), reason: "FailedCreate", word: "absent"},
		"never ready":   {tag: "unready", opt: rollout.Timeout(5 * time.Second), reason: rollout.ReasonTimeout, word: "within 5s"},
		"own check":     {tag: "v2", opt: failing, reason: rollout.ReasonCheck, word: `errors are up \x1b[2J`},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, 2)
			before, ds := w.pods(), w.agent(c.tag)
			if c.edit != nil {
				c.edit(&ds.DaemonSet)
			}
			result, err := w.canary(ds, rollout.Soak(time.Hour), c.opt)
			fails(t, err, rollout.ErrPaused, "DaemonSet "+w.Namespace+"/agent", c.word)
			if result.Reason == "" || !strings.Contains(c.reason, result.Reason) {
				t.Errorf("the reason is %q, want %s: %v", result.Reason, c.reason, err)
			}
			same(t, "the touched nodes", w.touched(before), w.nodes[:1])

			_, err = rollout.Pause(t.Context(), w.Client, w.id, "a second reason")
			if again, ok := errors.AsType[*rollout.PausedError](err); !ok || again.Reason != result.Reason || again.Message != result.Message {
				t.Errorf("a second pause gave %v, want the first reason", err)
			}
			w.abort()
			w.settledOn("v1", "50%")
		})
	}
}

// A canary makes these writes: the apply, a delete for each node, the start of
// the soak, the promotion and the removal of its state.
const writesOfCanary = 6

func isRealWrite(r proxy.Request) bool { return r.IsWrite() && !r.IsDryRun() }

// cutAfter runs a call whose n-th write is the last to reach the server, and whose answer it never sees.
func (w *world) cutAfter(n int, call func(context.Context, *harness.Proxy) error) {
	w.t.Helper()
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	via, seen := w.Proxy(), make(chan int, 1)
	seen <- 0
	via.SetHook(proxy.Every(isRealWrite, func(proxy.Request) proxy.Action {
		count := <-seen + 1
		seen <- count
		// A write that lost a race with the controller is sent again, and counts once.
		count -= len(via.Writes().Where(func(r proxy.Request) bool {
			return !r.IsDryRun() && (r.Code == http.StatusConflict || r.Code == http.StatusUnprocessableEntity)
		}))
		switch {
		case count < n:
			return proxy.Pass()
		case count > n:
			return proxy.Drop()
		}
		cancel()
		return proxy.LoseAnswer()
	}))
	err := call(ctx, via)
	via.Close()
	if count := <-seen; count < n || err == nil {
		w.t.Fatalf("the call ended with %v after %d writes, and was to be cut off at write %d", err, count, n)
	}
}

func TestCanaryCutOffAfterEachWrite(t *testing.T) {
	for n := 1; n <= writesOfCanary; n++ {
		for _, verb := range []string{"resume", "abort"} {
			t.Run(fmt.Sprint(verb, " after ", n), func(t *testing.T) {
				w := running(t, 3)
				w.cutAfter(n, func(ctx context.Context, via *harness.Proxy) error {
					_, err := rollout.StartCanary(ctx, via.Client, []resources.Resource{w.agent("v2", maxUnavailable("2"))}, rollout.Steady(0),
						rollout.Nodes(intstr.FromInt(2)), rollout.Soak(time.Millisecond))
					return err
				})
				over := n == writesOfCanary && w.live().Annotations[stateKey] == ""
				switch result := w.davit(verb, "ds/agent", "--steady", "0"); {
				case over:
					says(t, result.Stderr, "no canary is in progress")
					w.settledOn("v2", "2")
				case verb == "resume":
					result.MustSucceed(t)
					w.settledOn("v2", "2")
				default:
					result.MustSucceed(t)
					w.settledOn("v1", "50%")
				}
			})
		}
	}
}

func TestAbortCutOffIsFinishedByResumeOrAbort(t *testing.T) {
	for i, verb := range []string{"resume", "abort"} {
		t.Run(verb, func(t *testing.T) {
			w := running(t, 2)
			w.passed(w.agent("v2"))
			w.cutAfter(i+1, func(ctx context.Context, via *harness.Proxy) error {
				_, err := rollout.Abort(ctx, via.Client, w.id, rollout.Steady(0))
				return err
			})
			says(t, w.davit(verb, "ds/agent", "--steady", "0").MustSucceed(t).Stdout, "aborted")
			w.settledOn("v1", "50%")
		})
	}
}

func TestCanaryOutlastsLostAnswers(t *testing.T) {
	w := running(t, 2)
	via := w.Proxy()
	via.SetHook(proxy.Every(func(r proxy.Request) bool { return isRealWrite(r) && r.Verb == "patch" }, proxy.Do(proxy.LoseAnswer())))
	w.ends(rollout.Promoted)(rollout.StartCanary(t.Context(), via.Client, []resources.Resource{w.agent("v2")}, rollout.Soak(time.Millisecond), rollout.Steady(0)))
	w.settledOn("v2", "50%")
}

func TestAbortTakesBackTheWholeApplyAndJoinedNodes(t *testing.T) {
	old := []edit{withEnv("OLD", "1"), func(ds *appsv1.DaemonSet) { ds.Labels = map[string]string{"old": "1", "release": "1"} }}
	next := []edit{withEnv("TOKEN", "hunter2"), maxUnavailable("3"), func(ds *appsv1.DaemonSet) {
		ds.Labels, ds.Annotations = map[string]string{"new": "1", "release": "2"}, map[string]string{"note": "new"}
		ds.Spec.MinReadySeconds, ds.Spec.RevisionHistoryLimit = 1, new(int32(0))
	}}
	w := running(t, 1, old...)
	before := w.live()
	w.passed(w.agent("v2", next...))
	if state := w.live().Annotations[stateKey]; strings.Contains(state, "hunter2") || len(state) > 2048 {
		t.Errorf("the state is large or holds a value of the template: %s", state)
	}
	joined := w.addNode(nil)
	w.until("the node that joined has the new revision", func(s *rollout.Snapshot) bool { p := s.PodOn(joined); return p != nil && p.Current && p.Ready })
	w.patchDaemonSet(`{"metadata":{"labels":{"theirs":"1"}}}`)

	w.abort()
	w.settledOn("v1", "50%")
	after := w.live()
	before.Labels["theirs"] = "1"
	before.Annotations[appsv1.DeprecatedTemplateGeneration] = after.Annotations[appsv1.DeprecatedTemplateGeneration]
	same(t, "the spec", after.Spec, before.Spec)
	same(t, "the labels", after.Labels, before.Labels)
	same(t, "the annotations", after.Annotations, before.Annotations)
	same(t, "applying the old release", w.write(w.agent("v1", old...)).Action, resources.Unchanged)
}

func TestPlainWritesDuringACanary(t *testing.T) {
	w := running(t, 2, withEnv("OLD", "1"))
	before, ctx := w.pods(), t.Context()
	w.passed(w.agent("v2"))

	same(t, "applying the canary's release", w.write(w.agent("v2")).Action, resources.Unchanged)
	for _, tag := range []string{"v1", "v3"} {
		_, err := w.agent(tag).Apply(ctx, w.Client)
		fails(t, err, resources.ErrConflict, "canary")
	}
	_, err := rollout.Restart(ctx, w.Client, w.id)
	fails(t, err, resources.ErrConflict, "canary")
	_, err = rollout.Undo(ctx, w.Client, w.id, 0)
	fails(t, err, resources.ErrConflict, "canary")
	_, err = w.canary(w.agent("v3"))
	fails(t, err, resources.ErrConflict, "another template")

	labelled := func(ds *appsv1.DaemonSet) { ds.Labels = map[string]string{"later": "1"} }
	via, batch := w.Proxy(), applier.New(applier.InOrder(true))
	via.SetHook(proxy.Every(func(r proxy.Request) bool { return isRealWrite(r) && r.Resource == "configmaps" }, proxy.Do(proxy.Fail(http.StatusForbidden))))
	batch.Apply(w.agent("v2", labelled), resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c", Namespace: w.Namespace}}))
	result, err := batch.Run(ctx, via.Client)
	fails(t, err, jujuerrors.Forbidden)
	same(t, "the DaemonSet in the batch", result.Items[0].Action, applier.Undone)

	w.write(w.agent("v2", labelled))
	same(t, "the strategy", w.live().Spec.UpdateStrategy.Type, appsv1.OnDeleteDaemonSetStrategyType)
	same(t, "the touched nodes", w.touched(before), w.nodes[:1])

	// The record covers both the old template and the later label.
	w.abort()
	w.write(w.agent("v2"))
	same(t, "the environment", len(w.live().Spec.Template.Spec.Containers[0].Env), 0)
	same(t, "the labels", len(w.live().Labels), 0)
}

func TestAStrategyThatIsDeclaredDuringACanaryFollowsIt(t *testing.T) {
	w := running(t, 2)
	w.passed(w.agent("v2"))
	w.write(w.agent("v2", maxUnavailable("100%")))
	same(t, "the strategy", w.live().Spec.UpdateStrategy.Type, appsv1.OnDeleteDaemonSetStrategyType)
	w.ends(rollout.Promoted)(rollout.Promote(t.Context(), w.Client, w.id, rollout.Steady(0)))
	w.settledOn("v2", "100%")
}

func TestCanaryRefusesWhatItCannotContain(t *testing.T) {
	w := running(t, 2)
	via := w.Proxy()
	start := func(opt rollout.Option, app ...resources.Resource) error {
		_, err := rollout.StartCanary(t.Context(), via.Client, app, opt)
		return err
	}
	for word, change := range map[string]edit{
		"nodeSelector": func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.NodeSelector = nil },
		"tolerations": func(ds *appsv1.DaemonSet) {
			ds.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		},
		"nodeAffinity": func(ds *appsv1.DaemonSet) {
			ds.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "a", Operator: corev1.NodeSelectorOpExists}}}},
			}}}
		},
		"spec.selector": func(ds *appsv1.DaemonSet) { ds.Spec.Selector.MatchLabels["more"] = "1" },
	} {
		fails(t, start(rollout.WithApplyOption(resources.Recreate(true)), w.agent("v2", change)), rollout.ErrNotContained, word)
	}
	fails(t, start(rollout.Nodes(intstr.FromInt(3)), w.agent("v2")), jujuerrors.NotValid, "only 2 healthy")
	fails(t, start(rollout.NodeSelector("absent"), w.agent("v2")), jujuerrors.NotValid, "matches the selector")
	fails(t, start(rollout.Option{}, w.agent("v2", func(ds *appsv1.DaemonSet) { ds.Name = "absent" })), jujuerrors.NotFound, "apply the first one")
	w.must(start(rollout.WithApplyOption(resources.DryRun(true)), w.agent("v2")))
	w.must(start(rollout.Option{}, w.agent("v1")))
	if writes := via.Requests().Where(isRealWrite); len(writes) > 0 {
		t.Errorf("unexpected writes:\n%s", writes)
	}
	same(t, "the exit code of a wrong amount", w.davit("canary", "-f", w.file(w.agent("v2")), "--nodes", "0").Code, 2)
}

func TestCanaryOfAWholeApplication(t *testing.T) {
	w := newWorld(t, 2)
	app := func(tag, setting string, more ...resources.Resource) []resources.Resource {
		settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: w.Namespace}, Data: map[string]string{"a": setting}}
		other := w.agent("v1", func(ds *appsv1.DaemonSet) { ds.Name, ds.Spec.Template.Spec.NodeSelector[poolLabel] = "other", "none" })
		return append(more, resources.New(settings), other, w.agent(tag))
	}
	for _, r := range app("v1", "1") {
		w.write(r)
	}
	w.apply(w.agent("v1"))

	_, err := rollout.StartCanary(t.Context(), w.Client, app("v2", "2"))
	fails(t, err, rollout.ErrOthersDiffer, "ConfigMap "+w.Namespace+"/settings")
	same(t, "the generation", w.live().Generation, 1)

	secret := resources.New(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "new", Namespace: w.Namespace}})
	result, err := rollout.StartCanary(t.Context(), w.Client, app("v2", "1", secret), rollout.Soak(0), rollout.Manual(true))
	w.ends(rollout.Passed)(result, err)
	same(t, "the new Secret", result.Others[0].Action, resources.Created)
	result, err = rollout.StartCanary(t.Context(), w.Client, app("v2", "2"), rollout.ApplyOthers(true))
	w.ends(rollout.Passed)(result, err)
	same(t, "the changed ConfigMap", result.Others[0].Action, resources.Configured)
	w.ends(rollout.Promoted)(rollout.Promote(t.Context(), w.Client, w.id))
	w.settledOn("v2", "50%")
}

func TestPauseFromElsewhereStopsTheDriverAndSoakFollowsTheClock(t *testing.T) {
	w := running(t, 2)
	clock, checks := testclock.NewClock(time.Now()), 0
	check := rollout.Check(func(ctx context.Context, _ *rollout.Snapshot) error {
		if checks++; checks > 1 {
			return nil
		}
		_, err := rollout.Pause(ctx, w.Client, w.id, "lunch")
		return err
	})
	_, err := w.canary(w.agent("v2"), rollout.Soak(time.Hour), check)
	fails(t, err, rollout.ErrPaused, "lunch")
	again := w.davit("pause", "ds/agent", "--reason", "dinner")
	same(t, "the exit code", again.Code, 1)
	says(t, again.Stderr, "already paused: lunch")

	// Without the check that it was started with, it soaks and is not promoted.
	began, advance := clock.Now(), rollout.OnProgress(func(c rollout.Canary) {
		if strings.HasPrefix(c.Message, "soaking") {
			clock.Advance(time.Hour)
		}
	})
	w.ends(rollout.Passed)(rollout.Resume(t.Context(), w.Client, w.id, rollout.WithClock(clock), rollout.Steady(0), advance))
	same(t, "the time soaked", clock.Now().Sub(began), time.Hour)
	w.ends(rollout.Promoted)(rollout.Resume(t.Context(), w.Client, w.id, rollout.WithClock(testclock.NewDilatedWallClock(time.Second/4000)), check,
		rollout.Timeout(resources.Forever)))
	w.settledOn("v2", "50%")
}

func TestOtherWritersPauseACanary(t *testing.T) {
	for name, patch := range map[string]string{
		"template": `{"spec":{"template":{"spec":{"containers":[{"name":"agent","image":"agent:v3"}]}}}}`,
		"strategy": `{"spec":{"updateStrategy":{"type":"RollingUpdate"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, 3)
			patched := false
			result, err := w.canary(w.agent("v2"), rollout.Soak(time.Hour), rollout.OnProgress(func(c rollout.Canary) {
				if !patched && strings.HasPrefix(c.Message, "soaking") {
					patched = true
					w.patchDaemonSet(patch)
				}
			}))
			fails(t, err, rollout.ErrPaused, name)
			same(t, "the reason", result.Reason, rollout.ReasonSpecChanged)
			same(t, "the strategy", w.live().Spec.UpdateStrategy.Type, appsv1.OnDeleteDaemonSetStrategyType)
			w.abort()
			_, err = rollout.WaitReady(t.Context(), w.Client, []resources.ID{w.id}, rollout.Timeout(harness.Timeout), rollout.Steady(0))
			w.must(err)
			w.settledOn("v1", "50%")
		})
	}
}

func TestPromoteRefusesAFailingCanaryUnlessForced(t *testing.T) {
	w := running(t, 2)
	w.passed(w.agent("v2"))
	pod := w.pods()[w.nodes[0]]
	w.Nodes.Fail(&pod, nodes.Crash)
	w.until("the pod is in its back-off", func(s *rollout.Snapshot) bool {
		return s.PodOn(w.nodes[0]).Reason == "CrashLoopBackOff" && s.PodOn(w.nodes[0]).Restarts > 1
	})
	_, err := rollout.Promote(t.Context(), w.Client, w.id)
	fails(t, err, resources.ErrConflict, "failing")
	w.ends(rollout.Promoted)(rollout.Promote(t.Context(), w.Client, w.id, rollout.Force(true)))
	same(t, "the state", w.live().Annotations[stateKey], "")
}

func TestPromoteKeepsTheUsersOnDelete(t *testing.T) {
	onDelete := func(ds *appsv1.DaemonSet) {
		ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	}
	w := running(t, 2, onDelete)
	before := w.pods()
	result, err := w.canary(w.agent("v2", onDelete))
	w.ends(rollout.Promoted)(result, err)
	says(t, result.Message, "OnDelete", "1 node")
	same(t, "the touched nodes", w.touched(before), w.nodes[:1])
	_, err = w.canary(w.agent("v2"))
	fails(t, err, rollout.ErrNotContained, "leaving OnDelete")
}

func TestCleanUpHoldsToTheUIDAndReportsEveryFailure(t *testing.T) {
	w := running(t, 3)
	before, via := w.pods(), w.Proxy()
	isDelete := func(r proxy.Request) bool { return r.Verb == "delete" }
	via.SetHook(proxy.Every(func(r proxy.Request) bool { return isDelete(r) && r.Name != before[w.nodes[1]].Name }, proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := rollout.StartCanary(t.Context(), via.Client, []resources.Resource{w.agent("v2")}, rollout.Nodes(intstr.Parse("100%")))
	fails(t, err, jujuerrors.Forbidden, before[w.nodes[0]].Name, before[w.nodes[2]].Name)
	same(t, "the touched nodes", w.touched(before), w.nodes[1:2])
	for _, r := range via.Requests().Where(isDelete) {
		says(t, string(r.Body), `"preconditions":{"uid":`)
	}
	w.abort()
	w.settledOn("v1", "50%")
}

func TestAbortDeletesAPodThatLingersOnlyOnce(t *testing.T) {
	w := running(t, 2)
	w.passed(w.agent("linger"))
	via := w.Proxy()
	result, err := rollout.Abort(t.Context(), via.Client, w.id, rollout.Timeout(5*time.Second), rollout.Steady(0))
	fails(t, err, jujuerrors.Timeout, "aborted, but", "Terminating")
	same(t, "the phase", result.Phase, rollout.Aborted)
	same(t, "the deletes", len(via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "delete" })), 1)
}

func TestCanaryNeedsOnlyTheDocumentedRights(t *testing.T) {
	w := running(t, 2)
	user := w.User(harness.Rights{
		Namespace: []rbacv1.PolicyRule{harness.Rule("apps", "daemonsets", "get", "patch"), harness.Rule("apps", "controllerrevisions", "list"), harness.Rule("", "pods", "list", "delete")},
		Cluster:   []rbacv1.PolicyRule{harness.Rule("", "nodes", "list")},
	})
	w.ends(rollout.Promoted)(rollout.StartCanary(t.Context(), user.Client, []resources.Resource{w.agent("v2")}, rollout.Soak(0)))
	w.settledOn("v2", "50%")
}
