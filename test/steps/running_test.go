package steps_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

// timeoutClock hands over what is to happen in more than an hour, so that a test can make that happen now.
type timeoutClock struct {
	clock.Clock
	expire chan func()
}

func (c timeoutClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	if d > time.Hour && len(c.expire) == 0 {
		c.expire <- f
	}
	return c.Clock.AfterFunc(d, f)
}

func TestAnUndoLastsUntilTheJobsPodsHaveStopped(t *testing.T) {
	t.Parallel()
	endless := job("migrate", "endless", "")
	for name, c := range map[string]struct {
		document string
		want     error
	}{
		"a Job of a run that is cancelled":                   {endless, context.Canceled},
		"a hook that times out, and that its policy deletes": {hook(endless, "pre-install", "", "hook-failed"), jujuerrors.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			timeouts := timeoutClock{clock.WallClock, make(chan func(), 1)}
			queue, ended := applier.New(app, applier.Namespace(s.Namespace), applier.Wait(true), applier.HelmHooks(true), applier.WithClock(timeouts), applier.Timeout(2*time.Hour)), make(chan error)
			queue.Apply(s.Read(c.document, ConfigMap("settings", ""))...)
			go func() {
				_, err := queue.Run(ctx, s.Davit)
				ended <- err
			}()
			s.Await("job/migrate", "{.status.ready}", "1")
			pod := "pod/" + s.List("pods")[0].GetName()
			s.Edit(pod, "{metadata: {finalizers: [davit.test/still-working]}}")

			if errors.Is(c.want, context.Canceled) {
				cancel()
			} else {
				(<-timeouts.expire)()
			}
			s.Await(pod, "{.metadata.deletionGracePeriodSeconds}", "0")
			s.Expect("job/migrate", "{.metadata.finalizers}", `["foregroundDeletion"]`)
			s.Patch(pod, types.MergePatchType, "{metadata: {finalizers: null}}")

			if err := <-ended; !errors.Is(err, c.want) || errors.Is(err, applier.ErrPartial) {
				t.Errorf("got %v", err)
			}
			s.Absent("job/migrate", pod)
		})
	}
}

func TestAfterMayNameAHookThatIsDeletedOnSuccess(t *testing.T) {
	t.Parallel()
	s := New(t)
	opts := []applier.Option{app, applier.HelmHooks(true), applier.History(3), applier.Timeout(30 * time.Second), atOnce}
	release := func(version string) string {
		return Join(annotated(ConfigMap("settings", "v: "+version), "after: Job/migrate"), hook(job("migrate", "v1", ""), "pre-install", "", "hook-succeeded"))
	}
	s.Apply(release("v1"), opts...)
	Same(t, "writes", landed(s.Via.Requests()), []string{"create jobs/migrate", "delete jobs/migrate", "create configmaps/settings"})
	s.Apply(release("v2"), opts...)

	_, err := applier.Rollback(t.Context(), s.Davit, "app", 0, applier.Namespace(s.Namespace), applier.Timeout(30*time.Second))
	Must(t, err)
	s.Expect("configmap/settings", "{.data.v}", "v1")
}
