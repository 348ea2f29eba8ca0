// Package controller_test proves what a controller relies on: ownership, the cached client,
// the watch of a set, and that davittest's fake and its control plane agree.
package controller_test

import (
	"testing"
	"time"

	"github.com/davit-k8s/davit/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }
