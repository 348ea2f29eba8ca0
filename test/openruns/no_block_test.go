package openruns_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const noBlock = applier.NoBlock(true)

// controller returns a process with a cached client.
func controller(t *testing.T, s *Story) process {
	t.Helper()
	s = s.As(s.Access)
	var err error
	s.Davit, err = resources.NewCachedClient(t.Context(), s.Via.Config)
	Must(t, err)
	return start(t, s)
}

// untilOver calls a run that does not block until it is no longer in progress.
func untilOver(t *testing.T, call func() (applier.Result, error)) (result applier.Result, err error) {
	t.Helper()
	harness.Eventually(t, "the run is over", func() error {
		if result, err = call(); errors.Is(err, applier.ErrInProgress) {
			return err
		}
		return nil
	})
	return result, err
}

func (p process) reconcile(t *testing.T, documents string, opts ...applier.Option) (applier.Result, error) {
	t.Helper()
	return untilOver(t, func() (applier.Result, error) { return p.apply(documents, append(opts, noBlock, waits)...) })
}

// awaitQuiet waits until a call sends no request, and then expects the next few to send none either.
func awaitQuiet(t *testing.T, p process, call func()) {
	t.Helper()
	requests := func() proxy.Requests {
		p.Via.Reset()
		call()
		return p.Via.Requests().Where(func(r proxy.Request) bool { return !r.IsWatch() })
	}
	harness.Eventually(t, "five calls in a row send no request", func() error {
		for range 5 {
			if sent := requests(); len(sent) > 0 {
				return errors.New(sent.String())
			}
		}
		return nil
	})
}

// later is a clock that is some time ahead.
type later struct {
	clock.Clock
	by time.Duration
}

func (l later) Now() time.Time { return l.Clock.Now().Add(l.by) }

func ahead(by time.Duration) applier.Option { return applier.WithClock(later{clock.WallClock, by}) }

func TestAReconcileGetsStepsHooksAndTheVerdict(t *testing.T) {
	t.Parallel()
	s := New(t)
	p, ran := controller(t, s), countSuccesses(t, s)
	release := func(tag string) string {
		return Join(version(tag), secret("token-"+tag, tag),
			annotated(expiring(job("migrate", tag)), "step: '-1'", "update: once"), annotated(expiring(job("warm", tag)), "step: '1'"),
			hook(expiring(job("check", tag)), "pre-install,pre-upgrade,post-upgrade", "before-hook-creation"),
			hook(secret("credentials", tag), "pre-install,pre-upgrade", "before-hook-creation,hook-succeeded"))
	}
	for i, tag := range []string{"v1", "v2"} {
		result := succeeds(t)(p.reconcile(t, release(tag), hooks, applier.History(5)))
		Same(t, "the revision", result.Revision, i+1)
		isAt(t, s, tag)
		Same(t, "runs of each Job", []int{ran.of("migrate:" + tag), ran.of("warm:" + tag), ran.of("check:" + tag)}, []int{1, 1, i + 1})
		for _, expired := range []string{"job/migrate", "job/warm", "job/check", "secret/credentials"} {
			s.AwaitAbsent(expired)
		}
		isClosed(t, s)
	}
	s.Absent("secret/token-v1")
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 succeeded")
}

func TestACallThatFindsNothingNewSendsNoRequest(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := controller(t, s)
	release := func(tag string) string { return Join(version(tag), secret("token-"+tag, tag)) }
	succeeds(t)(p.reconcile(t, release("v1"), applier.History(3)))
	awaitQuiet(t, p, func() { succeeds(t)(p.apply(release("v1"), noBlock, waits)) })

	behave(s, "web:v2", nodes.Hold)
	awaitQuiet(t, p, func() {
		_, err := p.apply(release("v2"), noBlock, waits)
		if Mentions(t, err, "waiting for Deployment "+s.Namespace+"/web"); !errors.Is(err, applier.ErrInProgress) || errors.Is(err, applier.ErrPartial) {
			t.Fatal(err)
		}
	})
	Same(t, "the open run", fmt.Sprint(openRun(t, s).Outcome, " ", openRun(t, s).Awaiting), "running Deployment "+s.Namespace+"/web")
	s.Present("secret/token-v1")
	behave(s, "web:v2", nodes.Healthy)
	succeeds(t)(p.reconcile(t, release("v2")))
	s.Absent("secret/token-v1")
}

func TestAFailedReconcileIsUndoneAndHeldOff(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := controller(t, s)
	release := func(tag, password string) string { return Join(version(tag), secret("token", password)) }
	succeeds(t)(p.reconcile(t, release("v1", "a"), applier.History(9)))
	fails := func(documents string, heldFor time.Duration, opts ...applier.Option) {
		t.Helper()
		result, err := p.reconcile(t, documents, opts...)
		if isUndone(t, err, "web:missing", "not tried again before"); !errors.Is(err, resources.ErrStuck) {
			t.Errorf("got %v", err)
		}
		Same(t, "the delay", result.RetryAt.Sub(applier.Resolve(append([]applier.Option{ahead(0)}, opts...)...).Clock.Now()).Round(time.Minute), heldFor)
		isAt(t, s, "v1")
	}
	bad := release("missing", "a")
	fails(bad, 10*time.Minute)
	awaitQuiet(t, p, func() { fails(bad, 10*time.Minute) })
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 undone")

	fails(bad, 20*time.Minute, ahead(11*time.Minute))
	if _, err := p.apply(bad, noBlock, waits, applier.Retry(true)); !errors.Is(err, applier.ErrInProgress) {
		t.Fatal(err)
	}
	fails(bad, 40*time.Minute)
	fails(release("missing", "b"), 10*time.Minute)
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 undone, 3 undone, 4 undone, 5 undone")

	succeeds(t)(p.reconcile(t, release("v1", "a")))
	Same(t, "a seal is left", strings.Contains(fmt.Sprint(bookkeeping(s)), ".failed."), false)
	s.Expect("configmap/davit-set-app", `{.data.runs\.json}`, "")
}

