package main

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/internal/meta"
)

// awaitKinds polls discovery until it has the kinds of a job's CRDs, and returns how long that took. It is the cheapest way to
// learn that they can be used: `kubectl wait` takes a tenth of a second for each CRD.
func awaitKinds(ctx context.Context, j job) (time.Duration, error) {
	config, err := clientcmd.BuildConfigFromFlags("", j.kubeconfig)
	if err != nil {
		return 0, err
	}
	config.QPS = -1
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return 0, err
	}
	var missing []meta.Kind
	definitions, _ := j.input.objects.Split()
	for _, crd := range definitions {
		missing = append(missing, meta.ServedKinds(crd.Object)...)
	}
	areServed := func(ctx context.Context) (bool, error) {
		for len(missing) > 0 {
			awaited := missing[0]
			list, err := client.ServerResourcesForGroupVersionWithContext(ctx, awaited.GroupVersion().String())
			if err != nil {
				return false, nil //nolint:nilerr // The group is not served yet.
			}
			missing = slices.DeleteFunc(missing, func(kind meta.Kind) bool {
				return kind.GroupVersion() == awaited.GroupVersion() &&
					slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == kind.Resource })
			})
			if slices.Contains(missing, awaited) {
				return false, nil
			}
		}
		return true, nil
	}
	start := time.Now()
	err = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Minute, true, areServed)
	return time.Since(start), err
}
