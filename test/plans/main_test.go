// Package plans_test proves on a real control plane that a saved plan binds a run.
package plans_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

const app = applier.Set("app")

func annotated(document string, annotations ...string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+strings.Join(annotations, ", davit-k8s.github.io/")+"}")
}

func secret(value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {password: '" + value + "'}}"
}

func web(args string) string { return Workload("Deployment", "web", "", Container("args: ["+args+"]")) }

func job(name, tag string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, " +
		"containers: [{name: app, image: '127.0.0.1:1/job:" + tag + "'}]}}}}"
}

// saved returns the plan of a dry run as JSON.
func saved(t *testing.T, s *Story, documents string, opts ...applier.Option) []byte {
	t.Helper()
	result, err := s.Try(documents, append([]applier.Option{applier.DryRun(true)}, opts...)...)
	Must(t, err)
	data, err := json.MarshalIndent(result.Plan, "", "  ")
	Must(t, err)
	return data
}

// approved returns the option that holds a run to a plan which has been saved and read again.
func approved(t *testing.T, s *Story, documents string, opts ...applier.Option) applier.Option {
	t.Helper()
	plan := &applier.Plan{}
	Must(t, json.Unmarshal(saved(t, s, documents, opts...), plan))
	return applier.Expect(plan)
}

// isRefused expects a run to fail as stale, with some words, and to write nothing but its Lease.
func isRefused(t *testing.T, s *Story, run func() (applier.Result, error), words ...string) {
	t.Helper()
	s.Via.Reset()
	result, err := run()
	if Mentions(t, err, words...); !errors.Is(err, applier.ErrStale) || result.Changed() {
		t.Errorf("got %v and %v", Actions(result), err)
	}
	if writes := s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource != "leases" }); len(writes) > 0 {
		t.Errorf("it wrote:\n%s", writes)
	}
}
