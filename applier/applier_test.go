package applier_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// diary records what a batch asks of resources that are not davit's own.
type diary struct {
	mu    sync.Mutex
	calls []string
}

func (d *diary) note(call string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
}

type stranger struct {
	resources.Resource // any other call panics
	id                 resources.ID
	diary              *diary
	fail               func() error
}

func (d *diary) resource(kind string) *stranger {
	name, group, _ := strings.Cut(kind, ".")
	return &stranger{id: resources.ID{Group: group, Kind: name, Name: "a"}, diary: d, fail: func() error { return nil }}
}

func (s *stranger) ID() resources.ID { return s.id }

func (s *stranger) write(verb string, action resources.Action) (resources.Change, error) {
	s.diary.note(verb + " " + s.id.Kind)
	if err := s.fail(); err != nil {
		return resources.Change{}, err
	}
	return resources.Change{Action: action, Undo: func(ctx context.Context, _ kubernetes.Interface) error {
		if _, bounded := ctx.Deadline(); !bounded {
			return errors.New("the undo has no deadline")
		}
		s.diary.note("undo " + s.id.Kind)
		return ctx.Err()
	}}, nil
}

func (s *stranger) Apply(context.Context, kubernetes.Interface, ...resources.ApplyOption) (resources.Change, error) {
	return s.write("apply", resources.Created)
}

func (s *stranger) Delete(context.Context, kubernetes.Interface, ...resources.DeleteOption) (resources.Change, error) {
	return s.write("delete", resources.Deleted)
}

func (d *diary) expect(t *testing.T, calls string) {
	t.Helper()
	if diff := cmp.Diff(strings.Split(calls, ", "), d.calls); diff != "" {
		t.Error(diff)
	}
	d.calls = nil
}

func TestStages(t *testing.T) {
	var d diary
	batch := applier.New()
	batch.Delete(d.resource("Secret"), d.resource("PersistentVolumeClaim"), d.resource("Job.batch"), d.resource("Widget.a.test"))
	batch.Apply(d.resource("APIService.apiregistration.k8s.io"), d.resource("Gadget.a.test"), d.resource("DaemonSet.apps"),
		d.resource("RoleBinding.rbac.authorization.k8s.io"), d.resource("ConfigMap"), d.resource("ResourceQuota"), d.resource("Namespace"))
	if _, err := batch.Run(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	d.expect(t, "apply Namespace, apply ResourceQuota, apply ConfigMap, apply RoleBinding, apply DaemonSet, apply Gadget, apply APIService, "+
		"delete Widget, delete Job, delete Secret, delete PersistentVolumeClaim")

	if _, err := batch.Run(t.Context(), nil, applier.InOrder(true)); err != nil {
		t.Fatal(err)
	}
	d.expect(t, "delete Secret, delete PersistentVolumeClaim, delete Job, delete Widget, "+
		"apply APIService, apply Gadget, apply DaemonSet, apply RoleBinding, apply ConfigMap, apply ResourceQuota, apply Namespace")
}

func TestAFailureOrACancellationUndoesNewestFirst(t *testing.T) {
	refusal := errors.New("refused")
	for _, want := range []error{refusal, context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var d diary
		failing := d.resource("DaemonSet.apps")
		failing.fail = func() error {
			if !errors.Is(want, refusal) {
				cancel()
			}
			return want
		}
		batch := applier.New(applier.Concurrency(1))
		batch.Apply(d.resource("Namespace"), d.resource("Secret"), d.resource("ConfigMap"), failing, d.resource("Gadget.a.test"))
		result, err := batch.Run(ctx, nil)
		if !errors.Is(err, want) || errors.Is(err, applier.ErrPartial) || result.Changed() {
			t.Errorf("got %v", err)
		}
		d.expect(t, "apply Namespace, apply Secret, apply ConfigMap, apply DaemonSet, undo ConfigMap, undo Secret, undo Namespace")
		if got := actions(result); got != "undone undone undone failed skipped" {
			t.Errorf("got %s", got)
		}
	}
}

func actions(result applier.Result) string {
	var words []string
	for _, item := range result.Items {
		words = append(words, string(item.Action))
	}
	return strings.Join(words, " ")
}

func clusterRole(namespace string) resources.Resource {
	return resources.New(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "r", Namespace: namespace}})
}

