package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

const leader = "role=leader"

// database is a world with the StatefulSet db.
type database struct {
	*world
	// edits hold for every release.
	edits []setEdit
	// calls has the calls of the hooks, such as "before db-2 v1", with the image of the pod that each was given.
	calls []string
	// on runs within the call that its key names, the first time.
	on map[string]func() error
}

type setEdit func(*appsv1.StatefulSet)

// newDatabase returns a world whose StatefulSet has three units that are ready at db:v1.
func newDatabase(t *testing.T, edits ...setEdit) *database {
	db := &database{world: newWorld(t, 1), edits: edits, on: map[string]func() error{}}
	db.id = resources.ID{Kind: "StatefulSet", Namespace: db.Namespace, Name: "db"}
	_, _, err := rollout.Apply(t.Context(), db.Client, db.release("v1"), promptly()...)
	db.must(err)
	return db
}

func promptly(opts ...rollout.Option) []rollout.Option {
	return append([]rollout.Option{rollout.Timeout(harness.Timeout), rollout.Steady(0)}, opts...)
}

func replicas(n int32) setEdit { return func(set *appsv1.StatefulSet) { set.Spec.Replicas = &n } }

func partition(n int32) setEdit {
	return func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &n}
	}
}

func (db *database) release(tag string, edits ...setEdit) *resources.Object[*appsv1.StatefulSet] {
	labels := map[string]string{"app": "db"}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: db.Namespace},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(3)), ServiceName: "db", Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				NodeSelector: map[string]string{poolLabel: db.Namespace},
				Containers:   []corev1.Container{{Name: "db", Image: "db:" + tag}},
			}},
		},
	}
	for _, edit := range slices.Concat(db.edits, edits) {
		edit(set)
	}
	return resources.New(set)
}

func (db *database) start(release resources.Resource, opts ...rollout.Option) (rollout.Canary, error) {
	return rollout.StartCanary(db.t.Context(), db.Client, []resources.Resource{release}, append(promptly(rollout.Soak(0)), opts...)...)
}

// hooks returns options whose hooks note their calls, with some more.
func (db *database) hooks(more ...rollout.Option) []rollout.Option {
	hook := func(when string) func(context.Context, rollout.Unit) error {
		return func(_ context.Context, unit rollout.Unit) error {
			call := fmt.Sprint(when, " ", unit.Name, " ", tagOf(unit.Pod.Object))
			db.calls = append(db.calls, call)
			act := db.on[call]
			if delete(db.on, call); act == nil {
				return nil
			}
			return act()
		}
	}
	return append(promptly(rollout.BeforeUnit(hook("before")), rollout.AfterUnit(hook("after"))), more...)
}

// called checks the calls since it was last asked.
func (db *database) called(want ...string) {
	db.t.Helper()
	same(db.t, "the calls of the hooks", db.calls, want)
	db.calls = nil
}

// turns returns the calls that take some units from one image to another.
func turns(from, to string, units ...string) []string {
	var calls []string
	for _, unit := range units {
		calls = append(calls, "before "+unit+" "+from, "after "+unit+" "+to)
	}
	return calls
}

func tagOf(pod *corev1.Pod) string { return strings.TrimPrefix(pod.Spec.Containers[0].Image, "db:") }

// units lists the pods without the code under test.
func (db *database) units() []corev1.Pod {
	db.t.Helper()
	list, err := db.Client.CoreV1().Pods(db.Namespace).List(db.t.Context(), metav1.ListOptions{})
	db.must(err)
	return list.Items
}

// runs checks, without waiting, the image of each unit from the lowest ordinal up.
func (db *database) runs(want string) {
	db.t.Helper()
	var tags []string
	for _, pod := range db.units() {
		tags = append(tags, tagOf(&pod))
	}
	same(db.t, "the images", strings.Join(tags, " "), want)
}

func (db *database) set() *appsv1.StatefulSet {
	db.t.Helper()
	set, err := db.Client.AppsV1().StatefulSets(db.Namespace).Get(db.t.Context(), "db", metav1.GetOptions{})
	db.must(err)
	return set
}

// settled checks that every unit is ready and no trace of a canary is left.
func (db *database) settled(want string, strategy appsv1.StatefulSetUpdateStrategy) {
	db.t.Helper()
	db.runs(want)
	for _, pod := range db.units() {
		if s := pod.Status.ContainerStatuses; len(s) == 0 || !s[0].Ready || pod.DeletionTimestamp != nil {
			db.t.Errorf("%s is not ready: %+v", pod.Name, s)
		}
	}
	set := db.set()
	same(db.t, "the state", set.Annotations[stateKey], "")
	same(db.t, "the strategy", set.Spec.UpdateStrategy, strategy)
}

// elect moves the leader's label to a unit.
func (db *database) elect(unit string) {
	db.t.Helper()
	for _, pod := range db.units() {
		role := "follower"
		if pod.Name == unit {
			role = "leader"
		}
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"role":%q}}}`, role)
		_, err := db.Client.CoreV1().Pods(db.Namespace).Patch(db.t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		db.must(err)
	}
}

// evict deletes a unit's pod, and waits for the next one to be as wanted.
func (db *database) evict(ordinal int, ok func(*rollout.Pod) bool) {
	db.t.Helper()
	old := db.units()[ordinal]
	db.must(db.Client.CoreV1().Pods(db.Namespace).Delete(db.t.Context(), old.Name, metav1.DeleteOptions{}))
	db.until("the next pod of "+old.Name, func(s *rollout.Snapshot) bool {
		pod := s.Units[ordinal].Pod
		return pod != nil && pod.Object.UID != old.UID && ok(pod)
	})
}

func deletedThrough(via *harness.Proxy) []string {
	var pods []string
	for _, r := range via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "delete" }) {
		pods = append(pods, r.Name)
	}
	return pods
}
