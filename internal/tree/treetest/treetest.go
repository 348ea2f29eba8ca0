// Package treetest makes trees for tests.
package treetest

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/tree"
)

// Parse reads one YAML object, and fails the test if it cannot.
func Parse(t *testing.T, text string) tree.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	obj, err := tree.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}
