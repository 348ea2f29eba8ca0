// Package charts_test deploys charts with the command and with Helm itself, on a real control plane.
package charts_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 1, Backoff: time.Second}) }

// site is a namespace with its own copy of the chart, whose CRD is in a group of its own.
type site struct {
	*Story
	t             *testing.T
	helmPath, dir string
}

func begin(t *testing.T) site {
	t.Parallel()
	return newSite(t)
}

func newSite(t *testing.T) site {
	t.Helper()
	program, err := controlplane.Helm(t.Context())
	Must(t, err)
	s := site{New(t), t, program, t.TempDir()}
	source := os.DirFS("testdata/shop")
	Must(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, readErr := fs.ReadFile(source, path)
			s.write("chart/"+path, string(content))
			return readErr
		}
		return err
	}))
	return s
}

func (s site) write(path, content string) {
	s.t.Helper()
	path = filepath.Join(s.dir, path)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(s.t, os.WriteFile(path, []byte(s.Expand(content)), 0o600))
}

// run runs a line that starts with davit or helm. It fails the test unless that exits with code and prints each of the words.
func (s site) run(code int, line string, words ...string) string {
	s.t.Helper()
	return s.runWith("", code, line, words...)
}

func (s site) runWith(stdin string, code int, line string, words ...string) string {
	s.t.Helper()
	args := strings.Fields(s.Expand(line))
	command := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: args[1:], Dir: s.dir, Stdin: s.Expand(stdin), Env: []string{"PATH=" + filepath.Dir(s.helmPath)}}
	if args[0] == "helm" {
		command.Program = s.helmPath
	}
	result := command.Run(s.t)
	if result.Code != code {
		s.t.Fatalf("want exit code %d:\n%s", code, result)
	}
	Mentions(s.t, errors.New(result.Stdout+result.Stderr), words...)
	return result.Stdout + result.Stderr
}

// hooksDuring returns the names of the Jobs that are started, in their order.
func (s site) hooksDuring(do func()) (names []string) {
	s.t.Helper()
	s.Via.Reset()
	do()
	for _, r := range s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "jobs" && r.Verb != "delete" }) {
		var job metav1.PartialObjectMetadata
		Must(s.t, yaml.Unmarshal(r.Body, &job))
		if job.Kind == "Job" {
			names = append(names, job.Name)
		}
	}
	return names
}

// refuses is run for a line that must write nothing but its Lease.
func (s site) refuses(stdin, line string, words ...string) {
	s.t.Helper()
	s.Via.Reset()
	s.runWith(stdin, 1, line, words...)
	if writes := s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource != "leases" }); len(writes) > 0 {
		s.t.Errorf("it has written:\n%s", writes)
	}
}

// objects describes what the application has in its namespace, without either tool's bookkeeping.
func (s site) objects() (lines []string) {
	for _, resource := range []string{"configmaps", "secrets", "persistentvolumeclaims", "deployments", "jobs", "gadgets.$NS.test"} {
		for _, obj := range s.List(resource) {
			name := obj.GetName()
			if strings.HasPrefix(name, "davit-") || strings.HasPrefix(name, "sh.helm.") || name == "kube-root-ca.crt" || obj.GetDeletionTimestamp() != nil {
				continue
			}
			if lines = append(lines, obj.GetKind()+" "+name); resource == "configmaps" {
				lines = append(lines, fmt.Sprint(obj.Object["data"]))
			}
		}
	}
	return lines
}

func (s site) password() string { return s.Field("secret/password", "{.data.password}") }
