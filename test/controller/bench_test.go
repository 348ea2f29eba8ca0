package controller_test

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// processorTime is what this process has used, which unlike the wall clock does not depend on what else the machine does.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkController measures a cached client that holds 200 sets of ten objects.
func BenchmarkController(b *testing.B) {
	const sets = 200
	s, ctx := New(b), b.Context()
	names, declared := make([]string, sets), make([][]resources.Resource, sets)
	reconcile := func(client *resources.Client, i int) {
		queue, objects := applier.New(applier.Namespace(s.Namespace), applier.Set(names[i])), make([]resources.Resource, 10)
		for j, r := range declared[i] {
			objects[j] = r.Clone() // A controller builds its objects anew each time.
		}
		queue.Apply(objects...)
		_, err := queue.Run(ctx, client)
		Must(b, err)
		for _, result := range resources.ComputeStatuses(ctx, client, objects, time.Now()) {
			Must(b, result.Err)
		}
	}
	plain, err := resources.NewClient(s.Config)
	Must(b, err)
	for i := range sets {
		if names[i] = fmt.Sprint("app-", i); i == 0 {
			names[i] = "shop"
		}
		declared[i] = s.Read(tenObjects(names[i]))
		reconcile(plain, i)
	}
	empty := liveHeap()
	cached, err := resources.NewCachedClient(ctx, s.Config)
	Must(b, err)
	for i := range sets {
		reconcile(cached, i)
	}
	kept := (liveHeap() - empty) / sets

	for name, client := range map[string]*resources.Client{"unchanged/cached": cached, "unchanged/plain": plain} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			before := processorTime(b)
			for i := 0; b.Loop(); i++ {
				reconcile(client, i%sets)
			}
			b.ReportMetric(float64(processorTime(b)-before)/float64(b.N), "cpu-ns/op")
			if client == cached {
				b.ReportMetric(kept/1024, "KiB-kept/set")
			}
		})
	}

	configMaps, drifts := s.Client.CoreV1().ConfigMaps(s.Namespace), 0
	for want, drift := range map[applier.EventType]func() error{
		applier.MemberChanged: func() error {
			drifts++
			_, err := configMaps.Patch(ctx, "shop-0", types.MergePatchType, fmt.Appendf(nil, `{"data": {"k": "%d"}}`, drifts), metav1.PatchOptions{})
			return err
		},
		applier.MemberMissing: func() error { return configMaps.Delete(ctx, "shop-0", metav1.DeleteOptions{}) },
	} {
		b.Run("watch/"+string(want), func(b *testing.B) {
			w := watchSet(b, cached, s.Namespace)
			w.take()
			var delays []time.Duration
			for b.Loop() {
				sent := time.Now()
				Must(b, drift())
				for w.take().Type != want {
					continue
				}
				delays = append(delays, time.Since(sent))
				reconcile(cached, 0)
			}
			slices.Sort(delays)
			b.ReportMetric(0, "ns/op") // which would count the mend
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "ms-median")
			b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "ms-p99")
		})
	}
}
