package resources

import (
	"fmt"
	"time"

	"github.com/juju/clock"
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

// ClientOption is an option of [NewClient] and [NewCachedClient]: [UserAgent] or, for the cache, [MaxSilence] and
// [WithClock].
type ClientOption interface{ toClient(*clientOptions) }

type clientOptions struct {
	config *rest.Config
	// These two are for a cache.
	maxSilence time.Duration
	clock      clock.Clock
}

// UserAgent names the program in the server's audit log. Without it the
// config's own stands, or else "davit".
//
// [NewClient] and [NewCachedClient] take it.
type UserAgent string

func (u UserAgent) toClient(o *clientOptions) { o.config.UserAgent = string(u) }

// NewClient returns a client that remembers which kinds the server has and does
// not throttle itself: the server's priority and fairness paces it. A QPS or
// RateLimiter that config sets is kept. It sends no request and does not change config.
func NewClient(config *rest.Config, opts ...ClientOption) (*Client, error) {
	o, err := resolveClient(config, opts)
	if err != nil {
		return nil, err
	}
	return newClient(o.config)
}

func resolveClient(config *rest.Config, opts []ClientOption) (clientOptions, error) {
	if config == nil {
		return clientOptions{}, notValid("a client needs a config")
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
	o := clientOptions{config: config}
	for _, opt := range opts {
		opt.toClient(&o)
	}
	return o, nil
}

func newClient(config *rest.Config) (*Client, error) {
	config.Wrap(kube.ConnectOnce)
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", config.Host, err)
	}
	return &Client{clientset, kube.CachedDiscovery{DiscoveryInterfaces: clientset.Discovery(), Served: &kube.Served{}}}, nil
}

// Discovery returns the clientset's discovery client. Its own answers are never cached.
func (c *Client) Discovery() discovery.DiscoveryInterfaces { return c.discovery }
