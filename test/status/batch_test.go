package status_test

import (
	"errors"
	"testing"
	"time"

	"github.com/juju/clock/testclock"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
)

// runBatch applies r and waits, on a clock that runs many times faster than the wall's.
func (p place) runBatch(r resources.Resource, opts ...applier.Option) error {
	clock := testclock.NewClock(time.Now())
	batch := applier.New(applier.Wait(true), applier.Timeout(24*time.Hour), applier.WithClock(clock))
	batch.Apply(r)
	done := make(chan error, 1)
	go func() {
		_, err := batch.Run(p.t.Context(), p.Client, opts...)
		done <- err
	}()
	harness.Eventually(p.t, "the batch ends", func() error {
		if clock.Advance(5 * time.Second); len(done) == 0 {
			return errors.New("it goes on")
		}
		return nil
	})
	return <-done
}

func (p place) wantImage(image string) {
	p.t.Helper()
	live := resources.NewDaemonSet("app", p.Namespace, nil)
	p.must(live.Get(p.t.Context(), p.Client))
	if got := live.Spec.Template.Spec.Containers[0].Image; got != image {
		p.t.Fatalf("the image is %s, want %s", got, image)
	}
}

func TestAFailedWaitUndoesItsBatchUnlessRollbackIsOff(t *testing.T) {
	t.Parallel()
	for want, noRollback := range map[string]applier.NoRollback{"app:v1": false, "app:missing": true} {
		t.Run(want, func(t *testing.T) {
			p := newPlace(t)
			p.install(p.daemonSet("app", "app:v1"))
			err := p.runBatch(p.daemonSet("app", "app:missing"), noRollback)
			if !errors.Is(err, resources.ErrStuck) || !hasAll(err.Error(), []string{"app:missing"}) {
				t.Fatalf("got %v", err)
			}
			p.wantImage(want)
		})
	}
}

func TestOutdatedPodsUnderOnDeleteUndoNothing(t *testing.T) {
	p := newPlace(t)
	ds := p.daemonSet("app", "app:v1")
	ds.Spec.UpdateStrategy.Type = "OnDelete"
	p.install(ds)
	ds.Spec.Template.Spec.Containers[0].Image = "app:v2"
	p.must(p.runBatch(ds))
	p.wantImage("app:v2")
}
