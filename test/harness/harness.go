// Package harness gives cluster tests a real control plane with simulated nodes.
//
// A package boots one plane for all its tests, and each test gets a namespace in it:
//
//	func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 3}) }
//
//	func TestSecondApplyWritesNothing(t *testing.T) {
//		t.Parallel()
//		env := harness.New(t)
//		via := env.Proxy()
//		harness.Davit(t, via.Kubeconfig, "apply", "-f", "testdata/app.yaml").MustSucceed(t)
//		via.Reset()
//		harness.Davit(t, via.Kubeconfig, "apply", "-f", "testdata/app.yaml").MustSucceed(t)
//		if writes := via.Writes(); len(writes) > 0 {
//			t.Errorf("unexpected writes:\n%s", writes)
//		}
//	}
//
// A test that changes nodes or restarts the API server takes a plane of its own from [Private].
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/internal/nodes"
)

// Options describes a cluster. The zero value is a full control plane with no nodes.
type Options struct {
	// Nodes is the number of simulated nodes, named by [nodes.Name].
	Nodes int
	// Backoff sets the pace of failing pods; see [nodes.Options]. The default is the kubelet's.
	Backoff time.Duration
	// Volumes is the number of PersistentVolumes with no class, which claims with none bind to.
	Volumes int
	// Plane is passed to [controlplane.Start].
	Plane controlplane.Options
}

// Cluster is a control plane with its simulated nodes.
type Cluster struct {
	Plane *controlplane.Plane
	Nodes *nodes.Simulator

	options Options
}

// shared is the cluster that Main boots for the tests of one package.
var shared *Cluster

// Main is a package's TestMain: it boots the cluster that [New] uses, runs the tests and stops it.
// If the cluster cannot boot, the package fails; it is never skipped.
func Main(m *testing.M, options Options) {
	if err := run(m, options); err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	}
}

func run(m *testing.M, options Options) (err error) {
	if shared, err = Start(context.Background(), options); err != nil {
		return err
	}
	m.Run() // The testing package exits with this result when TestMain returns.
	return shared.Stop()
}

// Start boots a cluster for a program, such as a demo or a benchmark. ctx bounds the boot only.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	// At Go's default pace, the API server spends nearly a third of its time on garbage collection.
	options.Plane.Env = append([]string{"GOGC=300"}, options.Plane.Env...)
	plane, err := controlplane.Start(ctx, options.Plane)
	if err != nil {
		return nil, err
	}
	if err := addVolumes(ctx, plane.Config(), options.Volumes); err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	simulator, err := nodes.Start(ctx, plane.Config(), nodes.Options{Count: options.Nodes, Backoff: options.Backoff})
	if err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	return &Cluster{Plane: plane, Nodes: simulator, options: options}, nil
}

// Stop ends the cluster and removes its data.
func (c *Cluster) Stop() error {
	c.Nodes.Stop()
	return c.Plane.Stop()
}

// New returns a fresh namespace in the package's cluster. Tests that run in parallel share the nodes
// and everything else that has no namespace.
func New(t testing.TB) *Env {
	t.Helper()
	if shared == nil {
		t.Fatal("harness.New needs a TestMain that calls harness.Main")
	}
	return shared.Env(t)
}

// Private boots a cluster for this test alone, which takes seconds, and returns a fresh namespace in it.
func Private(t testing.TB, options Options) *Env {
	t.Helper()
	cluster, err := Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return cluster.Env(t)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
