package example_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/story"
)

// TestWhatAnEmbedderMayShare holds docs/embedding.md to its word. It proves most under -race.
func TestWhatAnEmbedderMayShare(t *testing.T) {
	t.Parallel()
	const workers = 6
	s := story.New(t)
	opts := []applier.Option{applier.Namespace(s.Namespace), applier.Label{Key: "team", Value: "logs"}}
	shared, original := applier.New(opts...), s.Read(story.ConfigMap("cloned", "a: one"))[0]
	var group sync.WaitGroup
	for i := range workers {
		own, clone := s.Read(story.ConfigMap(fmt.Sprint("queued-", i), "a: one")), original.Clone()
		group.Go(func() {
			shared.Apply(own...)
			if _, err := shared.Run(t.Context(), s.Davit, opts...); err != nil {
				t.Error(err)
			}
		})
		group.Go(func() {
			if _, err := clone.Apply(t.Context(), s.Davit, resources.Namespace(s.Namespace)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	s.Expect("configmap/cloned", "{.data.a}", "one")
	for i := range workers {
		s.Expect(fmt.Sprint("configmap/queued-", i), "{.metadata.labels.team}", "logs")
	}
}
