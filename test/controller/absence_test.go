package controller_test

import (
	"errors"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAStaleCacheSkipsNoDeleteAndNoGuard(t *testing.T) {
	t.Parallel()
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	for name, opts := range map[string][]applier.Option{"a batch": nil, "a set": {applier.Set("shop")}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCached(t, resources.MaxSilence(time.Hour))
			reconcile := func() (applier.Result, error) {
				queue := applier.New(opts...)
				applier.Sync(queue, s.Read(claim), s.Read(ConfigMap("a", "")))
				queue.Delete(s.Read(ConfigMap("unwanted", ""))...)
				return s.Run(queue)
			}
			_, err := reconcile()
			Must(t, err)
			s.watches.hold()
			atRest := s.requestsOf(func() { _, err = reconcile() })
			Must(t, err)
			Same(t, "the requests at rest, one for each delete", len(atRest), 2)

			s.Create(ConfigMap("unwanted", ""))
			_, err = reconcile()
			Must(t, err)
			s.Absent("configmap/unwanted")

			s.Create(claim)
			if _, err := reconcile(); !errors.Is(err, resources.ErrHoldsData) {
				t.Errorf("got %v, want the guard's refusal", err)
			}
		})
	}
}

func TestAStaleCacheDoesNotKeepAnEmptyRunFromPruning(t *testing.T) {
	t.Parallel()
	s, set := newCached(t, resources.MaxSilence(time.Hour)), applier.Set("shop")
	empty := applier.New(set, applier.AllowEmpty(true))
	_, err := s.Run(empty)
	Must(t, err)
	s.watches.hold()
	s.As(s.Access).Apply(ConfigMap("a", ""), set)

	_, err = s.Run(empty)
	Must(t, err)
	s.Absent("configmap/a")
}
