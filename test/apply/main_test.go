// Package apply_test proves the merge on a real control plane, with controllers and no nodes.
package apply_test

import (
	"testing"

	"github.com/davit-k8s/davit/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{}) }
