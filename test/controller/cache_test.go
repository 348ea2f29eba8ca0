package controller_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// cachedStory is a story in which davit has a cached client, whose watches the test can hold up.
type cachedStory struct {
	*Story
	t       testing.TB
	watches *faultyWatches
}

func newCached(t testing.TB, opts ...resources.ClientOption) cachedStory {
	return cachedUntil(t.Context(), t, New(t), opts...)
}

func cachedUntil(ctx context.Context, t testing.TB, s *Story, opts ...resources.ClientOption) cachedStory {
	t.Helper()
	watches, config := newFaultyWatches(), rest.CopyConfig(s.Via.Config)
	config.Wrap(watches.wrap)
	client, err := resources.NewCachedClient(ctx, config, opts...)
	Must(t, err)
	s.Davit = client
	return cachedStory{s, t, watches}
}

func (s cachedStory) run(documents string, opts ...applier.Option) string {
	s.t.Helper()
	result, err := s.Try(documents, opts...)
	Must(s.t, err)
	return summary(result)
}

func (s cachedStory) statuses(documents string) []resources.StatusResult {
	return resources.ComputeStatuses(s.t.Context(), s.Davit, s.Read(documents), time.Now(), resources.Namespace(s.Namespace))
}

func (s cachedStory) awaitActive(documents string) {
	s.t.Helper()
	harness.Eventually(s.t, "all are active", func() error {
		for _, result := range s.statuses(documents) {
			if result.Report.Status != status.Active {
				return fmt.Errorf("%+v", result)
			}
		}
		return nil
	})
}

// requestsOf returns the requests that do sends. A watch that is renewed on its schedule is not one of them.
func (s cachedStory) requestsOf(do func()) proxy.Requests {
	before := s.Via.Requests()
	do()
	return s.Via.Requests()[len(before):].Where(func(r proxy.Request) bool {
		return !r.IsWatch() || len(before.Where(func(b proxy.Request) bool { return b.IsWatch() && b.Path == r.Path })) == 0
	})
}

func (s cachedStory) expectNoRequest(what string, do func()) {
	s.t.Helper()
	if requests := s.requestsOf(do); len(requests) > 0 {
		s.t.Errorf("%s sent:\n%s", what, requests)
	}
}

func (s cachedStory) openWatches() proxy.Requests {
	return s.Via.Requests().Where(func(r proxy.Request) bool { return r.IsWatch() && !r.Done })
}

// application has five objects of five kinds.
func application(image string) string {
	const name = "web"
	return Join(ConfigMap(name, "k: one"), secret(name), Service(name, "ports: [{port: 80}]"),
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}", running("Deployment", name, image))
}

// tenObjects has six ConfigMaps, two Secrets, a Service and an account.
func tenObjects(name string) string {
	documents := []string{secret(name + "-a"), secret(name + "-b"), Service(name, "clusterIP: None"), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}"}
	for i := range 6 {
		documents = append(documents, ConfigMap(fmt.Sprintf("%s-%d", name, i), "k: one"))
	}
	return Join(documents...)
}

func TestAnUnchangedReconcileSendsNoRequest(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]applier.Option{
		"a batch":            nil,
		"a set":              {applier.Set("shop")},
		"a set with history": {applier.Set("shop"), applier.History(2)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCached(t)
			s.run(CRD(AnySpec))
			for _, app := range []string{application(Image), application(Image + "2"), running("Deployment", "web", Image+"2")} {
				app = Join(app, Gadget("g", "size: 1"))
				s.run(app, opts...)
				s.expectNoRequest("the run after a change", func() {
					if result, err := s.Try(app, opts...); err != nil || result.Changed() || len(result.Items) != len(s.Read(app)) {
						t.Errorf("got %s, %v", summary(result), err)
					}
				})
				s.awaitActive(app)
				s.expectNoRequest("the status", func() { s.awaitActive(app) })
			}
		})
	}
}

func TestOneResourceReadsFromTheCacheAndIsFilled(t *testing.T) {
	t.Parallel()
	s, ctx := newCached(t), t.Context()
	value := func(data map[string]string) *resources.Object[*corev1.ConfigMap] {
		return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "a"}, Data: data})
	}
	created := value(map[string]string{"k": "one"})
	_, err := created.Apply(ctx, s.Davit)
	Must(t, err)

	s.expectNoRequest("an unchanged Apply, a Get and a status", func() {
		again, read := value(map[string]string{"k": "one"}), value(nil)
		change, err := again.Apply(ctx, s.Davit)
		Must(t, errors.Join(err, read.Get(ctx, s.Davit)))
		report, err := read.ComputeStatus(ctx, s.Davit, time.Now())
		Must(t, err)
		Same(t, "the results", fmt.Sprint(change.Action, " ", report.Status), "unchanged active")
		Same(t, "the UIDs", []types.UID{again.Value.UID, read.Value.UID}, []types.UID{created.Value.UID, created.Value.UID})
	})
}

