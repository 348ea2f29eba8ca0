package observe_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
)

// lagging is a shared cache of a fake's ConfigMaps, whose watches deliver an event only when the test lets one through.
type lagging struct {
	*observe.Shared
	t       *testing.T
	fake    *davittest.Fake
	api     *kube.API
	permits chan struct{}
	open    atomic.Int32
}

var configMaps = meta.MustBuiltin("", "ConfigMap").Ref("shop", "")

func newLagging(t *testing.T, maxSilence time.Duration) *lagging {
	l := &lagging{t: t, fake: davittest.NewFake(), permits: make(chan struct{})}
	fakeWatch := l.fake.WatchReactionChain[0]
	l.fake.PrependWatchReactor("*", func(action k8stesting.Action) (bool, watch.Interface, error) {
		_, source, err := fakeWatch.React(action)
		return true, l.delayed(source), err
	})
	ctx, cancel := context.WithCancel(t.Context())
	l.api = kube.New(l.fake, kube.Options{})
	l.Shared = observe.NewShared(ctx, l.api, maxSilence)
	t.Cleanup(func() {
		cancel()
		l.Wait()
	})
	return l
}

func (l *lagging) delayed(source watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	delayed := watch.NewProxyWatcher(events)
	l.open.Add(1)
	go func() {
		<-delayed.StopChan()
		source.Stop()
	}()
	go func() {
		defer l.open.Add(-1)
		defer close(events)
		for event := range source.ResultChan() {
			select {
			case <-l.permits:
				events <- event
			case <-delayed.StopChan():
			}
		}
	}()
	return delayed
}

// deliver lets one event through, and reports whether there was one.
func (l *lagging) deliver() bool {
	synctest.Wait()
	defer synctest.Wait()
	select {
	case l.permits <- struct{}{}:
		return true
	default:
		return false
	}
}

func versionsOf(objects []tree.Object) map[string]string {
	versions := map[string]string{}
	for _, obj := range objects {
		versions[tree.Name(obj)] = tree.Version(obj)
	}
	return versions
}

func (l *lagging) cached(scope observe.Scope) map[string]string {
	l.t.Helper()
	objects, cached, err := l.Select(l.t.Context(), configMaps, scope.Labels, scope.Fields)
	if !cached {
		l.t.Fatalf("%v is not cached: %v", scope, err)
	}
	return versionsOf(objects)
}

func (l *lagging) live(scope observe.Scope) map[string]string {
	l.t.Helper()
	page, err := l.api.List(l.t.Context(), configMaps.Kind, "shop", scope.ListOptions())
	if err != nil {
		l.t.Fatal(err)
	}
	return versionsOf(page.Items)
}

// write creates, relabels or, with no label, deletes a ConfigMap, and returns what the cache would be told.
func (l *lagging) write(name, label string) kube.Write {
	l.t.Helper()
	ctx, written := l.t.Context(), kube.Write{Ref: configMaps.Ref("shop", name)}
	live, err := l.api.Find(ctx, written.Ref)
	var answer kube.Answer
	switch {
	case err != nil:
	case live == nil:
		answer, err = l.api.Create(ctx, written.Ref, tree.Object{"metadata": tree.Object{"name": name, "labels": tree.Object{"set": label}}}, kube.WriteOptions{})
	case label == "":
		written.Deleted, written.DeletedVersion = true, tree.Version(live)
		_, err = l.api.Delete(ctx, written.Ref, metav1.DeleteOptions{})
	default:
		answer, err = l.api.Patch(ctx, written.Ref, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {"set": %q}}}`, label), kube.WriteOptions{})
	}
	if err != nil {
		l.t.Fatal(err)
	}
	written.Stored = answer.Object
	return written
}

func named(name string) observe.Scope { return observe.ScopeOf(configMaps.Ref("shop", name)) }

func TestTheSharedCacheNeverGoesBehindAnOwnWriteAndCatchesUp(t *testing.T) {
	scopes := []observe.Scope{{Labels: "set=a"}, {Labels: "set=b"}, named("0"), named("1"), named("2")}
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			random, l := rand.New(rand.NewPCG(seed, 0)), newLagging(t, 0)
			l.cached(scopes[random.IntN(len(scopes))])
			lastWrittenByUs := map[string]bool{}
			for step := range 40 {
				switch name := strconv.Itoa(random.IntN(3)); random.IntN(4) {
				case 0:
					l.deliver()
				case 1:
					written := l.write(name, []string{"a", "b", ""}[random.IntN(3)])
					if lastWrittenByUs[name] = random.IntN(2) == 0; lastWrittenByUs[name] {
						l.Wrote(written)
					}
				default:
					scope := scopes[random.IntN(len(scopes))]
					got, want := l.cached(scope), l.live(scope)
					for name, ours := range lastWrittenByUs {
						if ours && got[name] != want[name] {
							t.Fatalf("seed %d, step %d: %v has %v after our write of %s, and the server %v", seed, step, scope, got, name, want)
						}
					}
				}
			}
			for l.deliver() {
				continue
			}
			for _, scope := range scopes {
				if got, want := fmt.Sprint(l.cached(scope)), fmt.Sprint(l.live(scope)); got != want {
					t.Errorf("seed %d: %v ends with %s, and the server has %s", seed, scope, got, want)
				}
			}
		})
	}
}

func TestTheSharedCacheTrustsASilentWatchForNoLongerThanItsBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLagging(t, 0)
		l.cached(named("a"))
		l.write("a", "a")
		time.Sleep(60 * time.Second)
		if got := l.cached(named("a")); len(got) > 0 {
			t.Fatalf("the watch is not silent: %v", got)
		}
		time.Sleep(16 * time.Second)
		if got := l.cached(named("a")); len(got) != 1 {
			t.Errorf("after 76 seconds: %v", got)
		}
	})
}

func TestTheSharedCacheDropsWhatGoesUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLagging(t, time.Hour)
		requestsFor := func(name string) int {
			l.fake.ClearActions()
			l.cached(named(name))
			return len(l.fake.Actions())
		}
		l.cached(named("unused"))
		l.cached(named("used"))
		view := l.NewView("set=unused")
		if _, _, err := view.Select(t.Context(), configMaps, "set=unused", ""); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Minute)
		if n := requestsFor("used"); n != 0 {
			t.Errorf("a selection in use took %d requests", n)
		}
		time.Sleep(13 * time.Minute)
		if n := l.open.Load(); n != 0 {
			t.Errorf("%d watches are open after 13 minutes without a read", n)
		}
		select {
		case <-view.Changed():
		default:
			t.Error("a view was not told that its selection is gone")
		}
		if n := requestsFor("unused"); n == 0 || l.open.Load() != 1 {
			t.Errorf("the next read took %d requests, and %d watches are open", n, l.open.Load())
		}
	})
}

func TestTheSharedCacheKeepsNothingThatWasNotAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLagging(t, 0)
		l.cached(named("asked"))
		stranger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "stranger"}}
		if _, err := l.fake.CoreV1().ConfigMaps("shop").Create(t.Context(), stranger, metav1.CreateOptions{}); err != nil || !l.deliver() {
			t.Fatal(err)
		}
		l.fake.ClearActions()
		if got := l.cached(named("stranger")); len(got) != 1 || len(l.fake.Actions()) != 1 {
			t.Errorf("got %v by %v, want it read from the server", got, l.fake.Actions())
		}
		if _, cached, _ := l.Select(t.Context(), configMaps, "", ""); cached {
			t.Error("it keeps a whole collection")
		}
	})
}
