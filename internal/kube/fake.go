package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/meta"
)

// FakeDiscovery carries a way to CRDs and custom resources inside a client that has no REST client.
type FakeDiscovery struct {
	discovery.DiscoveryInterfaces
	Dynamic dynamic.Interface
	// UntypedKinds returns each served version of the kinds that have no typed client, the preferred one first.
	UntypedKinds func() []Resource
}

// HasDiscovery reports whether the API can tell which custom resources are served, and reach them.
func (a *API) HasDiscovery() bool { return a.Real() || a.untypedKinds != nil }

func (a *API) discoverInFake(gvk schema.GroupVersionKind) []meta.Kind {
	if a.untypedKinds == nil {
		return nil
	}
	var found []meta.Kind
	for _, r := range a.untypedKinds() {
		if r.GroupKind() == gvk.GroupKind() && (gvk.Version == "" || gvk.Version == r.Version) {
			found = append(found, r.Kind)
		}
	}
	return found
}

func (a *API) resourcesOfFake() []Resource {
	if a.untypedKinds == nil {
		return builtinResources()
	}
	preferred := slices.CompactFunc(a.untypedKinds(), func(a, b Resource) bool { return a.GroupKind() == b.GroupKind() })
	return append(builtinResources(), preferred...)
}