func TestTwoHundredSetsReconcileOnAFewWatches(t *testing.T) {
	t.Parallel()
	const sets = 200
	s := newCached(t)
	reconcile := func(from, to int) (changed int) {
		for i := from; i < to; i++ {
			name := fmt.Sprint("app-", i)
			result, err := s.Try(tenObjects(name), applier.Set(name))
			Must(t, err)
			if result.Changed() {
				changed++
			}
			s.awaitActive(tenObjects(name))
		}
		return changed
	}
	reconcile(0, 1)
	watches := len(s.openWatches())
	Same(t, "the sets created", reconcile(1, sets), sets-1)

	s.expectNoRequest("200 unchanged sets", func() { Same(t, "the sets changed", reconcile(0, sets), 0) })

	// Four kinds of member, and the Lease.
	if now := s.openWatches(); watches != 5 || len(now) > watches {
		t.Errorf("one set has %d watches, and all have:\n%s", watches, now)
	}
}

func TestAKindInWhichNothingHappensStaysCachedPastMaxSilence(t *testing.T) {
	t.Parallel()
	// The server ends a watch after four seconds. The client's clock runs slow, so that a loaded machine has time for that.
	s := newCached(t, resources.MaxSilence(5*time.Second), resources.WithClock(testclock.NewDilatedWallClock(3*time.Second)))
	const template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: {spec: {containers: [{name: app, image: app}]}}}"
	s.run(template)

	s.expectNoRequest("the runs in a time of five watches", func() {
		harness.Eventually(t, "the watch has been renewed five times", func() error {
			Same(t, "the result", s.run(template), "PodTemplate a unchanged")
			if watches := s.Via.Requests().Where(proxy.Request.IsWatch); len(watches) < 6 {
				return fmt.Errorf("there were:\n%s", watches)
			}
			return nil
		})
	})
}

func TestTheCacheSeesItsOwnWritesAtOnce(t *testing.T) {
	t.Parallel()
	s, set := newCached(t), applier.Set("shop")
	both, changed := Join(ConfigMap("a", "k: one"), ConfigMap("b", "")), ConfigMap("a", "k: two")
	s.run(both, set)
	s.watches.hold()

	for range 2 {
		Same(t, "a change", s.run(changed, set), "ConfigMap a configured, ConfigMap b deleted")
		Same(t, "the way back", s.run(both, set), "ConfigMap a configured, ConfigMap b created")
	}
	Must(t, s.Davit.CoreV1().ConfigMaps(s.Namespace).Delete(t.Context(), "b", metav1.DeleteOptions{}))
	Same(t, "after a delete through the typed client", s.run(both, set), "ConfigMap a unchanged, ConfigMap b created")

	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.Verb == "patch" && r.Name == "a" }, proxy.Do(proxy.LoseAnswer())))
	s.run(Join(changed, ConfigMap("b", "")), set)
	Same(t, "after a write whose answer was lost", s.run(both, set), "ConfigMap a configured, ConfigMap b unchanged")
}

// faults are the ways in which a watch that has been held goes on.
var faults = map[string]func(*faultyWatches){
	"delayed": (*faultyWatches).release,
	"silent":  func(*faultyWatches) {},
	"expired": (*faultyWatches).expire,
}

func TestAStaleCacheCausesNoWrongWriteOrDelete(t *testing.T) {
	t.Parallel()
	for name, goOn := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			maxSilence := resources.MaxSilence(time.Hour)
			if name == "silent" {
				maxSilence = resources.MaxSilence(2 * time.Second)
			}
			s, set := newCached(t, maxSilence), applier.Set("shop")
			s.run(Join(ConfigMap("a", "k: one"), ConfigMap("freed", ""), ConfigMap("kept", ""), ConfigMap("replaced", "")), set)
			s.watches.hold()
			s.Edit("configmap/a", "{data: {theirs: x}}")
			s.Edit("configmap/freed", "{metadata: {labels: null}}")
			s.Edit("configmap/kept", "{metadata: {annotations: {davit-k8s.github.io/keep: 'true'}}}")
			s.Remove("configmap/replaced")
			s.Create(ConfigMap("replaced", "owner: other"))

			s.run(ConfigMap("a", "k: two"), set)

			s.Present("configmap/freed", "configmap/kept", "configmap/replaced")
			s.Expect("configmap/a", "{.data}", `{"k":"two","theirs":"x"}`)

			s.Edit("configmap/a", "{data: {k: drifted}}")
			goOn(s.watches)
			harness.Eventually(t, "the drift is mended", func() error {
				if got := s.run(ConfigMap("a", "k: two"), set); !strings.HasPrefix(got, "ConfigMap a configured") {
					return errors.New(got)
				}
				return nil
			})
			s.Expect("configmap/a", "{.data.k}", "two")
		})
	}
}

