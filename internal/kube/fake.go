package kube

import (
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
)

// FakeDiscovery carries a way to CRDs and custom resources inside a client that has no REST client.
type FakeDiscovery struct {
	discovery.DiscoveryInterfaces
	Dynamic dynamic.Interface
	// UntypedKinds returns each served version of the kinds that have no typed client, the preferred one first.
	UntypedKinds func() []Resource
}
