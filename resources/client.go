package resources

import (
	"fmt"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
)

// Client is a kubernetes.Interface tuned for batches. It is safe for concurrent use.
type Client struct {
	kubernetes.Interface

	discovery kube.CachedDiscovery
}

// ClientOption is an option of [NewClient].
type ClientOption interface{ toConfig(*rest.Config) }

// UserAgent names the program in the server's audit log. Without it the
// config's own stands, or else "davit".
type UserAgent string

func (u UserAgent) toConfig(config *rest.Config) { config.UserAgent = string(u) }

// NewClient returns a client that remembers which kinds the server has and does
// not throttle itself: the server's priority and fairness paces it. A QPS or
// RateLimiter that config sets is kept. It sends no request and does not change config.
func NewClient(config *rest.Config, opts ...ClientOption) (*Client, error) {
	if config == nil {
		return nil, notValid("a client needs a config")
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS = -1
	}
	if config.UserAgent == "" {
		config.UserAgent = defaultManager
	}
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandlerWithContext = rest.NoWarnings{}
	}
	for _, opt := range opts {
		opt.toConfig(config)
	}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", config.Host, err)
	}
	return &Client{clientset, kube.CachedDiscovery{DiscoveryInterfaces: clientset.Discovery(), Served: &kube.Served{}}}, nil
}

// Discovery returns the clientset's discovery client. Its own answers are never cached.
func (c *Client) Discovery() discovery.DiscoveryInterfaces { return c.discovery }
