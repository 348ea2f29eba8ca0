package claims_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestACrashComesWithALogThoughTheKubeletLosesSome(t *testing.T) {
	lost := proxy.Do(proxy.Reply(http.StatusOK, "text/plain", []byte("unable to retrieve container logs for containerd://0123")))
	for name, isLost := range map[string]func(r proxy.Request, isFirst bool) bool{
		"that of the previous run": func(r proxy.Request, _ bool) bool { return r.Query.Get("previous") == "true" },
		"all but the first":        func(_ proxy.Request, isFirst bool) bool { return !isFirst },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			var reads atomic.Int64
			s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Subresource == "log" && isLost(r, reads.Add(1) == 1) }, lost))
			hasCrashed := func(p resources.Progress) bool {
				return len(p.Report.Causes) > 0 && p.Report.Causes[0].Class == status.ClassCrash
			}
			result, err := s.Try(withImage("Deployment", "", "crash", "env: [{name: DAVIT_TEST_LOG, value: out of luck}]"), waited(
				applier.WithWaitOption(resources.Logs(10)), applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: 2 * time.Second}),
				onceReported(hasCrashed, func() { Same(t, "a log is read at the first crash", reads.Load() > 0, true) }))...)
			Same(t, "stuck", errors.Is(err, resources.ErrStuck), true)
			Mentions(t, errors.New(fmt.Sprint(result.Items[0].Report.Causes)), "out of luck")
		})
	}
}

func TestALogIsThatOfTheRunThatEndedThoughTheNextHasBegun(t *testing.T) {
	s := begin(t)
	s.Create("{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {" +
		Container("env: [{name: DAVIT_TEST_EXIT_AFTER, value: 3s}, {name: DAVIT_TEST_LOG, value: out of luck}]") + "}}")
	var isOvertaken atomic.Bool
	asksForTheCurrentRun := func(r proxy.Request) bool { return r.Subresource == "log" && r.Query.Get("previous") != "true" }
	s.Via.SetHook(proxy.Every(asksForTheCurrentRun, func(proxy.Request) proxy.Action {
		if err := awaitRunning(t.Context(), s); err != nil {
			t.Error(err)
		}
		isOvertaken.Store(true)
		return proxy.Pass()
	}))
	pod := s.Read("{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: $NS}}")[0]
	var report status.Report
	harness.Eventually(t, "a restart overtakes the read of a log", func() (err error) {
		if report, err = pod.ComputeStatus(t.Context(), s.Davit, time.Now(), resources.Logs(10)); err == nil && !isOvertaken.Load() {
			return errors.New(report.Message)
		}
		return err
	})
	Mentions(t, errors.New(fmt.Sprint(report.Causes)), "out of luck")
}

func awaitRunning(ctx context.Context, s *Story) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, harness.Timeout, true, func(ctx context.Context) (bool, error) {
		pod, err := s.Client.CoreV1().Pods(s.Namespace).Get(ctx, "web", metav1.GetOptions{})
		return err == nil && pod.Status.ContainerStatuses[0].State.Running != nil, err
	})
}
