package manifest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// workload returns one of a series of ConfigMaps, Secrets, Services, DaemonSets
// and Deployments, in equal parts.
func workload(i int) string {
	head := func(apiVersion, kind string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: app-%d\n  namespace: shop\n  labels:\n    app: shop\n", apiVersion, kind, i)
	}
	switch i % 5 {
	case 0:
		return head("v1", "ConfigMap") + "data:\n  app.conf: |\n" + strings.Repeat("    a_setting = its value\n", 20)
	case 1:
		return head("v1", "Secret") + "stringData:\n  user: shop\n  password: not-a-real-one\n"
	case 2:
		return head("v1", "Service") + "spec:\n  selector:\n    app: shop\n  ports:\n  - name: http\n    port: 80\n    targetPort: 8080\n"
	case 3:
		return head("apps/v1", "DaemonSet") + workloadSpec
	}
	return head("apps/v1", "Deployment") + workloadSpec
}

const workloadSpec = `spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
      - name: app
        image: shop:v1
        args: [--port, "8080"]
        env:
        - name: MODE
          value: fast
        ports:
        - containerPort: 8080
        resources:
          requests:
            cpu: 100m
            memory: 64Mi
        readinessProbe:
          httpGet:
            path: /ready
            port: 8080
`

func workloads(count int) string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = workload(i)
	}
	return documents(texts...)
}

func BenchmarkRead(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			text := workloads(count)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				if objects, err := read(text); len(objects) != count {
					b.Fatal(len(objects), err)
				}
			}
			before := liveHeap()
			objects, _ := read(text)
			b.ReportMetric((liveHeap()-before)/float64(len(objects)), "kept-B/object")
			runtime.KeepAlive(objects)
			runtime.KeepAlive(text)
		})
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