func TestTheCheckListsEveryProblemAndWritesNothing(t *testing.T) {
	inDefault := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "twice", Namespace: "default"}, Data: map[string]string{"a": "b"}})
	client, batch := fake.NewClientset(), applier.New()
	batch.Apply(configMap("fine"), configMap("twice"), inDefault, clusterRole("one"))
	batch.Delete(clusterRole("two"), resources.New(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}))
	result, err := batch.Run(t.Context(), client)
	want := `ConfigMap default/twice: is declared twice, differently
ClusterRole r: is applied and then deleted in one batch
Namespace default: cannot be deleted, since the batch applies ConfigMap default/fine`
	if fmt.Sprint(err) != want || !errors.Is(err, jujuerrors.NotValid) || actions(result) != "skipped skipped failed skipped failed failed" {
		t.Errorf("got %s and:\n%v", actions(result), err)
	}

	batch = applier.New(applier.Conflicts("ours"), applier.Label{Key: "a b"}, applier.Concurrency(-1))
	batch.Apply(configMap("fine"), nil, (*resources.DaemonSet)(nil), configMap(""))
	if _, err := batch.Run(t.Context(), client); strings.Count(fmt.Sprint(err), "\n") != 5 {
		t.Errorf("want six problems:\n%v", err)
	}
	for _, action := range client.Actions() {
		if action.GetVerb() != "get" && action.GetVerb() != "list" {
			t.Errorf("sent %v", action)
		}
	}
}

func TestSyncComparesObjectsOnceTheirNamespaceIsKnown(t *testing.T) {
	current := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "same", Namespace: "shop"}})
	batch := applier.New(applier.Namespace("shop"))
	applier.Sync(batch, []resources.Resource{current}, []resources.Resource{configMap("same")})
	if result, err := batch.Run(t.Context(), fake.NewClientset()); err != nil || actions(result) != "created" {
		t.Errorf("got %s, %v", actions(result), err)
	}
}

// wrapper overrides Apply and forgets to pass the options on.
type wrapper struct {
	*resources.DaemonSet
	calls int
}

func (w *wrapper) Apply(ctx context.Context, client kubernetes.Interface, _ ...resources.ApplyOption) (resources.Change, error) {
	w.calls++
	return w.DaemonSet.Apply(ctx, client)
}

type optedIn struct{ *wrapper }

func (optedIn) CanDryRun(resources.Resource) bool { return true }

func TestADryRunCallsOnlyWhatOptedIn(t *testing.T) {
	var d diary
	silent, willing := &wrapper{DaemonSet: resources.NewDaemonSet("a", "ns", nil)}, &wrapper{DaemonSet: resources.NewDaemonSet("b", "ns", nil)}
	client, batch := fake.NewClientset(), applier.New()
	batch.Apply(silent, optedIn{willing}, d.resource("Secret"))
	result, err := batch.Run(t.Context(), client, applier.DryRun(true))
	if err != nil || actions(result) != "skipped created skipped" || silent.calls != 0 || willing.calls != 1 || d.calls != nil {
		t.Errorf("got %s, %v; calls %d, %d, %v", actions(result), err, silent.calls, willing.calls, d.calls)
	}
	if result, err = batch.Run(t.Context(), client); err != nil || actions(result) != "created created created" || silent.calls != 1 {
		t.Errorf("after the dry run: %s, %v", actions(result), err)
	}
}

func TestAnApplierIsSafeForConcurrentUse(t *testing.T) {
	calls := 0 // unguarded, since Progress calls never overlap
	client, batch := fake.NewClientset(), applier.New(applier.OnProgress(func(applier.Item) { calls++ }))
	var users sync.WaitGroup
	for i := range 8 {
		users.Go(func() {
			batch.Apply(configMap(fmt.Sprint("c", i)))
			if _, err := batch.Run(t.Context(), client); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
	if result, err := batch.Run(t.Context(), client); err != nil || len(result.Items) != 8 || result.Changed() || calls < 16 {
		t.Errorf("got %s, %v after %d calls", actions(result), err, calls)
	}
}

func TestMembersAreSafeToApply(t *testing.T) {
	client, batch := fake.NewClientset(), applier.New(applier.Set("shop"), nil)
	batch.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Data: map[string]string{"a": "b"}}))
	if _, err := batch.Run(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	members, err := applier.Members(t.Context(), client, "shop")
	if err != nil {
		t.Fatal(err)
	}
	var d diary
	batch = applier.New(applier.Set("shop"))
	batch.Apply(append(members, d.resource("Secret"))...)
	result, err := batch.Run(t.Context(), client)
	if err != nil || actions(result) != "unchanged created" || !strings.Contains(fmt.Sprint(result.Items[1].Change.Warnings), "never prune") {
		t.Errorf("got %+v, %v", result, err)
	}
}
