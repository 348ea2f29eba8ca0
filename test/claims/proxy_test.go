package claims_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

var plain404 = proxy.Reply(http.StatusNotFound, "text/plain", []byte("404 page not found\n"))

// loseRoute answers so many requests with a plain 404, once a ConfigMap's write has been followed by a Deployment's.
func loseRoute(s *Story, requests int64) {
	var left atomic.Int64
	var isLost atomic.Bool
	left.Store(requests)
	s.Via.SetHook(func(r proxy.Request) proxy.Action {
		if IsRealWrite(r) && r.Resource == "deployments" {
			isLost.Store(true)
		}
		if isLost.Load() && left.Add(-1) >= 0 {
			return plain404
		}
		return proxy.Pass()
	})
}

func TestAnUndoOutlastsAProxysPlain404(t *testing.T) {
	s := begin(t)
	s.Apply(ConfigMap("a", "k: old"))
	loseRoute(s, 12)
	_, err := s.Try(Join(ConfigMap("a", "k: new"), Refused()), quick())
	Mentions(t, err, "spec.replicas")
	Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
	s.Expect("configmap/a", "{.data.k}", "old")
}

func TestAnUndoThatMeetsOnlyPlain404sIsPartial(t *testing.T) {
	s := begin(t)
	s.Apply(ConfigMap("a", "k: old"))
	loseRoute(s, 1<<30)
	_, err := s.Try(Join(ConfigMap("a", "k: new"), Refused()), quick())
	Mentions(t, err, "does not come from Kubernetes")
	Same(t, "partial", errors.Is(err, applier.ErrPartial), true)
	s.Expect("configmap/a", "{.data.k}", "new")
}

func TestAProxys404ShowsNoAbsence(t *testing.T) {
	all := func(proxy.Request) bool { return true }
	for name, hook := range map[string]proxy.Hook{
		"plain text":          proxy.Every(all, proxy.Do(plain404)),
		"JSON of its own":     proxy.Every(all, proxy.Do(proxy.Reply(http.StatusNotFound, "application/json", []byte(`{"message": "no route"}`)))),
		"a status":            proxy.Every(all, proxy.Do(proxy.Fail(http.StatusNotFound))),
		"all but the groups":  proxy.Every(func(r proxy.Request) bool { return r.Path != "/apis" }, proxy.Do(plain404)),
		"for objects' routes": proxy.Every(func(r proxy.Request) bool { return r.Resource != "" }, proxy.Do(plain404)),
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Apply(Join(CRD(AnySpec), Gadget("one", ""), ConfigMap("a", "")))
			s.Via.SetHook(hook)
			for _, document := range []string{Gadget("one", ""), ConfigMap("a", "")} {
				queue := applier.New()
				queue.Delete(s.Read(document)...)
				_, deleteErr := s.Run(queue, applier.Wait(true), quick())
				_, waitErr := resources.WaitGone(t.Context(), s.Davit, s.Read(document), resources.Namespace(s.Namespace), resources.WithClock(fastClock()), resources.Timeout(resources.Forever))
				for _, err := range []error{deleteErr, waitErr} {
					if err == nil || errors.Is(err, jujuerrors.NotFound) || errors.Is(err, jujuerrors.NotSupported) {
						t.Errorf("%s: got %v, want a broken link", document, err)
					}
				}
			}
			s.Present("configmap/a", "gadgets.$NS.test/one")
		})
	}
}

func TestHistoryWorksThroughAProxyThatRefusesListsOfMetadata(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotAcceptable, http.StatusInternalServerError} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			s := begin(t)
			asksForMetadata := func(r proxy.Request) bool { return strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") }
			s.Via.SetHook(proxy.Every(asksForMetadata, proxy.Do(proxy.Fail(code))))
			for _, data := range []string{"k: one", "k: two"} {
				s.Apply(ConfigMap("a", data), applier.Set("shop"), applier.History(5))
			}
			revisions, err := applier.Revisions(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
			Must(t, err)
			Same(t, "the revisions", len(revisions), 2)
			Same(t, "a list was refused", len(s.Via.Requests().Where(asksForMetadata)) > 0, true)
		})
	}
}
