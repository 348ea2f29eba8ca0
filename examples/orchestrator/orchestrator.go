package main

import (
	"context"
	"fmt"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// manager names this program in the audit log and in managedFields.
const manager = "example-orchestrator"

// orchestrator runs the application in one namespace.
type orchestrator struct {
	client    kubernetes.Interface
	namespace string
	log       *slog.Logger

	// Tests replace these, to hand out mocks.
	startCanary func(context.Context, kubernetes.Interface, []resources.Resource, ...rollout.Option) (rollout.Canary, error)
	newApplier  func(...applier.Option) applier.Applier
	members     func(context.Context, kubernetes.Interface, string, ...applier.Option) ([]resources.Resource, error)
}

func newOrchestrator(client kubernetes.Interface, namespace string, log *slog.Logger) *orchestrator {
	return &orchestrator{client: client, namespace: namespace, log: log, newApplier: applier.New, members: applier.Members, startCanary: rollout.StartCanary}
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
		applier.WithLogger(o.log),
	}, opts...)...)
	o.record(ctx, result)
	return err
}

// runPart changes one member and waits, also for the units that restart for it. The other members stay as they are.
func (o *orchestrator) runPart(ctx context.Context, member resources.Resource) error {
	if _, err := o.members(ctx, o.client, app, applier.Namespace(o.namespace)); err != nil {
		return fmt.Errorf("reading the installed application: %w", err)
	}
	return o.runSet(ctx, []resources.Resource{member}, applier.NoPrune(true), applier.Wait(true))
}

// edit reads an object, calls change, and writes the difference. It starts again if another hook comes in between.
func (o *orchestrator) edit(ctx context.Context, object resources.Resource, change func()) error {
	_, err := resources.Edit(ctx, o.client, object, func() error { change(); return nil }, resources.FieldManager(manager))
	return err
}

// here names one of the application's objects outside a batch.
func (o *orchestrator) here() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.namespace, Name: app}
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
