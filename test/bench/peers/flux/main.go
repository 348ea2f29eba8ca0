// Flux runs one step of the benchmark with Flux's ssa package, at these settings:
//
//   - those of [child.Tune];
//   - a concurrency of 32, which the package uses for its reads and dry runs but not for its writes;
//   - controller-runtime's lazy mapper, which discovers only the groups in use;
//   - no waiting but for CRDs, which are polled every 50 ms in place of every 2 s.
//
// The package works on unstructured objects, so it cannot use protobuf.
package main

import (
	"context"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/pkg/ssa"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/test/bench/internal/child"
)

func main() {
	log.SetLogger(logr.Discard())
	child.Main(func(job child.Job) (child.Operation, error) {
		return func(ctx context.Context) error { return run(ctx, job) }, nil
	})
}

func run(ctx context.Context, job child.Job) error {
	cluster, err := client.New(child.Tune(job.Config), client.Options{})
	if err != nil {
		return err
	}
	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{
		ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader),
	})
	manager := ssa.NewResourceManager(cluster, poller, ssa.Owner{Field: "flux", Group: "bench.example"})
	manager.SetConcurrency(32)
	if job.Delete {
		_, err = manager.DeleteAll(ctx, job.Objects, ssa.DefaultDeleteOptions())
		return err
	}
	options := ssa.DefaultApplyOptions()
	options.WaitInterval = 50 * time.Millisecond
	_, err = manager.ApplyAllStaged(ctx, job.Objects, options)
	return err
}
