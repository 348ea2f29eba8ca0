package releases_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// The applications bring webhooks and API services, so they share a control plane of their own, and take turns on it.
// It has no controllers, so that an object is the same whenever it is read.
func TestRealApplicationsRollBackToAFreshInstall(t *testing.T) {
	t.Parallel()
	apps, err := os.ReadDir(harness.Apps(t))
	Must(t, err)
	if i := slices.IndexFunc(apps, func(a os.DirEntry) bool { return a.Name() == "kube-prometheus" }); i >= 0 {
		apps[i], apps[len(apps)-1] = apps[len(apps)-1], apps[i] // its large CRDs slow the server for whatever comes after
	}
	options := harness.Options{}
	options.Plane.NoControllers = true
	cluster := harness.Private(t, options).Cluster
	for _, application := range apps {
		t.Run(application.Name(), func(t *testing.T) {
			s := In(t, cluster.Env(t))
			apply := func(version string) applier.Result {
				declared, err := manifest.ReadPaths([]string{harness.Apps(t, application.Name(), version)})
				Must(t, err)
				queue := applier.New(app, history, applier.Recreate(true), applier.AllowDataLoss(true))
				queue.Apply(declared...)
				result, err := s.Run(queue)
				Must(t, err)
				return result
			}
			fresh := map[resources.ID]map[string]any{}
			for _, item := range apply("old").Items {
				fresh[item.ID] = Comparable(s.Get(nameOf(item.ID)))
			}
			upgraded := apply("new")

			s.Via.Reset()
			_, err := tryRollback(t, s, 0, applier.Recreate(true))
			if errors.Is(err, resources.ErrHoldsData) {
				t.Log("refused beforehand:", err)
				Same(t, "writes", s.Via.Requests().Where(IsRealWrite).String(), "")
				_, err = tryRollback(t, s, 0, applier.Recreate(true), applier.AllowDataLoss(true))
			}
			Must(t, err)
			for id, want := range fresh {
				Same(t, id.String(), Comparable(s.Get(nameOf(id))), want)
			}
			for _, item := range upgraded.Items {
				if obj := s.Get(nameOf(item.ID)); fresh[item.ID] == nil && obj != nil && obj.GetDeletionTimestamp() == nil {
					t.Errorf("%s is not pruned", item.ID)
				}
			}
			s.Quietly(func() { apply("old") })
		})
	}
}

func nameOf(id resources.ID) string {
	resource := strings.TrimSuffix(strings.ToLower(id.Kind)+"."+id.Group, ".")
	return resource + "/" + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}
