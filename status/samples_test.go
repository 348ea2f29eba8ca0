package status_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/status"
)

// sample is a custom resource as its operator left it. The samples are under Apache-2.0, and are not part of
// this project. Those of samples.jsonl and their labels are the work of Argo CD's contributors. Each of
// more.jsonl names the project that it is from, and says whether its label is that project's or is model-labelled.
type sample struct {
	Label string
	// Source is a path in one file, and a repository, a commit and a path in the other.
	Source json.RawMessage
	Object *unstructured.Unstructured
}

func samples(t *testing.T) []sample {
	t.Helper()
	return slices.Concat(samplesIn(t, "samples.jsonl"), samplesIn(t, "more.jsonl"))
}

func samplesIn(t *testing.T, file string) []sample {
	t.Helper()
	path := "../../shared/health/" + file
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", path)
	} else if err != nil {
		t.Fatal(err)
	}
	var all []sample
	for line := range bytes.Lines(data) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	return all
}

// isHeldOut picks about a third of the vendors, by a hash of their domain.
func (s sample) isHeldOut() bool {
	labels := strings.Split(s.Object.GroupVersionKind().Group, ".")
	return sha256.Sum256([]byte(strings.Join(labels[max(len(labels)-2, 0):], ".")))[0]%3 == 0
}

// tally counts, for each label, the samples and those of them that are called active.
type tally struct{ all, active map[string]int }

func tallyOf(all []sample, judge func(sample) status.Report) tally {
	counts := tally{map[string]int{}, map[string]int{}}
	for _, s := range all {
		counts.all[s.Label]++
		if judge(s).Status == status.Active {
			counts.active[s.Label]++
		}
	}
	return counts
}

func (c tally) percent(label string) float64 {
	return 100 * float64(c.active[label]) / float64(c.all[label])
}

func (c tally) String() string {
	var parts []string
	for _, label := range []string{"Healthy", "Degraded", "Progressing", "Suspended"} {
		parts = append(parts, fmt.Sprintf("%s %d/%d (%.1f%%)", label, c.active[label], c.all[label], c.percent(label)))
	}
	return strings.Join(parts, ", ")
}

func byAllRules(s sample) status.Report { return status.Compute(s.Object, status.Related{}, now) }

func byCommonRules(s sample) status.Report { return status.ComputeWithoutOperators(s.Object, now) }

func byBasicRules(s sample) status.Report {
	return status.Judge{BasicRules: true}.Compute(s.Object, status.Related{}, now)
}

func TestSamplesOfOperators(t *testing.T) {
	all := samples(t)
	heldOut := slices.DeleteFunc(samplesIn(t, "more.jsonl"), func(s sample) bool { return !s.isHeldOut() })
	got := tallyOf(all, byAllRules)
	t.Log("called active by all rules:", got)
	t.Log("without the table:         ", tallyOf(all, byCommonRules))
	t.Log("by the basic rules:        ", tallyOf(all, byBasicRules))
	t.Log("held out, by all rules:    ", tallyOf(heldOut, byAllRules))
	if got.percent("Healthy") < 98 || got.percent("Degraded") > 10 || got.percent("Progressing") > 20 {
		t.Errorf("called active: %s; want at least 98%% of Healthy, and at most 10%% of Degraded and 20%% of Progressing", got)
	}
	if basic := tallyOf(samplesIn(t, "samples.jsonl"), byBasicRules); basic.active["Degraded"] != 188 || basic.active["Progressing"] != 126 {
		t.Errorf("the basic rules call active: %s; they must stay at 188 Degraded and 126 Progressing", basic)
	}
}

func TestOnlyWhatIsCertainEndsAWaitForASample(t *testing.T) {
	for _, s := range samples(t) {
		report := byCommonRules(s)
		if report.Status != status.Active && len(report.Causes) == 0 {
			t.Errorf("%s has no cause, which a wait would take for a stall: %s", s.Source, report.Message)
		}
		for _, cause := range report.Causes {
			certain := slices.ContainsFunc(byBasicRules(s).Causes, func(c status.Cause) bool { return c.Class == cause.Class })
			if cause.Class != "" && cause.Class != status.ClassHeld && !certain {
				t.Errorf("%s has a cause of class %s: %s", s.Source, cause.Class, report.Message)
			}
		}
	}
}
