// Cliutils runs one step of the benchmark with sigs.k8s.io/cli-utils, at these settings:
//
//   - those of [child.Tune], and a warm discovery cache on disk;
//   - server-side apply and the adopt-all policy, which together need no read before a write;
//   - no pruning, and no status in the inventory;
//   - no waiting but for CRDs; see [impatient].
//
// The library has no option for concurrency or protobuf.
package main

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	"k8s.io/kubectl/pkg/cmd/util"
	"sigs.k8s.io/cli-utils/pkg/apply"
	"sigs.k8s.io/cli-utils/pkg/apply/event"
	"sigs.k8s.io/cli-utils/pkg/common"
	"sigs.k8s.io/cli-utils/pkg/inventory"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/cli-utils/pkg/kstatus/watcher"
	"sigs.k8s.io/cli-utils/pkg/object"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
	"github.com/davit-k8s/davit/test/bench/internal/child"
)

func main() {
	klog.SetLogger(logr.Discard())
	child.Main(func(job child.Job) (child.Operation, error) {
		return func(ctx context.Context) error { return run(ctx, job) }, nil
	})
}

func run(ctx context.Context, job child.Job) error {
	flags := genericclioptions.NewConfigFlags(true).WithWrapConfigFn(child.Tune)
	flags.KubeConfig = &job.Kubeconfig
	factory := util.NewFactory(flags)
	store, err := inventory.ClusterClientFactory{StatusPolicy: inventory.StatusPolicyNone}.NewClient(factory)
	if err != nil {
		return err
	}
	if job.Delete {
		return destroy(ctx, factory, store)
	}
	return applyAll(ctx, factory, store, job.Objects)
}

func applyAll(ctx context.Context, factory util.Factory, store inventory.Client, objects batch.Batch) error {
	client, err := factory.DynamicClient()
	if err != nil {
		return err
	}
	mapper, err := factory.ToRESTMapper()
	if err != nil {
		return err
	}
	statuses := impatient{status.CurrentStatus, watcher.NewDefaultStatusWatcher(client, mapper)}
	applier, err := apply.NewApplierBuilder().
		WithFactory(factory).WithInventoryClient(store).WithStatusWatcher(statuses).Build()
	if err != nil {
		return err
	}
	return drain(applier.Run(ctx, inventoryInfo(), object.UnstructuredSet(objects), apply.ApplierOptions{
		ServerSideOptions: common.ServerSideOptions{ServerSideApply: true, ForceConflicts: true, FieldManager: "cli-utils"},
		InventoryPolicy:   inventory.PolicyAdoptAll,
		NoPrune:           true,
	}))
}

func destroy(ctx context.Context, factory util.Factory, store inventory.Client) error {
	destroyer, err := apply.NewDestroyerBuilder().
		WithFactory(factory).WithInventoryClient(store).WithStatusWatcher(impatient{claim: status.NotFoundStatus}).Build()
	if err != nil {
		return err
	}
	return drain(destroyer.Run(ctx, inventoryInfo(), apply.DestroyerOptions{InventoryPolicy: inventory.PolicyAdoptAll}))
}

func inventoryInfo() inventory.Info {
	configMap := &unstructured.Unstructured{}
	configMap.SetAPIVersion("v1")
	configMap.SetKind("ConfigMap")
	configMap.SetNamespace(batch.Namespace)
	configMap.SetName("inventory")
	configMap.SetLabels(map[string]string{common.InventoryLabel: "bench"})
	return inventory.WrapInventoryInfoObj(configMap)
}

// drain waits for a run to end, and returns the errors among its events.
func drain(events <-chan event.Event) (err error) {
	for e := range events {
		err = errors.Join(err, e.ErrorEvent.Err, e.ApplyEvent.Error, e.DeleteEvent.Error, e.ValidationEvent.Error)
	}
	return err
}
