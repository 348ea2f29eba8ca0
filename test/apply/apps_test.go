package apply_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/story"
)

// Each application gets two control planes, so they take turns.
func TestRealApplicationsUpgradeToWhatKubectlInstalls(t *testing.T) {
	t.Parallel()
	apps, err := os.ReadDir(harness.Apps(t))
	story.Must(t, err)
	for _, app := range apps {
		t.Run(app.Name(), func(t *testing.T) {
			old, next := harness.Apps(t, app.Name(), "old"), harness.Apps(t, app.Name(), "new")
			s := story.In(t, harness.Private(t, harness.Options{}))
			applyTwice(t, s, old)
			upgraded := applyTwice(t, s, next, applier.Recreate(true))

			twin := story.In(t, harness.Private(t, harness.Options{}))
			// kubectl needs more than one run where a batch brings its own namespace or CRDs.
			harness.Eventually(t, "kubectl has installed the twin", func() error {
				if r := harness.Kubectl(t, twin.Plane.Kubeconfig(), "create", "-f", next); strings.Count(r.Stderr, "\n") != strings.Count(r.Stderr, "AlreadyExists")+strings.Count(r.Stderr, "Warning:") {
					return errors.New(r.Stderr)
				}
				return nil
			})
			for _, item := range upgraded.Items {
				object := nameOf(item.ID)
				story.Same(t, object, story.Comparable(s.Get(object)), story.Comparable(twin.Get(object)))
			}
		})
	}
}

func nameOf(id resources.ID) string {
	resource := strings.TrimSuffix(strings.ToLower(id.Kind)+"."+id.Group, ".")
	return resource + "/" + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

func applyTwice(t *testing.T, s *story.Story, path string, opts ...applier.Option) applier.Result {
	t.Helper()
	apply := func() applier.Result {
		declared, err := manifest.ReadPaths([]string{path})
		story.Must(t, err)
		queue := applier.New()
		queue.Apply(declared...)
		result, err := queue.Run(t.Context(), s.Davit, opts...)
		story.Must(t, err)
		return result
	}
	result := apply()
	for _, item := range result.Items {
		for _, warning := range item.Change.Warnings {
			t.Log(item.ID, warning)
		}
	}
	s.Quietly(func() { apply() })
	return result
}
