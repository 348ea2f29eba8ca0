package charms_test

import (
	"errors"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAnOldFailureDoesNotUndoARun(t *testing.T) {
	t.Parallel()
	const shop = applier.Set("shop")
	broken := Workload("Deployment", "broken", "", "volumes: [{name: v, configMap: {name: files}}], containers: [{name: app, image: '127.0.0.1:1/app:crash'}]")
	release := func(files, other string) string {
		return Join(broken, ConfigMap("files", files), ConfigMap("other", other))
	}
	for name, blocks := range map[string]bool{"in one call": true, "in several": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			run := func(documents string) (err error) {
				harness.Eventually(t, "the run ends", func() error {
					_, err = s.Try(documents, shop, applier.Wait(true), applier.NoBlock(!blocks), applier.WithWaitOption(resources.Grace{}))
					if errors.Is(err, applier.ErrInProgress) {
						return err
					}
					return nil
				})
				return err
			}
			s.Apply(Join(release("k: a", "k: a"), ConfigMap("pruned", "")), shop, applier.History(5))
			_, err := resources.WaitActive(t.Context(), s.Davit, s.Read(broken), resources.Namespace(s.Namespace), resources.Grace{})
			Same(t, "it fails before the run", errors.Is(err, resources.ErrStuck), true)

			err = run(release("k: a", "k: b"))
			Same(t, "the kinds of the error", []bool{errors.Is(err, resources.ErrStuck), errors.Is(err, applier.ErrPartial)}, []bool{true, true})
			Mentions(t, err, "/broken", "failing before the run")
			s.Expect("configmap/other", "{.data.k}", "b")
			s.Absent("configmap/pruned")
			revisions, err := applier.Revisions(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
			Must(t, err)
			Same(t, "the revision is current, and failing", []bool{revisions[1].Current, revisions[1].WasFailing}, []bool{true, true})
			open, err := applier.FindOpenRun(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
			Must(t, err)
			Same(t, "the open run", open, nil)

			err = run(release("k: b", "k: c"))
			Same(t, "a run that changes its files is undone", errors.Is(err, resources.ErrStuck) && !errors.Is(err, applier.ErrPartial), true)
			s.Expect("configmap/other", "{.data.k}", "b")
		})
	}
}
