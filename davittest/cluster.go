package davittest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/internal/fakecluster"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
)

// Option is an option of [Start] and [Boot]: [Nodes] or [Backoff].
type Option interface{ toCluster(*clusterOptions) }

type clusterOptions struct{ nodes nodes.Options }

// Nodes is the number of simulated nodes, which are named node-1, node-2 and so on. The default is three.
//
// [Start] and [Boot] take it.
type Nodes int

func (n Nodes) toCluster(o *clusterOptions) { o.nodes.Count = int(n) }

// Backoff is the first wait before a crashed container restarts or a failed pull is tried again.
// It doubles each time. The default is the kubelet's ten seconds.
//
// [Start] and [Boot] take it.
type Backoff time.Duration

func (b Backoff) toCluster(o *clusterOptions) { o.nodes.Backoff = time.Duration(b) }

// Cluster is etcd, an API server, the controller manager and the scheduler on loopback, with simulated
// nodes. It is safe for concurrent use. Its programs and data do not outlive this process, however that ends.
type Cluster struct {
	plane  *controlplane.Plane
	nodes  *nodes.Simulator
	client kubernetes.Interface
	stop   func() error
}

// Start boots a cluster that lasts until the test and its subtests have ended. That takes seconds.
// It fails the test if the cluster cannot boot, and it needs a Unix system.
//
// The first call on a machine installs the programs in the user's cache folder: Kubernetes 1.34 from
// conda-forge if micromamba is on the PATH, and otherwise 1.37, which Go takes minutes to build. The
// environment variable DAVIT_TEST_KUBERNETES picks 1.29, 1.34 or 1.37, and DAVIT_TEST_PROGRAMS names a
// folder that already holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
func Start(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	cluster, err := Boot(t.Context(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// Boot is [Start] for a TestMain, so that a package's tests can share one cluster. Each test should then work in
// its own [Cluster.Namespace]. ctx bounds only the boot, and the cluster runs until [Cluster.Stop].
func Boot(ctx context.Context, opts ...Option) (*Cluster, error) {
	options := clusterOptions{nodes.Options{Count: fakecluster.DefaultNodes}}
	for _, opt := range opts {
		opt.toCluster(&options)
	}
	if options.nodes.Count < 0 || options.nodes.Backoff < 0 {
		return nil, fmt.Errorf("the number of nodes (%d) and the back-off (%s) cannot be negative", options.nodes.Count, options.nodes.Backoff)
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return nil, err
	}
	c := &Cluster{plane: plane}
	if c.client, err = resources.NewClient(plane.Config()); err == nil {
		c.nodes, err = nodes.Start(ctx, plane.Config(), options.nodes)
	}
	if err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	c.stop = sync.OnceValue(func() error {
		c.nodes.Stop()
		return plane.Stop()
	})
	return c, nil
}

// Stop ends the cluster and removes its data. A second call does nothing.
func (c *Cluster) Stop() error { return c.stop() }

// Client returns an administrator's client.
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Config returns a new configuration for the administrator, with no client-side throttle.
func (c *Cluster) Config() *rest.Config { return c.plane.Config() }

// Kubeconfig returns the path of a kubeconfig file for the administrator.
func (c *Cluster) Kubeconfig() string { return c.plane.Kubeconfig() }

// Namespace creates a namespace of the test's own, and returns its name once pods can be created in it.
// Its deletion starts when the test ends.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespaces := c.client.CoreV1().Namespaces()
	created, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatalf("creating a namespace: %v", err)
	}
	t.Cleanup(func() {
		// This only spares later tests some load, so a cluster that has stopped is no error.
		_ = namespaces.Delete(context.Background(), created.Name, metav1.DeleteOptions{})
	})
	if err := c.plane.AwaitNamespace(t.Context(), created.Name); err != nil {
		t.Fatalf("namespace %s: %v", created.Name, err)
	}
	return created.Name
}

// FailImage makes every container of exactly this image fail, now and later. The pods follow shortly after
// the call. Tests that share a cluster need image names of their own.
func (c *Cluster) FailImage(image string, how Failure) { c.nodes.SetImage(image, how.behaviour()) }

// HealImage makes every container of the image healthy, whatever its tag, and ends any back-off.
func (c *Cluster) HealImage(image string) { c.nodes.SetImage(image, nodes.Healthy) }

// FailNode makes a node unreachable. Its pods turn not ready, no pod starts there, and none that is deleted
// goes away. That lasts until [Cluster.HealNode], and affects every test that shares the cluster.
func (c *Cluster) FailNode(t testing.TB, name string) {
	t.Helper()
	c.setReady(t, name, false)
}

// HealNode makes a node ready again. It may be called from the test's cleanup.
func (c *Cluster) HealNode(t testing.TB, name string) {
	t.Helper()
	c.setReady(t, name, true)
}

func (c *Cluster) setReady(t testing.TB, name string, ready bool) {
	t.Helper()
	if err := c.nodes.SetReady(context.WithoutCancel(t.Context()), name, ready); err != nil {
		t.Fatal(err)
	}
}
