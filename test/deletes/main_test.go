// Package deletes_test proves on a real control plane what a run may delete or overwrite, and what it refuses before it writes.
package deletes_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 1, Backoff: time.Second}) }

const (
	app      = applier.Set("app")
	other    = applier.Set("other")
	waits    = applier.Wait(true)
	hooks    = applier.HelmHooks(true)
	recreate = applier.Recreate(true)
	keep     = "davit-k8s.github.io/keep: 'true'"
)

var (
	stays = ConfigMap("stays", "")
	// refused is a Deployment that only its real write finds fault with.
	refused = Refused()
	atOnce  = applier.WithWaitOption(resources.Steady(0))
)

func begin(t *testing.T) *Story {
	t.Parallel()
	return New(t)
}

func annotated(document, annotations string) string {
	return WithMetadata(document, "annotations: {"+annotations+"}")
}

func object(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, fields)
}

func job(name, tag string) string {
	return object("batch/v1", "Job", name, "spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: '127.0.0.1:1/$NS-"+name+":"+tag+"'}]}}}")
}

func web(tag, pod string) string {
	return strings.Replace(Workload("Deployment", "web", "", pod), "app:v1", "app:"+tag, 1)
}

// boundClaim makes the volume of the claim that it returns.
func boundClaim(s *Story) string {
	const size = "storageClassName: '', accessModes: [ReadWriteOnce], "
	s.Create(object("v1", "PersistentVolume", "$NS", "spec: {"+size+"claimRef: {namespace: $NS, name: data}, capacity: {storage: 1Gi}, csi: {driver: disk.test, volumeHandle: data}}"))
	return object("v1", "PersistentVolumeClaim", "data", "spec: {"+size+"volumeName: $NS, resources: {requests: {storage: 1Gi}}}")
}

func gadgets(properties string) string {
	return CRD("{type: object, properties: {" + properties + "}}")
}

func deleteSet(s *Story, opts ...applier.Option) (applier.Result, error) {
	return s.Run(applier.New(app, applier.DeleteSet(true)), opts...)
}

func succeeds(t *testing.T) func(applier.Result, error) applier.Result {
	return func(result applier.Result, err error) applier.Result {
		t.Helper()
		Must(t, err)
		return result
	}
}

// isRefusedFirst fails the test unless a run fails with the words, and writes nothing but its Lease.
func isRefusedFirst(t *testing.T, s *Story, documents string, opts []applier.Option, words ...string) error {
	t.Helper()
	s.Via.Reset()
	_, err := s.Try(documents, opts...)
	Mentions(t, err, words...)
	if writes := s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource != "leases" }); len(writes) > 0 {
		t.Errorf("it has written:\n%s", writes)
	}
	return err
}

func with(opts ...applier.Option) []applier.Option { return opts }

// run runs a program, which is davit if it is empty, and fails the test unless it exits with code and prints each of the words.
func run(t *testing.T, s *Story, program string, code int, manifests, args string, words ...string) string {
	t.Helper()
	command := harness.Command{Program: program, Kubeconfig: s.Via.Kubeconfig, Args: strings.Fields(s.Expand(args)), Env: []string{"KUBECTL_APPLYSET=true"}}
	if manifests != "" {
		command.Stdin, command.Args = "---\n"+s.Expand(manifests), append(command.Args, "-f", "-")
	}
	result := command.Run(t)
	if result.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, result)
	}
	Mentions(t, errors.New(result.Stdout+result.Stderr), words...)
	return result.Stdout + result.Stderr
}

func davit(t *testing.T, s *Story, code int, manifests, args string, words ...string) string {
	t.Helper()
	return run(t, s, "", code, manifests, args, words...)
}

func kubectl(t *testing.T, s *Story, manifests, args string) {
	t.Helper()
	program, err := controlplane.Kubectl(t.Context())
	Must(t, err)
	run(t, s, program, 0, manifests, args)
}

// asHelm writes an object as Helm does for a release in the story's namespace.
func asHelm(t *testing.T, s *Story, document string) {
	t.Helper()
	typed := s.Read(document)[0].(*resources.Object[*unstructured.Unstructured]).Value
	typed.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
	annotations := map[string]string{"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": s.Namespace}
	maps.Copy(annotations, typed.GetAnnotations())
	typed.SetAnnotations(annotations)
	resource, _ := apimeta.UnsafeGuessKindToResource(typed.GroupVersionKind())
	_, err := s.Dynamic.Resource(resource).Namespace(cmp.Or(typed.GetNamespace(), s.Namespace)).Create(t.Context(), typed, metav1.CreateOptions{FieldManager: "helm"})
	Must(t, err)
}

// before lets someone else act just before the first request that matches.
func before(s *Story, match func(proxy.Request) bool, act func()) {
	s.Via.SetHook(proxy.Nth(1, match, func(proxy.Request) proxy.Action {
		act()
		return proxy.Pass()
	}))
}

func writeOf(verb, resource string) func(proxy.Request) bool {
	return func(r proxy.Request) bool { return IsRealWrite(r) && r.Verb == verb && r.Resource == resource }
}
