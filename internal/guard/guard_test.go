package guard_test

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube/kubetest"
	"github.com/davit-k8s/davit/internal/tree"
)

// object returns an object whose UID is its name.
func object(apiVersion, kind, namespace, name string, owners ...tree.Object) tree.Object {
	metadata := tree.Object{"name": name, "namespace": namespace, "uid": name}
	for _, owner := range owners {
		metadata["ownerReferences"] = []any{tree.Object{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": tree.Name(owner), "uid": tree.UID(owner)}}
	}
	return tree.Object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}
}

// cluster serves gets and lists of some objects, and refuses the lists of some resources.
type cluster struct {
	objects   []tree.Object
	forbidden string
	lists     int
	warnings  []string
}

func (c *cluster) guard(t *testing.T) guard.Guard {
	api := kubetest.Server(func(r *http.Request, _ tree.Object) (tree.Object, error) {
		last := path.Base(r.URL.Path)
		if last == c.forbidden {
			return nil, kubetest.Refusal(403, "forbidden")
		}
		var items []any
		for _, obj := range c.objects {
			if tree.Name(obj) == last {
				return obj, nil
			} else if strings.ToLower(tree.String(obj, "kind"))+"s" == last {
				items = append(items, obj)
			}
		}
		c.lists++
		return tree.Object{"kind": "List", "items": items}, nil
	}).API(t)
	return guard.Guard{API: api, Owners: &guard.Owners{}, Warn: func(warning string) { c.warnings = append(c.warnings, warning) }}
}

var (
	settings = object("v1", "ConfigMap", "ns", "settings")
	role     = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "role")
	database = tree.With(object("apps/v1", "StatefulSet", "ns", "db", settings), tree.Object{
		"persistentVolumeClaimRetentionPolicy": tree.Object{"whenDeleted": "Delete"}, "volumeClaimTemplates": []any{tree.Object{}},
	}, "spec")
)

func claim(owners ...tree.Object) tree.Object {
	return object("v1", "PersistentVolumeClaim", "ns", "data", owners...)
}

func bound(obj tree.Object) tree.Object { return tree.With(obj, "Bound", "status", "phase") }

func TestWhatADeleteWouldDestroy(t *testing.T) {
	pod := object("v1", "Pod", "ns", "pod", settings)
	volume := object("v1", "PersistentVolume", "", "disk", role)
	unserved := tree.With(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "gadgets.a.test"),
		[]any{tree.Object{"type": "Established", "status": "True"}}, "status", "conditions")
	for name, c := range map[string]struct {
		doomed            tree.Object
		cluster           cluster
		holds, takesAlong string
		warns             bool
	}{
		"nothing":                  {doomed: settings, cluster: cluster{objects: []tree.Object{bound(claim())}}},
		"a claim that is unbound":  {doomed: claim(), holds: "the data of its volume"},
		"a claim that is bound":    {doomed: bound(claim()), holds: "the data of its volume", takesAlong: "the data of its volume"},
		"an owner's unbound claim": {doomed: settings, cluster: cluster{objects: []tree.Object{claim(settings)}}, holds: "ns/data"},
		"a claim two owners down":  {doomed: settings, cluster: cluster{objects: []tree.Object{database, bound(claim(database))}}, holds: "ns/data", takesAlong: "ns/data"},
		"not a pod's scratch":      {doomed: settings, cluster: cluster{objects: []tree.Object{pod, bound(claim(pod))}}},
		"an owner's volume":        {doomed: role, cluster: cluster{objects: []tree.Object{bound(volume)}}, holds: "PersistentVolume disk", takesAlong: "PersistentVolume disk"},
		"an owner's free volume":   {doomed: role, cluster: cluster{objects: []tree.Object{volume}}, holds: "PersistentVolume disk"},
		"volumes that are hidden":  {doomed: role, cluster: cluster{forbidden: "persistentvolumes"}, warns: true},
		"claims that are hidden":   {doomed: database, cluster: cluster{forbidden: "persistentvolumeclaims"}, holds: "cannot be listed", takesAlong: "cannot be listed"},
		"a CRD with no version":    {doomed: unserved, holds: "every object", takesAlong: "serves no version"},
	} {
		t.Run(name, func(t *testing.T) {
			g := c.cluster.guard(t)
			holds, err := g.HoldsData(t.Context(), c.doomed)
			if err != nil || !strings.Contains(holds, c.holds) || (holds == "") != (c.holds == "") {
				t.Errorf("it holds %q, %v", holds, err)
			}
			g.IsTeardown = true
			lost, err := g.HoldsData(t.Context(), c.doomed)
			if err != nil || !strings.Contains(lost, c.takesAlong) || (lost == "") != (c.takesAlong == "") {
				t.Errorf("it takes along %q, %v", lost, err)
			}
			if (len(c.cluster.warnings) > 0) != c.warns {
				t.Errorf("warnings: %q", c.cluster.warnings)
			}
		})
	}
}

func TestANamespacesClaimsAreListedOnce(t *testing.T) {
	var c cluster
	g := c.guard(t)
	for range 3 {
		if _, err := g.HoldsData(t.Context(), settings); err != nil || c.lists != 1 {
			t.Fatalf("%d lists, %v", c.lists, err)
		}
	}
}
