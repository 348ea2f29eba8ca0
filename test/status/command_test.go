package status_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/test/harness"
)

func prints(t *testing.T, output func() string, word string) {
	t.Helper()
	harness.Eventually(t, "the command prints "+word, func() error {
		if !strings.Contains(output(), word) {
			return errors.New(output())
		}
		return nil
	})
}

func TestTheCommandWaitsAndFollowsInAPipe(t *testing.T) {
	p := newPlace(t)
	_, release := p.held()
	start := func(args ...string) *harness.Process {
		return harness.Command{Kubeconfig: p.Kubeconfig, Args: args}.Start(t)
	}
	if result := start("status", "ds/app", "--wait", "--timeout", "2s").Wait(); result.Code == 0 || !hasAll(result.Stderr, []string{"timed out", "0 of 3"}) {
		t.Errorf("a wait that times out: %s", result)
	}

	events, wait := start("events", "ds/app", "--watch"), start("status", "ds/app", "--wait")
	prints(t, events.Stdout, "SuccessfulCreate")
	prints(t, wait.Stderr, "ContainerCreating")
	release()
	if result := wait.Wait().MustSucceed(t); !strings.Contains(result.Stdout, "active") || strings.Contains(result.Stderr, "\x1b") {
		t.Errorf("a wait that succeeds: %s", result)
	}
	p.apply(p.daemonSet("app", "app:v2"))
	prints(t, events.Stdout, "SuccessfulDelete")
	events.Signal(os.Interrupt)
	events.Wait()

	start("delete", "ds/app", "--cascade", "foreground", "--wait").Wait().MustSucceed(t)
	p.pods(0, "app:v2")
}
