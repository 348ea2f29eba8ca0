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

// BenchmarkAmongLargeSecrets reports what a command costs for a few tiny Secrets, beside 300 others of 300 kB.
func BenchmarkAmongLargeSecrets(b *testing.B) {
	p := place{harness.New(b), b}
	p.crowdWithSecrets(300, 300_000)
	for _, count := range []int{5, 100} {
		version := 0
		for _, args := range [][]string{{"apply", "--wait"}, {"status"}, {"diff"}} {
			b.Run(fmt.Sprint(args[0], "/", count), func(b *testing.B) {
				via, cpu := p.Proxy(), time.Duration(0)
				for b.Loop() {
					version++
					secrets := documents(count, fmt.Sprintf("kind: Secret, metadata: {name: s-%%d-of-%d}, stringData: {version: v%d}", count, version))
					result := harness.Command{Kubeconfig: via.Kubeconfig, Args: append(args, "-f", "-"), Stdin: secrets}.Run(b)
					cpu += mustHaveCompared(b, result).CPU
				}
				b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
				b.ReportMetric(float64(received(via))/float64(b.N)/(1<<20), "received-MiB/op")
				b.ReportMetric(float64(len(via.Requests()))/float64(b.N), "requests/op")
			})
		}
	}
}

// BenchmarkDryRunIntoANewNamespace reports what the command costs for each object when their Namespace comes last.
func BenchmarkDryRunIntoANewNamespace(b *testing.B) {
	p := place{harness.New(b), b}
	for _, count := range []int{2500, 5000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			input := documents(count, "kind: ConfigMap, metadata: {name: c-%d, namespace: absent}, data: {a: b}") +
				"{apiVersion: v1, kind: Namespace, metadata: {name: absent}}\n"
			var cpu time.Duration
			for b.Loop() {
				cpu += harness.Command{Kubeconfig: p.Kubeconfig, Args: []string{"apply", "--dry-run", "-f", "-"}, Stdin: input}.Run(b).MustSucceed(b).CPU
			}
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
			b.ReportMetric(float64(cpu.Microseconds())/float64(b.N*count), "cpu-µs/object")
		})
	}
}

// documents returns manifests of the core group. fields is a format that takes the number of each.
func documents(count int, fields string) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, "{apiVersion: v1, "+fields+"}\n---\n", i)
	}
	return all.String()
}

// mustHaveCompared is MustSucceed, except that it accepts a diff that has found differences.
func mustHaveCompared(b *testing.B, result harness.Result) harness.Result {
	if result.Code == 1 && strings.Contains(result.Stdout, "\n--- ") {
		return result
	}
	return result.MustSucceed(b)
}