func TestAStaleCacheEndsNoWaitAndJustifiesNoUndo(t *testing.T) {
	t.Parallel()
	for name, goOn := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCached(t)
			web := running("Deployment", "web", Image)
			s.run(Join(web, ConfigMap("a", "k: one")))
			s.awaitActive(web)
			s.watches.hold()
			s.Edit("deployment/web", "{spec: {template: {spec: {nodeSelector: {no: where}}}}}")
			Same(t, "what the cache believes", s.statuses(web)[0].Report.Status, status.Active)

			_, err := resources.WaitActive(t.Context(), s.Davit, s.Read(web), resources.Namespace(s.Namespace), resources.Timeout(time.Second))
			if !errors.Is(err, jujuerrors.Timeout) {
				t.Errorf("a wait: got %v", err)
			}
			if _, err := s.Try(web, applier.Wait(true), applier.Timeout(time.Second)); !errors.Is(err, jujuerrors.Timeout) {
				t.Errorf("an unchanged run that waits: got %v", err)
			}

			change, err := s.Read(ConfigMap("a", "k: two"))[0].Apply(t.Context(), s.Davit, resources.Namespace(s.Namespace))
			Must(t, err)
			s.Edit("configmap/a", "{data: {theirs: x}}")
			goOn(s.watches)
			Must(t, change.Undo(t.Context(), s.Davit))
			s.Expect("configmap/a", "{.data}", `{"k":"one","theirs":"x"}`)
		})
	}
}

func TestReadsGoToTheServerWhileAWatchIsBrokenOrForbidden(t *testing.T) {
	t.Parallel()
	isList := func(r proxy.Request) bool { return r.Verb == "list" }
	for name, hook := range map[string]proxy.Hook{
		"watching is forbidden": proxy.Every(proxy.Request.IsWatch, proxy.Do(proxy.Fail(http.StatusForbidden))),
		"listing is forbidden":  proxy.Every(isList, proxy.Do(proxy.Fail(http.StatusForbidden))),
		"the watch is broken":   proxy.Every(proxy.Request.IsWatch, proxy.Do(proxy.Fail(http.StatusInternalServerError))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCached(t)
			s.Via.SetHook(hook)
			s.run(ConfigMap("a", "k: one"))
			for range 3 {
				s.Edit("configmap/a", "{data: {k: drifted}}")
				Same(t, "the result", s.run(ConfigMap("a", "k: one")), "ConfigMap a configured")
			}
		})
	}
}

func TestTheCacheDownloadsNoSecretThatWasThereBefore(t *testing.T) {
	t.Parallel()
	s := newCached(t)
	const size = 200_000
	s.Create("{apiVersion: v1, kind: Secret, metadata: {name: a-stranger}, stringData: {k: " + strings.Repeat("x", size) + "}}")
	s.run(application(Image), applier.Set("shop"))
	for _, r := range s.Via.Requests() {
		isNarrow := r.Name != "" || r.Query.Has("labelSelector") || r.Query.Has("fieldSelector") || r.Query.Get("includeObject") == "None"
		if r.Resource == "secrets" && (r.Verb == "list" && !isNarrow || r.BytesOut > size/10) {
			t.Errorf("%s brought %d bytes", r, r.BytesOut)
		}
	}
}

// labelledGoroutines returns the stacks of davit's goroutines that were started under a profiler label.
func labelledGoroutines(t *testing.T, label string) []string {
	var profile strings.Builder
	Must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	var stacks []string
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		isIdleConnection := strings.Contains(stack, "readLoop") || strings.Contains(stack, "writeLoop")
		if strings.Contains(stack, label) && !isIdleConnection {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestEndingTheContextLeavesNoGoroutineAndAWorkingClient(t *testing.T) {
	t.Parallel()
	plain := New(t)
	ctx, cancel := context.WithCancel(t.Context())
	var s cachedStory
	pprof.Do(ctx, pprof.Labels("test", plain.Namespace), func(ctx context.Context) {
		s = cachedUntil(ctx, t, plain)
		s.run(application(Image), applier.Set("shop"))
		s.awaitActive(application(Image))
		for _, err := range applier.Watch(ctx, s.Davit, "shop", applier.Namespace(s.Namespace)) {
			Must(t, err)
			break
		}
	})
	if len(labelledGoroutines(t, s.Namespace)) == 0 || len(s.openWatches()) == 0 {
		t.Fatal("the test cannot see the cache's goroutines and watches")
	}

	cancel()

	harness.Eventually(t, "the goroutines and the watches have ended", func() error {
		if stacks, open := labelledGoroutines(t, s.Namespace), s.openWatches(); len(stacks)+len(open) > 0 {
			return fmt.Errorf("%s\n%s", open, strings.Join(stacks, "\n\n"))
		}
		return nil
	})
	s.Edit("configmap/web", "{data: {k: drifted}}")
	Same(t, "a run afterwards", s.run(ConfigMap("web", "k: one")), "ConfigMap web configured")
}
