package tools_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func TestTakingAnAppliersFieldIsNamedOrRefused(t *testing.T) {
	w := newWorld(t)
	w.Apply(ConfigMap("web", "changed: a, dropped: a, own: a"))
	w.serverSideApply("configmap/web", ConfigMap("web", "changed: a, dropped: a"))
	next := ConfigMap("web", "changed: b, own: b")

	says(t, exits(t, w.davit(next, "apply", "--respect-owners"), 1), "conflict", Other, "data.changed")
	_, err := w.Try(next, applier.RespectOwners(true))
	conflict, ok := errors.AsType[*resources.ConflictError](err)
	if !ok || !errors.Is(err, resources.ErrConflict) {
		t.Fatalf("got %v", err)
	}
	Same(t, "the conflict", [][]string{conflict.Fields, conflict.Managers}, [][]string{{"data.changed"}, {Other}})
	w.Expect("configmap/web", "{.data}", `{"changed":"a","dropped":"a","own":"a"}`)

	says(t, exits(t, w.davit(next, "diff"), 1), "warning", Other, "data.changed, data.dropped")
	r := w.davit(next, "apply").MustSucceed(t)
	says(t, r, "warning", Other, "data.changed, data.dropped", "--respect-owners")
	omits(t, r, "data.own")
}

func TestForceWinsOverARespectedOwnerAndStillDropsNothing(t *testing.T) {
	w := newWorld(t)
	w.Apply(ConfigMap("web", "changed: a, dropped: a"))
	w.serverSideApply("configmap/web", ConfigMap("web", "changed: a, dropped: a"))
	w.Apply(ConfigMap("web", "changed: b"), applier.RespectOwners(true), applier.Conflicts(resources.ForceConflicts))
	w.Expect("configmap/web", "{.data}", `{"changed":"b","dropped":"a"}`)
}

// The server decides what is one value, and fills in defaults, so neither may fool the check.
func TestOnlyARealConflictIsRefused(t *testing.T) {
	w := newWorld(t)
	const volume = ", volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"
	deployment := func(container, selector string) string {
		return Workload("Deployment", "web", "", Container(container)+volume+", nodeSelector: {"+selector+"}")
	}
	w.serverSideApply("deployment/web", deployment("resources: {}", "a: b"))
	w.Apply(deployment("resources: {limits: {cpu: 1}}", "a: b"), applier.RespectOwners(true))
	_, err := w.Try(deployment("resources: {limits: {cpu: 1}}", "a: b, c: d"), applier.RespectOwners(true))
	Mentions(t, err, "conflict", "nodeSelector")
}

// declaration maps the names of a few fields to values. The same names go in each of the places that a shape has.
type declaration map[string]string

// shape is a kind of object with several places for fields, which the server merges in different ways.
type shape struct {
	resource schema.GroupVersionResource
	setup    string
	places   []string
	render   func(in func(place, format string) string) string
	path     func(place, name string) string
}

func shapes() map[string]shape {
	const pair, entry = "%s: %s", "{name: %s, value: %s}"
	const keyedList = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, required: [name], " +
		"properties: {name: {type: string}, value: {type: string}, weight: {type: integer, default: 1}}}}"
	return map[string]shape{
		"Deployment": {
			resource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"},
			places:   []string{"label", "env", "sidecar"},
			render: func(in func(place, format string) string) string {
				containers := "containers: [{name: app, image: app, env: [" + in("env", entry) + "]}, " + in("sidecar", "{name: %s, image: %s}") + "]"
				return WithMetadata(Workload("Deployment", "web", "replicas: 0", containers), "labels: {"+in("label", pair)+"}")
			},
			path: func(place, name string) string {
				return fmt.Sprintf(map[string]string{
					"label": "{.metadata.labels.%s}", "env": `{..env[?(@.name=="%s")].value}`, "sidecar": `{..containers[?(@.name=="%s")].image}`,
				}[place], name)
			},
		},
		"custom resource": {
			resource: schema.GroupVersionResource{Group: "$NS.test", Version: "v1", Resource: "gadgets"},
			setup:    CRD("{type: object, properties: {size: {type: string}, map: {type: object, additionalProperties: {type: string}}, list: " + keyedList + "}}"),
			places:   []string{"map", "list"},
			render: func(in func(place, format string) string) string {
				// The server refuses an apply that leaves spec empty, so one field is always there.
				spec := "size: one, map: {" + in("map", pair) + "}, list: [" + in("list", entry) + "]"
				return Gadget("web", strings.NewReplacer("map: {}, ", "", "list: []", "").Replace(spec))
			},
			path: func(place, name string) string {
				return fmt.Sprintf(map[string]string{"map": "{.spec.map.%s}", "list": `{.spec.list[?(@.name=="%s")].value}`}[place], name)
			},
		},
	}
}

