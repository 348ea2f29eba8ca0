package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestEachFailureIsOneClearError(t *testing.T) {
	t.Parallel()
	s := New(t)
	good, missing := file(t, s, ConfigMap("a", "")), filepath.Join(t.TempDir(), "missing")
	closed := s.Proxy()
	closed.Close()
	reader := s.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("", "configmaps", "get")}})
	for name, c := range map[string]struct {
		kubeconfig string
		args       []string
		word       string
	}{
		"an unreachable server":   {closed.Kubeconfig, []string{"apply", "-f", good}, "connection refused"},
		"unreachable, by name":    {closed.Kubeconfig, []string{"status", "ds/a"}, "connection refused"},
		"unreachable, in a wait":  {closed.Kubeconfig, []string{"status", "-f", good, "--wait"}, "connection refused"},
		"no kubeconfig at all":    {"", []string{"apply", "-f", good}, "no cluster is configured"},
		"KUBECONFIG is missing":   {missing, []string{"apply", "-f", good}, missing},
		"--kubeconfig is missing": {"", []string{"apply", "-f", good, "--kubeconfig", missing}, missing},
		"an unknown context":      {s.Kubeconfig, []string{"apply", "-f", good, "--context", "other"}, `"other"`},
		"a forbidden write":       {reader.Kubeconfig, []string{"apply", "-f", good}, "ConfigMap " + s.Namespace + "/a: configmaps is forbidden"},
		"another user":            {s.Kubeconfig, []string{"apply", "-f", good, "--as", "nobody"}, `User "nobody"`},
		"a malformed file":        {s.Kubeconfig, []string{"apply", "-f", file(t, s, "a: [")}, "app.yaml:1"},
		"a missing file":          {s.Kubeconfig, []string{"apply", "-f", missing}, missing},
		"no input":                {s.Kubeconfig, []string{"apply", "-f", "-"}, "no objects"},
		"an unknown kind":         {s.Kubeconfig, []string{"events", "widget/a"}, `no kind "widget"`},
		"a name that is a path":   {s.Kubeconfig, []string{"delete", "cm/.."}, "may not be"},
		"an absent set":           {s.Kubeconfig, []string{"status", "--set", "none"}, "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := harness.Davit(t, c.kubeconfig, c.args...)
			if r.Code != 1 || strings.Count(r.Stderr, "\n") != 1 || !strings.HasPrefix(r.Stderr, "error: ") || !strings.Contains(r.Stderr, c.word) {
				t.Errorf("want exit code 1 and one line with %q:\n%s", c.word, r)
			}
		})
	}
}

func TestAnInterruptUndoesAndASecondOneStops(t *testing.T) {
	t.Parallel()
	s := New(t)
	path := file(t, s, ConfigMap("a", ""), Workload("DaemonSet", "agent", "", "containers: [{name: app, image: 'app:hold'}]"))
	start := func() *harness.Process {
		process := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: []string{"apply", "-f", path, "--wait"}}.Start(t)
		harness.Eventually(t, "it waits", func() error {
			if !strings.Contains(process.Stderr(), "waiting") {
				return fmt.Errorf("it has printed %q", process.Stderr())
			}
			return nil
		})
		return process
	}
	process := start()
	process.Signal(os.Interrupt)
	if r := process.Wait(); r.Code != 1 || !strings.Contains(r.Stdout, "/a undone") || !strings.Contains(r.Stderr, "error: cancelled") {
		t.Errorf("after one interrupt:\n%s", r)
	}
	s.Absent("configmap/a", "daemonset/agent")

	process = start()
	s.Via.SetHook(proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
		process.Signal(os.Interrupt)
		return proxy.Block(nil)
	}))
	process.Signal(os.Interrupt)
	Same(t, "exit code after two", process.Wait().Code, 130)
}

func TestNoRollbackExitsWithThreeAndLists(t *testing.T) {
	t.Parallel()
	s := New(t)
	r := davit(t, s, 3, "apply", "--no-rollback", "-f", file(t, s, ConfigMap("a", ""), Workload("Deployment", "web", "replicas: -1", "")))
	if !strings.Contains(r.Stderr, "ConfigMap "+s.Namespace+"/a: created") {
		t.Error(r)
	}
}

func TestTheRunAfterAKillLeavesExactlyItsOwnMembers(t *testing.T) {
	t.Parallel()
	secret := func(name string) string { return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}}" }
	// The killed run writes: the Lease, the parent, five members, two prunes, the parent, the Lease.
	for moment, nth := range map[string]int{"early": 2, "midway": 5, "late": 8, "at the end": 10} {
		t.Run(moment, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			far := s.NewNamespace()
			davit(t, s, 0, "apply", "--set", "app", "-f", file(t, s, ConfigMap("shared", "v: first"), Service("first", "clusterIP: None"), ConfigMap("first", "")))

			killed := file(t, s, secret("a"), WithMetadata(secret("b"), "namespace: "+far), ConfigMap("shared", "v: killed, more: x"), secret("c"), Workload("Deployment", "d", "replicas: 0", ""))
			started := make(chan *harness.Process, 1)
			counted := func(r proxy.Request) bool { return r.IsWrite() && (r.Resource != "leases" || r.Verb != "patch") }
			s.Via.SetHook(proxy.Nth(nth, counted, func(proxy.Request) proxy.Action {
				(<-started).Signal(syscall.SIGKILL)
				return proxy.LoseAnswer()
			}))
			process := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: []string{"apply", "--set", "app", "--concurrency", "1", "-f", killed}}.Start(t)
			started <- process
			Same(t, "exit code", process.Wait().Code, -1)

			r := davit(t, s, 0, "apply", "--set", "app", "-f", file(t, s, ConfigMap("shared", "v: last"), ConfigMap("last", "")))
			if !strings.Contains(r.Stderr, "is held by") {
				t.Errorf("it did not say who holds the set:\n%s", r)
			}
			s.Expect("configmap/shared", "{.data}", `{"v":"last"}`)
			s.Absent("service/first", "configmap/first", "secret/a", "secret/"+far+"/b", "secret/c", "deployment/d", "lease/davit-set-app")
			Same(t, "members", len(items(t, davit(t, s, 0, "status", "--set", "app", "-o", "json"))), 2)
		})
	}
}
