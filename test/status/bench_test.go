package status_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
)

// BenchmarkWaitAfterTheLastPod times a wait from when the last pod is allowed
// to start, so the node's and the controller's work is included.
func BenchmarkWaitAfterTheLastPod(b *testing.B) {
	p := place{harness.New(b), b}
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		image := fmt.Sprintf("%s:v%d-hold", p.Namespace, i)
		ds := p.daemonSet(fmt.Sprint("app-", i), image)
		p.apply(ds)
		w := p.await(ds, resources.WithClock(nil))
		pods := p.pods(nodeCount, image)
		for _, pod := range pods[1:] {
			p.Nodes.Release(&pod)
		}
		w.sees("2 of 3")
		b.StartTimer()

		began := time.Now()
		p.Nodes.SetImage(image, nodes.Healthy)
		<-w.over
		p.must(w.err)
		longest = max(longest, time.Since(began))
	}
	b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
}

// BenchmarkApplyOfAnUnpullableImage times the command from its start until it
// has failed and the release before is available again, with the kubelet's own back-off.
func BenchmarkApplyOfAnUnpullableImage(b *testing.B) {
	p := place{harness.New(b), b}
	apply := func(image string) harness.Result {
		ds := p.daemonSet("app", image).DaemonSet
		ds.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
		manifest, err := json.Marshal(ds)
		p.must(err)
		args := []string{"apply", "-f", "-", "--wait", "--timeout", "10m"}
		return harness.Command{Kubeconfig: p.Kubeconfig, Args: args, Stdin: string(manifest)}.Run(b)
	}
	apply("app:v1").MustSucceed(b)
	for b.Loop() {
		if result := apply("app:missing"); result.Code == 0 || !strings.Contains(result.Stderr, "cannot pull image app:missing") {
			b.Fatal(result)
		}
		p.wantImage("app:v1")
		p.await(p.daemonSet("app", "")).ends(0, nil, "3 of 3")
	}
}
