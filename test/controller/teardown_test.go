package controller_test

import (
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAStaleCacheHidesNothingFromARunThatOnlyDeletes(t *testing.T) {
	t.Parallel()
	s := newCached(t, resources.MaxSilence(time.Hour))
	other := s.As(s.Access)
	tearDown := func() {
		_, err := s.Run(applier.New(), applier.Set("shop"), applier.DeleteSet(true))
		Must(t, err)
		queue := applier.New()
		queue.Delete(s.Read(ConfigMap("lone", ""))...)
		_, err = s.Run(queue)
		Must(t, err)
	}
	s.run(ConfigMap("unrelated", ""))
	tearDown()
	s.watches.hold()
	other.Apply(ConfigMap("member", ""), applier.Set("shop"))
	other.Apply(ConfigMap("lone", ""))

	tearDown()

	s.Absent("configmap/member", "configmap/davit-set-shop", "configmap/lone")
}

func TestAStaleCacheOpensNoStep(t *testing.T) {
	t.Parallel()
	s := newCached(t, resources.MaxSilence(time.Hour))
	documents := Join(WithMetadata(ConfigMap("first", ""), "annotations: {davit-k8s.github.io/step: '-1', davit-k8s.github.io/ready: 'jsonpath={.data.ready}=yes'}"), ConfigMap("second", ""))
	s.Create(ConfigMap("first", "ready: 'yes'"))
	s.run(documents)
	s.run(documents)
	s.watches.hold()
	s.Edit("configmap/first", "{data: {ready: 'no'}}")

	_, err := s.Try(documents, applier.Timeout(time.Second))

	Mentions(t, err, "timed out", "/first")
}
