// Package steps_test proves steps, hooks and per-object policy on a real control plane.
package steps_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

const app = applier.Set("app")

var (
	// refused is a Deployment that only its real write finds fault with.
	refused = Refused()
	// atOnce spares a wait the time that a container with no probe has to stay up.
	atOnce = applier.WithWaitOption(resources.Steady(0))
)

// annotated adds davit's annotations, such as "step: '-1'", to a manifest.
func annotated(document string, annotations ...string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+strings.Join(annotations, ", davit-k8s.github.io/")+"}")
}

// job returns a Job whose pods do what the tag of their image says.
func job(name, tag, pod string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, "+
		"containers: [{name: app, image: '127.0.0.1:1/%[1]s:%s', %s}]}}}}", name, tag, pod)
}

func secret(name, value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {password: '" + value + "'}}"
}

func withTag(workload, tag string) string { return strings.Replace(workload, ":v1'", ":"+tag+"'", 1) }

// landed lists the creates and deletes that went through a proxy, such as "create jobs/migrate", without any tool's bookkeeping.
func landed(requests proxy.Requests) []string {
	var writes []string
	for _, r := range requests.Where(IsRealWrite) {
		verb, name := r.Verb, r.Name
		if r.Code == http.StatusCreated { // Helm creates by a server-side apply
			var created struct{ Metadata struct{ Name string } }
			_ = yaml.Unmarshal(r.Body, &created) // Helm's own record is in protobuf
			verb, name = "create", created.Metadata.Name
		}
		isBookkeeping := name == "" || strings.HasPrefix(name, "davit-") || strings.HasPrefix(name, "sh.helm.")
		if r.Code < http.StatusMultipleChoices && verb != "patch" && verb != "update" && !isBookkeeping {
			writes = append(writes, verb+" "+r.Resource+"/"+name)
		}
	}
	return writes
}

func count(writes []string, write string) int {
	n := 0
	for _, w := range writes {
		if w == write {
			n++
		}
	}
	return n
}

func wasUndone(t *testing.T, result applier.Result, err error, words ...string) {
	t.Helper()
	if Mentions(t, err, words...); errors.Is(err, applier.ErrPartial) || result.Changed() {
		t.Fatalf("want a run that is undone, got %v and %v", Actions(result), err)
	}
}

func davit(t *testing.T, s *Story, code int, manifests string, args ...string) harness.Result {
	t.Helper()
	if manifests != "" {
		manifests, args = "---\n"+s.Expand(manifests), append(args, "-f", "-")
	}
	result := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: args, Stdin: manifests}.Run(t)
	if result.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, result)
	}
	return result
}

func has(t *testing.T, text string, words ...string) {
	t.Helper()
	Mentions(t, errors.New(text), words...)
}
