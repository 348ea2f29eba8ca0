package applier_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

// setOfConfigMaps makes the set "shop" in a fake cluster, and returns the batch that declares it.
func setOfConfigMaps(t *testing.T, names ...string) (kubernetes.Interface, applier.Applier) {
	client, batch := davittest.NewFake(), applier.New(applier.Set("shop"))
	for _, name := range names {
		batch.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"k": "ours"}}))
	}
	if _, err := batch.Run(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	return client, batch
}

func TestDriftThatWaitsTogetherNeedsOneRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, batch := setOfConfigMaps(t, "a", "b", "c")
		configMaps := client.CoreV1().ConfigMaps("default")
		var got []string
		for event, err := range applier.Watch(t.Context(), client, "shop") {
			if err != nil {
				t.Fatal(err)
			}
			if got = append(got, fmt.Sprint(event.Type, " ", event.ID.Name, " ", event.NeedsRun)); event.NeedsRun {
				break
			}
			if event.Type != applier.MemberFound || event.ID.Name != "c" {
				continue
			}
			for _, name := range []string{"a", "b"} {
				if _, err := configMaps.Patch(t.Context(), name, types.MergePatchType, []byte(`{"data": {"k": "theirs"}}`), metav1.PatchOptions{FieldManager: "rival"}); err != nil {
					t.Fatal(err)
				}
			}
			if err := configMaps.Delete(t.Context(), "c", metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		if want := []string{"found a false", "found b false", "found c false", "changed a false", "changed b false", "missing c true"}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		result, err := batch.Run(t.Context(), client)
		if err != nil || slices.ContainsFunc(result.Items, func(item applier.Item) bool { return item.Action == resources.Unchanged }) {
			t.Errorf("the one run gave %+v and %v", result, err)
		}
	})
}

func TestACancelledWatchYieldsNoneOfTheEventsThatWait(t *testing.T) {
	client, _ := setOfConfigMaps(t, "a", "b", "c")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	events := 0
	for _, err := range applier.Watch(ctx, client, "shop") {
		if err != nil {
			t.Fatal(err)
		}
		events++
		cancel()
	}
	if events != 1 {
		t.Errorf("got %d events", events)
	}
}
