package main

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
)

// The places of three kinds in a generated batch.
const daemonSet, configMap, service = 0, 1, 3

// fakeCluster stands in for the API server.
type fakeCluster struct{ objects batch.Batch }

func (f *fakeCluster) list(_ context.Context, collection string) (items []unstructured.Unstructured, _ error) {
	for _, object := range f.objects {
		if batch.Collection(object) == collection {
			items = append(items, *object.DeepCopy())
		}
	}
	return items, nil
}

// afterFirstTool returns five revised objects, and a checker that has seen a first tool create them.
func afterFirstTool(t *testing.T) (*checker, *fakeCluster, []batch.Batch) {
	t.Helper()
	revisions, err := generated(5)(t.Context())
	must(t, err)
	cluster := &fakeCluster{}
	c, err := newChecker(t.Context(), cluster.list, revisions[0])
	must(t, err)
	cluster.objects = each(revisions[0], (*unstructured.Unstructured).DeepCopy)
	must(t, c.check(t.Context(), "first", create, revisions[0]))
	return c, cluster, revisions
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckOfASecondTool(t *testing.T) {
	set := func(index int, value string, field ...string) func(batch.Batch) batch.Batch {
		return func(b batch.Batch) batch.Batch {
			must(t, unstructured.SetNestedField(b[index].Object, value, field...))
			return b
		}
	}
	addTwin := func(b batch.Batch) batch.Batch {
		twin := b[configMap].DeepCopy()
		twin.SetName("twin")
		return append(b, twin)
	}
	for name, c := range map[string]struct {
		edit func(batch.Batch) batch.Batch
		want string
	}{
		"bookkeeping":          {set(configMap, "x", "metadata", "annotations", "meta.helm.sh/release-name"), ""},
		"an allocated address": {set(service, "127.96.0.9", "spec", "clusterIP"), ""},
		"a headless service":   {set(service, "None", "spec", "clusterIP"), "differs"},
		"a wrong value":        {set(configMap, "test", "data", "mode"), ".data.mode is not as declared"},
		"an extra field":       {set(configMap, "x", "data", "more"), "differs (-first +second)"},
		"an extra annotation":  {set(daemonSet, "x", "metadata", "annotations", "note"), "differs"},
		"a missing object":     {func(b batch.Batch) batch.Batch { return b[1:] }, "daemonsets/app-0000 is missing"},
		"an extra object":      {addTwin, "twin was not declared"},
	} {
		checker, cluster, revisions := afterFirstTool(t)
		cluster.objects = c.edit(cluster.objects)
		err := checker.check(t.Context(), "second", create, revisions[0])
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestCheckFailsALoneToolThatSkipsAnObject(t *testing.T) {
	for skip := range templates {
		checker, cluster, revisions := afterFirstTool(t)
		changed := revisions[changeAll.revision]
		cluster.objects = append(batch.Batch{}, changed...)
		cluster.objects[skip] = revisions[0][skip]
		if err := checker.check(t.Context(), "first", changeAll, changed); err == nil {
			t.Errorf("a stale %s passed", changed[skip].GetKind())
		}
	}
}

func TestCheckFailsADeleteThatLeavesObjects(t *testing.T) {
	checker, _, _ := afterFirstTool(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := checker.awaitEmpty(ctx); err == nil || !strings.Contains(err.Error(), "5 objects are left") {
		t.Errorf("got %v", err)
	}
}

func TestRevisionsChangeATenthAndThenAll(t *testing.T) {
	revisions, err := generated(100)(t.Context())
	must(t, err)
	for s, want := range map[step]int{changeFew: 10, changeAll: 100} {
		changed := 0
		for i, object := range revisions[s.revision] {
			if !reflect.DeepEqual(object, revisions[s.revision-1][i]) {
				changed++
			}
		}
		if changed != want {
			t.Errorf("%s changes %d objects, want %d", s, changed, want)
		}
	}
}
