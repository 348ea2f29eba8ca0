package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func deployment(key, value string) tree.Object {
	return tree.With(tree.Object{"apiVersion": "apps/v1", "kind": "Deployment"}, value, "metadata", "annotations", policy.Prefix+key)
}

func TestGoodValues(t *testing.T) {
	for annotation, want := range map[string]policy.Policy{
		"step= -1": {Step: -1, HasStep: true}, "step=0": {HasStep: true}, "wait=false": {NoWait: true}, "wait=true": {},
		"shared=true": {Shared: true}, "update=recreate-orphan": {Update: policy.RecreateOrphan}, "keep=true": {Keep: true}, "keep=True": {Keep: true}, "keep=false": {}, "shared=false": {EndsSharing: true},
		"ready=create": {},
		"after=Job/migrate, Secret/other-ns/db,\n": {After: []policy.Reference{{Kind: "Job", Name: "migrate"}, {Kind: "Secret", Namespace: "other-ns", Name: "db"}}},
	} {
		key, value, _ := strings.Cut(annotation, "=")
		if got, warnings, err := policy.Of(deployment(key, value)); err != nil || warnings != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v, %v, %v", annotation, got, warnings, err)
		}
	}
}

func TestBadValuesNameTheAnnotationAndTheCause(t *testing.T) {
	for annotation, want := range map[string]string{
		"step=first": "not an integer", "step=1.5": "not an integer", "step=99999999999": "not an integer", "wait=no": "not true or false", "shared=": "not true or false",
		"update=sometimes": "is not never", "update=": "empty", "update=once": "only a Job or a Pod",
		"after=migrate": "KIND/NAME", "after=Job/a/b/c": "KIND/NAME", "after=Job/..": "KIND/NAME", "after=Job/a Job/b": "KIND/NAME", "after=": "no object",
		"ignore=": "no field", "ignore=spec..replicas": "not a path", "ignore=spec.template.spec.containers[name=a": "not a path", "ignore={.spec}": "not a path",
		"ignore=spec.replica": "field replica", "ignore=metadata.name": "identity", "ignore=metadata": "identity",
		"ignore=spec.template.spec.containers.image": "brackets", "ignore=spec.template.spec.containers[name=a].name": "key", "ignore=spec.template.spec.containers[0]": "index",
	} {
		key, value, _ := strings.Cut(annotation, "=")
		if _, _, err := policy.Of(deployment(key, value)); err == nil || !strings.Contains(err.Error(), policy.Prefix+key) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", annotation, err)
		}
	}
	if _, warnings, err := policy.Of(deployment("steps", "1")); err != nil || !strings.Contains(fmt.Sprint(warnings), "/steps") {
		t.Errorf("an unknown key: %v, %v", warnings, err)
	}
}

func TestIgnoredFields(t *testing.T) {
	const intent = "{spec: {size: 1, map: {a.b: mine}, list: [{name: a, x: 1, z: 1}, {name: new, x: 1}]}}"
	const live = "{spec: {size: 5, list: [{name: theirs}, {name: a, x: 5, z: 5}]}}"
	for paths, want := range map[string]string{
		"spec.size, spec.map[a.b]":                   "{spec: {size: 5, map: {}, list: [{name: a, x: 1, z: 1}, {name: new, x: 1}]}}",
		`.spec.map.a\.b`:                             "{spec: {size: 1, map: {}, list: [{name: a, x: 1, z: 1}, {name: new, x: 1}]}}",
		"spec.list[*].x, spec.map":                   "{spec: {size: 1, list: [{name: a, x: 5, z: 1}, {name: new, x: 1}]}}",
		"spec.list[name=a].z, spec['map']":           "{spec: {size: 1, list: [{name: a, x: 1, z: 5}, {name: new, x: 1}]}}",
		"spec.list[name=a], spec.map, spec.absent.x": "{spec: {size: 1, list: [{name: new, x: 1}, {name: a, x: 5, z: 5}]}}",
	} {
		ignored, err := policy.ParsePaths(paths, meta.ID{Group: "a.test", Kind: "Gadget"})
		if err != nil {
			t.Fatal(err)
		}
		p, declared := policy.Policy{Ignore: ignored}, treetest.Parse(t, intent)
		rest := p.WithoutIgnored(declared)
		if diff := cmp.Diff(treetest.Parse(t, want), p.KeepIgnored(rest, treetest.Parse(t, live), declared)); diff != "" {
			t.Errorf("%s, in an update:\n%s", paths, diff)
		}
		if diff := cmp.Diff(treetest.Parse(t, intent), p.KeepIgnored(rest, nil, declared)); diff != "" || tree.Equal(rest, declared) {
			t.Errorf("%s, in a create:\n%s", paths, diff)
		}
	}
}
