// Package command_test runs the davit command against a real control plane with three simulated nodes.
package command_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 3, Backoff: time.Second}) }

// file writes documents to a new file and returns its path.
func file(t *testing.T, s *story.Story, documents ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	story.Must(t, os.WriteFile(path, []byte(s.Expand(story.Join(documents...))), 0o600))
	return path
}

// davit runs the command through the story's proxy, and fails the test unless it exits with code.
func davit(t *testing.T, s *story.Story, code int, args ...string) harness.Result {
	t.Helper()
	result := harness.Davit(t, s.Via.Kubeconfig, args...)
	if result.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, result)
	}
	return result
}

type item struct{ Kind, Namespace, Name, Action, Status, Message, Reason string }

func items(t *testing.T, result harness.Result) []item {
	t.Helper()
	var output struct{ Items []item }
	if err := json.Unmarshal([]byte(result.Stdout), &output); err != nil || output.Items == nil {
		t.Fatalf("no items (%v):\n%s", err, result)
	}
	return output.Items
}
