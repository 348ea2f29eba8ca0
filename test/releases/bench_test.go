//go:build unix

package releases_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

// BenchmarkChangingAThousandObjects runs a set with a history and one without in turns, so
// that both meet the same load. It reports each one's time, and what the history adds.
func BenchmarkChangingAThousandObjects(b *testing.B) {
	s := New(b)
	client, err := resources.NewClient(s.Config)
	Must(b, err)
	var wall, processor [2]time.Duration
	change := func(version, kept int) {
		documents := make([]string, 1000)
		for i := range documents {
			documents[i] = ConfigMap(fmt.Sprintf("c%d-%d", kept, i), fmt.Sprintf("version: '%d', text: %s", version, strings.Repeat(fmt.Sprintf("line-%d.", i), 50)))
		}
		queue := applier.New(in(s, applier.Set(fmt.Sprint("keeps", kept)), applier.History(kept))...)
		queue.Apply(s.Read(documents...)...)
		start, used := time.Now(), processorTime(b)
		_, err := queue.Run(b.Context(), client)
		Must(b, err)
		if version > 0 {
			wall[kept] += time.Since(start)
			processor[kept] += processorTime(b) - used
		}
	}
	change(0, 0)
	change(0, 1)
	version := 0
	for b.Loop() {
		version++
		change(version, version%2)
		change(version, 1-version%2)
	}
	for name, spent := range map[string][2]time.Duration{"wall": wall, "cpu": processor} {
		b.ReportMetric(float64(spent[0].Milliseconds())/float64(version), name+"-ms")
		b.ReportMetric(float64(spent[1].Milliseconds())/float64(version), name+"-ms-with-history")
		b.ReportMetric(100*float64(spent[1]-spent[0])/float64(spent[0]), name+"-%-added")
	}
}

// processorTime is what this process has used, without the control plane.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
