package apply_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAdoptionRestartsNoPodAndLosesNothing(t *testing.T) {
	t.Parallel()
	pod := Container("env: [{name: A, value: a}, {name: N, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}], resources: {limits: {cpu: 1000m}}") +
		", volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"
	declared := Workload("StatefulSet", "web", "volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]", pod)
	declared = strings.Replace(declared, "name: N,", "name: NODE,", 1)
	kubectl := func(args ...string) func(*testing.T, *Story) {
		return func(t *testing.T, s *Story) {
			program, err := controlplane.Kubectl(t.Context())
			Must(t, err)
			harness.Command{Program: program, Kubeconfig: s.Kubeconfig, Args: append(args, "-f", "-"), Stdin: "---\n" + declared}.Run(t).MustSucceed(t)
		}
	}
	for name, create := range map[string]func(*testing.T, *Story){
		"kubectl client-side": kubectl("apply"),
		"kubectl server-side": kubectl("apply", "--server-side"),
		"a bare create":       func(_ *testing.T, s *Story) { s.Create(declared) },
		"Helm": func(t *testing.T, s *Story) {
			chart := t.TempDir()
			Must(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
			Must(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: web, version: 1.0.0}"), 0o600))
			Must(t, os.WriteFile(filepath.Join(chart, "templates", "web.yaml"), []byte("# web\n"+declared), 0o600))
			program, err := controlplane.Helm(t.Context())
			Must(t, err)
			harness.Command{Program: program, Kubeconfig: s.Kubeconfig, Args: []string{"install", "web", chart}}.Run(t).MustSucceed(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			create(t, s)
			s.Edit("statefulset/web", inContainer("env: [{name: THEIRS}]"))
			before := s.Get("statefulset/web")
			s.Apply(declared, applier.Adopt(resources.AdoptAlways))
			after := s.Get("statefulset/web")
			Same(t, "object", Comparable(after), Comparable(before))
			Same(t, "generation", after.GetGeneration(), before.GetGeneration())

			s.Apply(strings.Replace(declared, "{name: A, value: a}, ", "", 1))
			s.Expect("statefulset/web", "{.spec.template.spec.containers[0].env[*].name}", "THEIRS NODE")
		})
	}
}

func TestKubectlsAnnotationSaysWhatTheFirstApplyDrops(t *testing.T) {
	t.Parallel()
	s := New(t)
	file := filepath.Join(t.TempDir(), "web.yaml")
	Must(t, os.WriteFile(file, []byte("---\n"+web("replicas: 3, minReadySeconds: 5", "")), 0o600))
	harness.Kubectl(t, s.Kubeconfig, "apply", "-f", file).MustSucceed(t)
	s.Edit("deployment/web", "{spec: {revisionHistoryLimit: 2}}")
	s.Apply(web("", ""))
	s.Expect("deployment/web", "{.spec.replicas} {.spec.revisionHistoryLimit}{.spec.minReadySeconds}", "3 2")
}

func TestAnUnreadableRecordRemovesNothing(t *testing.T) {
	t.Parallel()
	for record, word := range map[string]string{`{"v":1,"fields":`: "damaged", `{"v":2,"fields":{}}`: "newer davit", "": "damaged"} {
		s := New(t)
		s.Apply(ConfigMap("web", "a: x, b: x"))
		s.Edit("configmap/web", "{metadata: {annotations: {record.davit-k8s.github.io/davit: '"+record+"'}}}")
		s.Quietly(func() {
			_, err := s.Try(ConfigMap("web", "a: x"))
			Mentions(t, err, "ConfigMap "+s.Namespace+"/web", "record.davit-k8s.github.io/davit", word)
			if !errors.Is(err, jujuerrors.NotValid) {
				t.Errorf("not NotValid: %v", err)
			}
		})
	}
}