func TestAFirstInstallThatFailsDoesNotLoop(t *testing.T) {
	t.Parallel()
	s := New(t)
	p, fresh := controller(t, s), applier.Namespace(s.Namespace+"-fresh")
	for range 2 {
		_, err := p.reconcile(t, web("missing"), fresh, applier.CreateNamespace(true))
		isUndone(t, err, "web:missing")
	}
	s.Absent("deployment/$NS-fresh/web")
	Same(t, "creates", len(p.Via.Requests().Where(writeOf("create", "deployments"))), 1)
}

func TestGracesSteadyAndTheTimeoutRunAcrossCalls(t *testing.T) {
	t.Parallel()
	crashGrace := applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: time.Hour})
	for name, c := range map[string]struct {
		tag, awaited string
		option       applier.Option
		want         error
	}{
		"a grace":     {"crash", "exited", crashGrace, resources.ErrStuck},
		"the timeout": {"hold", "ContainerCreating", applier.Timeout(time.Hour), jujuerrors.Timeout},
		"Steady":      {"v2", "must stay up", applier.WithWaitOption(resources.Steady(time.Hour)), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			succeeds(t)(start(t, s).apply(version("v1"), waits))
			call := func(by time.Duration) (applier.Result, error) { // Each is another process.
				return start(t, s.As(s.Access)).apply(version(c.tag), noBlock, waits, applier.Timeout(9*time.Hour), c.option, ahead(by))
			}
			harness.Eventually(t, "the cause shows", func() error {
				if _, err := call(0); !errors.Is(err, applier.ErrInProgress) || !strings.Contains(err.Error(), c.awaited) {
					return fmt.Errorf("got %w", err)
				}
				return nil
			})
			if _, err := call(50 * time.Minute); !errors.Is(err, applier.ErrInProgress) {
				t.Fatalf("before its time: %v", err)
			}
			if _, err := untilOver(t, func() (applier.Result, error) { return call(70 * time.Minute) }); !errors.Is(err, c.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnOpenRunThatNobodyDrivesLocksNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	p, atNoWait := start(t, s), applier.LeaseTimeout(0)
	for range 12 { // more than a set keeps journals for
		_, err := p.apply(Join(version("hold"), ConfigMap("attempt", "n: '"+fmt.Sprint(len(s.Via.Requests()))+"'")), noBlock, waits)
		if !errors.Is(err, applier.ErrInProgress) {
			t.Fatal(err)
		}
	}
	Same(t, "journals", len(s.List("secrets")), 7)
	succeeds(t)(p.apply(version("v2"), atNoWait))
	isClosed(t, s)
	_, _ = p.apply(version("hold"), noBlock, waits)
	succeeds(t)(p.delete(atNoWait))
	Same(t, "bookkeeping", bookkeeping(s), nil)
}

func TestAReplacementAndATeardownLastForSeveralCalls(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := start(t, s)
	s.Apply(Join(ConfigMap("replaced", ""), ConfigMap("left", "")), app)
	for _, name := range []string{"replaced", "left"} {
		s.Edit("configmap/"+name, "{metadata: {finalizers: [example.test/hold]}}")
	}
	call := func() (applier.Result, error) {
		queue := applier.New(p.options(nil)...)
		queue.Delete(s.Read(ConfigMap("replaced", ""))...)
		queue.Apply(s.Read(ConfigMap("replaced", ""))...)
		return queue.Run(t.Context(), s.Davit, noBlock, waits)
	}
	for _, name := range []string{"replaced", "left"} {
		for range 2 {
			_, err := call()
			Mentions(t, err, "in progress", "/"+name, "example.test/hold")
		}
		s.Edit("configmap/"+name, "{metadata: {finalizers: null}}")
	}
	succeeds(t)(call())
	Same(t, "deletes", len(s.Via.Requests().Where(writeOf("delete", "configmaps"))), 2)
	s.Present("configmap/replaced")
}

func TestASavedPlanHoldsForEachCall(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := start(t, s)
	s.Apply(version("v1"), app)
	release := Join(version("v2"), annotated(expiring(job("migrate", "v2")), "step: '-1'", "update: once"),
		hook(job("notify", "v2"), "pre-upgrade,post-upgrade", "before-hook-creation,hook-succeeded"), annotated(job("check", "v2"), "update: always"))
	plan := succeeds(t)(p.apply(release, hooks, applier.DryRun(true))).Plan
	succeeds(t)(p.reconcile(t, release, hooks, applier.Expect(plan)))
	isAt(t, s, "v2")
}

func TestSuspendOnCancelDowngradesNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	succeeds(t)(start(t, s).apply(version("v1"), waits))
	behave(s, "web:v2", nodes.Hold)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := process{s, ctx}.apply(version("v2"), waits, applier.SuspendOnCancel(true), applier.OnProgress(func(item applier.Item) {
		if item.Report.Status == status.Waiting {
			cancel()
		}
	}))
	if isPartial(t, err, "suspended"); !errors.Is(err, context.Canceled) || !errors.Is(err, applier.ErrInProgress) {
		t.Errorf("got %v", err)
	}
	isAt(t, s, "v2")
	behave(s, "web:v2", nodes.Healthy)
	succeeds(t)(start(t, s).resume(applier.LeaseTimeout(0)))
	isClosed(t, s)
}
