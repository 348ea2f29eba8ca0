package openruns_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// twoOpenRuns leaves a set at v3, with two runs that have failed and were not undone.
func twoOpenRuns(t *testing.T, s *Story) {
	s.Apply(ConfigMap("settings", "a: v1"), app)
	_, err := start(t, s).apply(Join(ConfigMap("settings", "a: v2"), refused), applier.NoRollback(true))
	isPartial(t, err)
	_, err = start(t, s).apply(Join(ConfigMap("settings", "a: v3"), refused), applier.NoRollback(true))
	isPartial(t, err)
}

func TestAnAbortThatGetsOnlyToTheNewestRunIsPartial(t *testing.T) {
	t.Parallel()
	s := New(t)
	twoOpenRuns(t, s)
	isPast := after(writeOf("delete", "secrets")) // The first journal has gone.
	var mu sync.Mutex
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return isPast(r) && r.Resource == "configmaps"
	}, proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := start(t, s).abort()
	isPartial(t, err, "only the later ones are undone")
	s.Expect("configmap/settings", "{.data.a}", "v2")
}

func TestAnAbortOfTwoRunsKeepsAnothersField(t *testing.T) {
	t.Parallel()
	s := New(t)
	twoOpenRuns(t, s)
	s.Edit("configmap/settings", "{data: {theirs: kept}}")
	succeeds(t)(start(t, s).abort())
	s.Expect("configmap/settings", "{.data}", `{"a":"v1","theirs":"kept"}`)
}

func TestAnAbortDoesNotStartAJobAgainThatMayHaveRun(t *testing.T) {
	t.Parallel()
	s := New(t)
	kill(t, s, after(writeOf("create", "jobs")), func(p process) {
		_, _ = p.apply(Join(ConfigMap("settings", ""), annotated(job("migrate", "endless"), "update: once")))
	})
	kill(t, s, writeOfName("settings"), func(p process) { _, _ = p.delete() })
	s.Absent("job/migrate")
	s.Via.Reset()
	succeeds(t)(start(t, s).abort())
	Same(t, "starts", starts(s, "migrate"), 0)
}
