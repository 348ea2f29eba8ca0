package apply_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/test/story"
)

// reportedCase is a case.json: a failure that users of other tools reported. Its expectations are model-labelled.
type reportedCase struct {
	Steps []struct {
		Apply       string
		Writes      *int
		Refused     []string
		OtherWriter *struct {
			Object, Type string
			Patch        json.RawMessage
		} `json:"other_writer"`
	}
	Expect []struct {
		Object, JSONPath, Equals string
		Absent                   bool
	}
}

func TestReportedCases(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/cases/*/case.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			runCase(t, file)
		})
	}
}

func runCase(t *testing.T, file string) {
	var c reportedCase
	data, err := os.ReadFile(file)
	story.Must(t, err)
	story.Must(t, json.Unmarshal(data, &c))
	s := story.New(t)
	apply := func(name string) error {
		declared, err := manifest.ReadPaths([]string{filepath.Join(filepath.Dir(file), name)})
		if err == nil {
			queue := applier.New()
			queue.Apply(declared...)
			_, err = s.Run(queue)
		}
		return err
	}
	patchTypes := map[string]types.PatchType{"merge": types.MergePatchType, "json": types.JSONPatchType, "strategic": types.StrategicMergePatchType}
	for _, step := range c.Steps {
		switch {
		case step.OtherWriter != nil:
			s.Patch(step.OtherWriter.Object, patchTypes[step.OtherWriter.Type], string(step.OtherWriter.Patch))
		case step.Refused != nil:
			err := apply(step.Apply)
			story.Mentions(t, err, step.Refused...)
			t.Log(err)
		case step.Writes != nil:
			s.Quietly(func() { story.Must(t, apply(step.Apply)) })
		default:
			story.Must(t, apply(step.Apply))
		}
	}
	for _, want := range c.Expect {
		if want.Absent {
			s.Absent(want.Object)
		} else {
			s.Expect(want.Object, want.JSONPath, want.Equals)
		}
	}
}
