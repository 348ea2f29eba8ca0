package controller_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

// BenchmarkDrift is the manual's loop, while another tool labels 500 of 5,000 members one after another.
func BenchmarkDrift(b *testing.B) {
	const members, labelled = 5000, 500
	s := New(b)
	cached, err := resources.NewCachedClient(b.Context(), s.Config)
	Must(b, err)
	batch := applier.New(applier.Namespace(s.Namespace), applier.Set("shop"))
	for i := range members {
		batch.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Data: map[string]string{"k": "one"}}))
	}
	for range 2 { // The second run fills the cache.
		_, err = batch.Run(b.Context(), cached)
		Must(b, err)
	}
	label := func(round int) {
		for i := range labelled {
			patch := fmt.Appendf(nil, `{"metadata": {"labels": {"round": "%d"}}}`, round)
			if _, err := s.Client.CoreV1().ConfigMaps(s.Namespace).Patch(b.Context(), strconv.Itoa(i), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Other}); err != nil {
				b.Error(err)
			}
		}
	}
	var used, untilEnd time.Duration
	runs := 0
	for round := 0; b.Loop(); round++ {
		ctx, cancel := context.WithCancel(b.Context())
		var labeller sync.WaitGroup
		var before time.Duration
		var cancelledAt time.Time
		seen := map[applier.EventType]int{}
		for event, err := range applier.Watch(ctx, cached, "shop", applier.Namespace(s.Namespace)) {
			Must(b, err)
			if seen[event.Type]++; event.Type == applier.MemberFound && seen[event.Type] == members {
				before = processorTime(b)
				labeller.Go(func() { label(round) })
			}
			if event.NeedsRun {
				_, err = batch.Run(ctx, cached)
				Must(b, err)
				runs++
			}
			if seen[applier.MemberChanged] == labelled {
				cancelledAt = time.Now()
				cancel()
			}
		}
		untilEnd += time.Since(cancelledAt)
		used += processorTime(b) - before
		cancel()
		labeller.Wait()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(used.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(runs)/float64(b.N), "runs/op")
	b.ReportMetric(untilEnd.Seconds()*1000/float64(b.N), "ms-after-cancel")
}
