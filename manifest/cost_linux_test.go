package manifest_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/manifest"
)

const childVariable = "DAVIT_TEST_READ_STDIN"

// TestMain doubles as the process that BenchmarkProcess measures.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	objects, err := manifest.Read("f.yaml", os.Stdin)
	// The peak in rusage would include the parent's, from before the exec.
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Printf("%d objects, %v\n%s", len(objects), err, status)
}

// BenchmarkProcess reports the CPU time and the peak resident memory of a whole
// process that reads an input from a pipe, or refuses it.
func BenchmarkProcess(b *testing.B) {
	for _, count := range []int{1, 1000, 10_000, 50_000} {
		b.Run(fmt.Sprint("read/", count), func(b *testing.B) {
			measureProcess(b, workloads(count), fmt.Sprint(count, " objects, <nil>"))
		})
	}
	for _, e := range excesses() {
		b.Run("refuse/"+e.name, func(b *testing.B) { measureProcess(b, e.text(), e.limit) })
	}
	b.Run("refuse/290000 wrong types", func(b *testing.B) { measureProcess(b, manyKeys(configMap("a")+"data:\n"), "there are more") })
	b.Run("refuse/290000 unknown fields", func(b *testing.B) {
		measureProcess(b, manyKeys("apiVersion: v1\nkind: Pod\nspec:\n"), "there are more")
	})
}

func measureProcess(b *testing.B, input, want string) {
	peakLine := regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	var seconds, peak float64
	for b.Loop() {
		child := exec.CommandContext(b.Context(), os.Args[0])
		child.Env = append(os.Environ(), childVariable+"=1")
		child.Stdin = strings.NewReader(input)
		out, err := child.Output()
		match := peakLine.FindSubmatch(out)
		if err != nil || match == nil || !strings.Contains(string(out), want) {
			b.Fatalf("%v: %.300s", err, out)
		}
		kib, _ := strconv.ParseFloat(string(match[1]), 64)
		peak = max(peak, kib/1024)
		seconds += (child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(seconds/float64(b.N), "cpu-s/op")
	b.ReportMetric(peak, "peak-MiB")
}
