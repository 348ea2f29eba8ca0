package main

import (
	"context"
	"log/slog"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// manager names this program in the audit log, in managedFields and in a label.
const manager = "example-orchestrator"

// orchestrator runs the application in one namespace.
type orchestrator struct {
	client    kubernetes.Interface
	namespace string
	log       *slog.Logger

	// Tests replace these two, to hand out mocks.
	newApplier func(...applier.Option) applier.Applier
	members    func(context.Context, kubernetes.Interface, string, ...applier.Option) ([]resources.Resource, error)
}

func newOrchestrator(client kubernetes.Interface, namespace string, log *slog.Logger) *orchestrator {
	return &orchestrator{client: client, namespace: namespace, log: log, newApplier: applier.New, members: applier.Members}
}

// runSet makes objects the set's members. An Applier keeps its queue, so each hook takes a new one.
func (o *orchestrator) runSet(ctx context.Context, objects []resources.Resource, opts ...applier.Option) error {
	queue := o.newApplier()
	queue.Apply(objects...)
	result, err := queue.Run(ctx, o.client, append([]applier.Option{
		applier.Set(app),
		applier.History(10),
		applier.Namespace(o.namespace),
		applier.FieldManager(manager),
		applier.Label{Key: "app.kubernetes.io/managed-by", Value: manager},
		applier.WithLogger(o.log),
	}, opts...)...)
	o.record(ctx, result)
	return err
}

func (o *orchestrator) record(ctx context.Context, result applier.Result) {
	for _, item := range result.Items {
		if item.Action != resources.Unchanged {
			o.log.InfoContext(ctx, "outcome", "object", item.ID, "action", item.Action)
		}
		for _, warning := range item.Change.Warnings {
			o.log.WarnContext(ctx, warning, "object", item.ID)
		}
	}
}
