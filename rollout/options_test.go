package rollout_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/juju/clock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// spy notes the options of its last Apply.
type spy[T resources.APIObject] struct {
	*resources.Object[T]
	got *resources.ApplyOptions
}

func spyOn[T resources.APIObject](obj T) spy[T] {
	return spy[T]{resources.New(obj), &resources.ApplyOptions{}}
}

func (s spy[T]) Clone() resources.Resource {
	return spy[T]{s.Object.Clone().(*resources.Object[T]), s.got}
}
func (spy[T]) CanDryRun(resources.Resource) bool { return true }

func (s spy[T]) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	*s.got = resources.ResolveApply(opts...)
	return s.Object.Apply(ctx, client, opts...)
}

// isPassedOn leaves out Live, which is for one object, so that a batch gives each its own.
func isPassedOn(field reflect.StructField) bool { return !field.Anonymous && field.Name != "Live" }

// A new field of ApplyOptions fails this test until it has a row, and arrives.
func TestEveryApplyOptionArrives(t *testing.T) {
	type ownClock struct{ clock.Clock }
	owner, label := resources.Owner{APIVersion: "v1", Kind: "Node", Name: "node-1", UID: "1"}, resources.Label{Key: "team", Value: "blue"}
	rows := []struct {
		direct  resources.ApplyOption
		inBatch applier.Option
	}{
		{resources.Namespace("system"), applier.Namespace("system")},
		{resources.WithClock(ownClock{clock.WallClock}), applier.WithClock(ownClock{clock.WallClock})},
		{resources.FieldManager("operator"), applier.FieldManager("operator")},
		{resources.FailOnConflict, applier.Conflicts(resources.FailOnConflict)},
		{resources.DryRun(true), applier.DryRun(true)},
		{resources.Recreate(true), applier.Recreate(true)},
		{resources.Foreground, applier.Propagation(resources.Foreground)},
		{resources.AllowDataLoss(true), applier.AllowDataLoss(true)},
		{label, applier.Label(label)},
		{owner, applier.Owner(owner)},
		{resources.TakeOver("kubectl"), applier.TakeOver("kubectl")},
		{resources.AdoptUnowned, applier.Adopt(resources.AdoptUnowned)},
		{resources.RespectOwners(true), applier.RespectOwners(true)},
	}
	var direct []resources.ApplyOption
	var inBatch []applier.Option
	inRollout := []rollout.Option{rollout.Namespace("system"), rollout.WithClock(ownClock{clock.WallClock}), rollout.FieldManager("operator")}
	for _, row := range rows {
		direct, inBatch, inRollout = append(direct, row.direct), append(inBatch, row.inBatch), append(inRollout, rollout.WithApplyOption(row.direct))
	}
	want := resources.ResolveApply(direct...)
	for _, field := range reflect.VisibleFields(reflect.TypeOf(want)) {
		if isPassedOn(field) && reflect.ValueOf(want).FieldByIndex(field.Index).IsZero() {
			t.Errorf("%s has no row", field.Name)
		}
	}
	check := func(way string, got *resources.ApplyOptions, err error) {
		if err != nil {
			t.Errorf("%s: %v", way, err)
		}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(want)) {
			wanted, arrived := reflect.ValueOf(want).FieldByIndex(field.Index), reflect.ValueOf(*got).FieldByIndex(field.Index)
			if isPassedOn(field) && !reflect.DeepEqual(wanted.Interface(), arrived.Interface()) {
				t.Errorf("%s: %s is %v, want %v", way, field.Name, arrived, wanted)
			}
		}
	}
	settings := func() spy[*corev1.ConfigMap] {
		return spyOn(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}})
	}

	queued, queue := settings(), applier.New(inBatch...)
	queue.Apply(queued)
	_, err := queue.Run(t.Context(), newFleet(2).client())
	check("a batch", queued.got, err)

	ds := spyOn(agent("agent:v3"))
	_, _, err = rollout.Apply(t.Context(), newFleet(2).client(), ds, inRollout...)
	check("a rollout", ds.got, err)

	ds, other := spyOn(agent("agent:v3")), settings()
	_, err = rollout.StartCanary(t.Context(), newFleet(2).client(), []resources.Resource{ds, other}, append(inRollout, rollout.ApplyOthers(true))...)
	check("a canary's other object", other.got, err)
	want.Recreate = false // That would replace every pod.
	check("a canary's DaemonSet", ds.got, nil)
}

func TestACanaryAdoptsNoOtherObjectAgainstItsOption(t *testing.T) {
	client := newFleet(2).client()
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: "system"}, Data: map[string]string{"a": "theirs"}}
	if err := client.Tracker().Add(theirs); err != nil {
		t.Fatal(err)
	}
	if _, err := resources.New(agent("agent:v2")).Apply(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	ours := resources.New(theirs)
	ours.Value.Data["a"] = "ours"
	_, err := rollout.StartCanary(t.Context(), client, []resources.Resource{resources.New(agent("agent:v3")), ours},
		rollout.ApplyOthers(true), rollout.WithApplyOption(resources.AdoptNever))
	live, _ := client.CoreV1().ConfigMaps("system").Get(t.Context(), "settings", metav1.GetOptions{})
	if conflict, ok := errors.AsType[*resources.ConflictError](err); !ok || conflict.ID.Name != "settings" || live.Data["a"] != "theirs" {
		t.Errorf("got %v, and the data is %v", err, live.Data)
	}
}
