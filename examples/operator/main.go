// Operator is an example of davit in a controller-runtime operator. It installs the kind
// Website, and gives each Website a ConfigMap, a Deployment and perhaps a Service.
//
// It finds its cluster as controller-runtime does: by --kubeconfig, KUBECONFIG or its service account.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

const manager = "example-operator"

func main() {
	period := flag.Duration("period", 10*time.Second, "how often each Website is looked at again")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), *period); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

// run reconciles until ctx ends.
func run(ctx context.Context, config *rest.Config, period time.Duration) error {
	scheme := newScheme()
	cached, err := resources.NewCachedClient(ctx, config, resources.UserAgent(manager))
	if err != nil {
		return err
	}
	if err := installDefinition(ctx, cached, scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	// davit reads the children, so controller-runtime needs only their metadata.
	err = ctrl.NewControllerManagedBy(mgr).For(&Website{}).
		Owns(&appsv1.Deployment{}, builder.OnlyMetadata).
		Owns(&corev1.ConfigMap{}, builder.OnlyMetadata).
		Owns(&corev1.Service{}, builder.OnlyMetadata).
		Complete(&reconciler{sites: mgr.GetClient(), children: cached, period: period})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func installDefinition(ctx context.Context, client kubernetes.Interface, scheme *runtime.Scheme) error {
	queue := applier.New(applier.FieldManager(manager), applier.Wait(true))
	queue.Apply(resources.NewWithScheme(scheme, definition()))
	_, err := queue.Run(ctx, client)
	return err
}