func (s shape) manifest(d declaration) string {
	return s.render(func(place, format string) string {
		var fields []string
		for _, key := range slices.Sorted(maps.Keys(d)) {
			if name, ok := strings.CutPrefix(key, place+"/"); ok {
				fields = append(fields, fmt.Sprintf(format, name, d[key]))
			}
		}
		return strings.Join(fields, ", ")
	})
}

func (s shape) keys() (keys []string) {
	for _, place := range s.places {
		keys = append(keys, place+"/a", place+"/b")
	}
	return keys
}

// The model is server-side apply's own: a write is a conflict just when the other side declares another
// value, and the object holds just what at least one side declares.
func TestDavitAndAServerSideApplierTakeTurns(t *testing.T) {
	t.Parallel()
	for name, s := range shapes() {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) { takeTurns(newWorld(t), s, seed) })
		}
	}
}

func takeTurns(w world, s shape, seed uint64) {
	if s.setup != "" {
		w.Apply(s.setup)
	}
	s.resource.Group = w.Expand(s.resource.Group)
	writers := [2]func(manifest string) error{
		func(manifest string) error {
			_, err := w.Try(manifest, applier.RespectOwners(true))
			if err == nil {
				w.Quietly(func() { _, err = w.Try(manifest, applier.RespectOwners(true)) })
			}
			return err
		},
		func(manifest string) error {
			body, err := yaml.YAMLToJSON([]byte(w.Expand(manifest)))
			Must(w.t, err)
			_, err = w.Dynamic.Resource(s.resource).Namespace(w.Namespace).Patch(w.t.Context(), "web", types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: Other})
			return err
		},
	}
	random, declared := rand.New(rand.NewPCG(seed, 1)), [2]declaration{{}, {}}
	var refused, shared int
	for turn := range 40 {
		me := (turn + int(seed)) % 2
		next, theirs := edited(random, declared[me], s.keys()), declared[1-me]
		conflicts := slices.ContainsFunc(s.keys(), func(key string) bool { return next[key] != "" && theirs[key] != "" && next[key] != theirs[key] })
		err := writers[me](s.manifest(next))
		if conflicts != apierrors.IsConflict(err) || !conflicts && err != nil {
			w.t.Fatalf("turn %d, writer %d: declared %v beside %v, and got %v", turn, me, next, theirs, err)
		}
		if conflicts {
			refused++
		} else {
			declared[me] = next
		}
		live := w.Get(s.resource.Resource + "." + s.resource.Group + "/web")
		for _, key := range s.keys() {
			place, name, _ := strings.Cut(key, "/")
			if got, want := w.FieldOf(live, s.path(place, name)), max(declared[0][key], declared[1][key]); got != want {
				w.t.Fatalf("turn %d, writer %d: %s is %q, want %q; declared %v\n%s", turn, me, key, got, want, declared, asJSON(live))
			}
			if declared[0][key] != "" && declared[1][key] != "" {
				shared++
			}
		}
	}
	if refused == 0 || shared == 0 {
		w.t.Errorf("the seed gave %d conflicts and %d shared fields", refused, shared)
	}
}

// edited sets or drops two fields. Most values are the same, so that both sides often declare one field.
func edited(random *rand.Rand, d declaration, keys []string) declaration {
	d = maps.Clone(d)
	for range 2 {
		key, value := keys[random.IntN(len(keys))], []string{"", "", "one", "one", "one", "two"}[random.IntN(6)]
		if d[key] = value; value == "" {
			delete(d, key)
		}
	}
	return d
}

func asJSON(obj *unstructured.Unstructured) string {
	data, _ := json.Marshal(obj)
	return string(data)
}
