// Command demo boots a local control plane with simulated nodes, and takes a
// small application through its life with the library. It fails if a step does not hold.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/test/harness"
)

const nodeCount = 5

func main() {
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Printf("Starting a control plane with %d simulated nodes\n", nodeCount)
	cluster, err := harness.Start(ctx, harness.Options{Nodes: nodeCount, Backoff: time.Second})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	d, err := newDemo(cluster.Plane.Config())
	if err != nil {
		return err
	}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Install, and wait until it is active", d.install},
		{"Apply it again", d.reapply},
		{"Apply an approved plan, after another run has added an object", d.refuseStalePlan},
		{"Migrate and upgrade, after someone else has added a label", d.upgrade},
		{"Apply a release whose image does not exist", d.breakIt},
		{"Try a crashing agent on one node", d.canary},
		{"Roll back, with no files", d.rollBack},
		{"Delete it", d.remove},
	} {
		fmt.Printf("\n%d. %s\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d does not hold: %w", i+1, err)
		}
	}
	fmt.Println("\nEvery step held.")
	return nil
}
