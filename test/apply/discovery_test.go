package apply_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func isDiscovery(r proxy.Request) bool { return r.Resource == "" }

func TestAClientDiscoversAllKindsInTwoRequestsAndOnce(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(CRD(AnySpec), Gadget("one", "")))
	s = s.As(s.Access) // a client that has discovered nothing
	list := func(kind string) []resources.Resource {
		listed, err := resources.List(t.Context(), s.Davit, kind, "", resources.Namespace(s.Namespace))
		Must(t, err)
		return listed
	}
	gadgets := s.Expand("gadgets.$NS.test")
	Same(t, "the gadgets", len(list(gadgets)), 1)
	list("deploy")
	_, err := resources.Lookup(t.Context(), s.Davit, "ds", "agent")
	Must(t, err)
	if asked := s.Via.Requests().Where(isDiscovery); len(asked) != 2 {
		t.Errorf("discovery took:\n%s", asked)
	}

	// What the client remembers hides neither a version that has gone nor a kind that has come.
	other := s.As(s.Access)
	other.Apply(strings.Replace(CRD(AnySpec), "name: v2, served: true", "name: v2, served: false", 1))
	harness.Eventually(t, "the preferred version is gone", func() error {
		if _, err := s.Client.Discovery().ServerResourcesForGroupVersion(s.Expand("$NS.test/v2")); err == nil {
			return errors.New("it is served")
		}
		return nil
	})
	Same(t, "the gadgets in the version that is left", len(list(gadgets)), 1)
	other.Apply(strings.NewReplacer("Gadget", "Gizmo", "gadgets", "gizmos").Replace(CRD(AnySpec)))
	list(s.Expand("gizmos.$NS.test"))
}

// withoutAggregatedDiscovery is a proxy that drops the Accept header.
type withoutAggregatedDiscovery struct{ http.RoundTripper }

func (w withoutAggregatedDiscovery) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Accept")
	return w.RoundTripper.RoundTrip(r)
}

func TestKindsAreFoundWithoutAggregatedDiscovery(t *testing.T) {
	t.Parallel()
	config := rest.CopyConfig(New(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return withoutAggregatedDiscovery{next} })
	client, err := resources.NewClient(config)
	Must(t, err)
	for name, want := range map[string]string{"svc": "Service", "ds": "DaemonSet"} {
		r, err := resources.Lookup(t.Context(), client, name, "x")
		Must(t, err)
		Same(t, name, r.Value.GetKind(), want)
	}
}

func TestAnAPIServiceThatIsDownStopsNothingElse(t *testing.T) {
	t.Parallel()
	s := In(t, harness.Private(t, harness.Options{}))
	s.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.test}, spec: {group: down.test, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: false, service: {name: none, namespace: default}}}`)
	s.Await("apiservice/v1.down.test", "{.status.conditions[0].status}", "False")
	s.Apply(Join(CRD(AnySpec), Gadget("one", "a: 1")), applier.Set("app"))
	s.Via.Reset()
	r, err := resources.Lookup(t.Context(), s.Davit, "gadget", "one", resources.Namespace(s.Namespace))
	Must(t, err)
	Must(t, r.Get(t.Context(), s.Davit))

	// An unknown name may be a kind of the group that is down, so it is not called absent.
	harness.Eventually(t, "the group is named", func() error {
		_, err := resources.Lookup(t.Context(), s.Davit, "unknown", "one")
		if errors.Is(err, jujuerrors.NotSupported) || !strings.Contains(fmt.Sprint(err), "down.test/v1") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	if waited := s.Via.Requests().Where(func(r proxy.Request) bool { return strings.Contains(r.Path, "down.test") }); len(waited) > 0 {
		t.Errorf("a lookup waited for:\n%s", waited)
	}
}
