package apply_test

import (
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func settingsIn(s *Story) *resources.Object[*corev1.ConfigMap] {
	return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "web"}})
}

func TestAnEditThatChangesNothingNoticesAWriteInBetween(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("web", "trust: none"))
	cached, err := resources.NewCachedClient(t.Context(), s.Via.Config)
	Must(t, err)
	settings := settingsIn(s)
	Must(t, settings.Get(t.Context(), cached))
	s.Via.Reset()

	var seen []string
	change, err := resources.Edit(t.Context(), cached, settings, func() error {
		if seen = append(seen, settings.Value.Data["trust"]); len(seen) == 1 {
			s.Edit("configmap/web", "{data: {trust: full, other: kept}}")
		}
		settings.Value.Data["trust"] = "none"
		return nil
	})
	Must(t, err)
	Same(t, "what the function saw", seen, []string{"none", "full"})
	Same(t, "the action", change.Action, resources.Configured)
	Same(t, "the reads that passed the cache by", len(s.Via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "get" })), 4)
	s.Expect("configmap/web", "{.data.trust} {.data.other}", "none kept")

	Must(t, change.Undo(t.Context(), cached))
	s.Expect("configmap/web", "{.data.trust}", "full")
}

func TestEditsThatRaceLoseNoUpdate(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("web", "count: '0'"))
	var hooks sync.WaitGroup
	for range 8 {
		hooks.Go(func() {
			settings := settingsIn(s)
			_, err := resources.Edit(t.Context(), s.Davit, settings, func() error {
				count, err := strconv.Atoi(settings.Value.Data["count"])
				settings.Value.Data["count"] = strconv.Itoa(count + 1)
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	hooks.Wait()
	s.Expect("configmap/web", "{.data.count}", "8")
}

func TestAnEditWhoseAnswerIsLostIsMadeOnce(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("web", "log: a"))
	s.Via.SetHook(proxy.Nth(1, IsRealWrite, proxy.Do(proxy.LoseAnswer())))
	settings := settingsIn(s)
	_, err := resources.Edit(t.Context(), s.Davit, settings, func() error {
		settings.Value.Data["log"] += "b"
		return nil
	})
	Must(t, err)
	s.Expect("configmap/web", "{.data.log}", "ab")
}
