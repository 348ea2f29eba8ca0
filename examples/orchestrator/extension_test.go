package main

// These tests put resources of an embedder's own into a batch, beside davit's.

import (
	"context"
	"errors"
	"slices"
	"testing"

	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

var errRefused = errors.New("refused")

func settings(level string) *resources.Object[*corev1.ConfigMap] {
	return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app}, Data: map[string]string{"LEVEL": level}})
}

func collector() *resources.DaemonSet {
	return resources.NewDaemonSet(app, "", &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: podLabels()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: podLabels()},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: app, Image: "collector:v1"}}},
		},
	}})
}

// refusing returns a custom resource, which a batch writes after the workloads, whose Apply fails.
func refusing(t *testing.T) resources.Resource {
	r := mocks.NewMockResourceWithID(gomock.NewController(t), resources.ID{Group: "alerts.example", Kind: "Rule", Name: app})
	r.EXPECT().Apply(anything, anything).Return(resources.Change{}, errRefused)
	return r
}

func runBatch(t *testing.T, client kubernetes.Interface, objects []resources.Resource, opts ...applier.Option) ([]resources.Action, error) {
	queue := applier.New(opts...)
	queue.Apply(objects...)
	result, err := queue.Run(t.Context(), client)
	var actions []resources.Action
	for _, item := range result.Items {
		actions = append(actions, item.Action)
	}
	return actions, err
}

func expectActions(t *testing.T, got []resources.Action, want ...resources.Action) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("the actions are %v, want %v", got, want)
	}
}

func expectNoDaemonSet(t *testing.T, client kubernetes.Interface) {
	t.Helper()
	if err := resources.NewDaemonSet(app, "", nil).Get(t.Context(), client); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("reading the DaemonSet gives %v, want NotFound", err)
	}
}

func TestAFailedBatchUndoesMocksAndRealResourcesAlike(t *testing.T) {
	client := fake.NewClientset()
	_, err := settings("info").Apply(t.Context(), client)
	must(t, err)
	undos := 0
	mock := mocks.NewMockResourceWithID(gomock.NewController(t), secretID)
	mock.EXPECT().Apply(anything, client).Return(resources.Change{
		Action: resources.Created,
		Undo:   func(context.Context, kubernetes.Interface) error { undos++; return nil },
	}, nil)

	actions, err := runBatch(t, client, []resources.Resource{mock, settings("debug"), collector(), refusing(t)})
	if !errors.Is(err, errRefused) || errors.Is(err, applier.ErrPartial) {
		t.Errorf("got %v, want the refusal alone", err)
	}
	expectActions(t, actions, applier.Undone, applier.Undone, applier.Undone, applier.Failed)
	live := settings("")
	must(t, live.Get(t.Context(), client))
	if level := live.Value.Data["LEVEL"]; level != "info" || undos != 1 {
		t.Errorf("the level is %q and the mock was undone %d times, want info and once", level, undos)
	}
	expectNoDaemonSet(t, client)
}

func TestAWriteWithoutUndoLeavesTheBatchPartial(t *testing.T) {
	mock := mocks.NewMockResourceWithID(gomock.NewController(t), secretID)
	mock.EXPECT().Apply(anything, anything).Return(resources.Change{Action: resources.Created}, nil)
	actions, err := runBatch(t, fake.NewClientset(), []resources.Resource{mock, refusing(t)})
	if !errors.Is(err, applier.ErrPartial) {
		t.Errorf("got %v, want ErrPartial", err)
	}
	expectActions(t, actions, resources.Created, applier.Failed)
}

func TestAMockIsGivenTheOptionsOfTheBatch(t *testing.T) {
	mock := mocks.NewMockResourceWithID(gomock.NewController(t), secretID)
	mock.EXPECT().Apply(anything, anything, mocks.HasOptions(resources.FieldManager(manager))).Return(resources.Change{Action: resources.Unchanged}, nil)
	_, err := runBatch(t, fake.NewClientset(), []resources.Resource{mock}, applier.Namespace(namespace), applier.FieldManager(manager))
	must(t, err)
}

// critical is a DaemonSet that always declares a priority class.
type critical struct{ *resources.DaemonSet }

func (c critical) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	c.Spec.Template.Spec.PriorityClassName = "system-node-critical"
	return c.DaemonSet.Apply(ctx, client, opts...)
}

func criticalCollector() resources.Resource {
	return critical{collector()}
}

func TestAnOverriddenApplyIsHonoured(t *testing.T) {
	client := fake.NewClientset()
	for _, want := range []resources.Action{resources.Created, resources.Unchanged} {
		actions, err := runBatch(t, client, []resources.Resource{criticalCollector()}, applier.Set(app))
		must(t, err)
		expectActions(t, actions, want)
	}
	live := resources.NewDaemonSet(app, "", nil)
	must(t, live.Get(t.Context(), client))
	if class := live.Spec.Template.Spec.PriorityClassName; class != "system-node-critical" {
		t.Errorf("the priority class is %q, so the override was passed by", class)
	}
}

func TestAnOverriddenApplyIsUndone(t *testing.T) {
	client := fake.NewClientset()
	actions, err := runBatch(t, client, []resources.Resource{criticalCollector(), refusing(t)})
	if !errors.Is(err, errRefused) {
		t.Errorf("got %v, want the refusal", err)
	}
	expectActions(t, actions, applier.Undone, applier.Failed)
	expectNoDaemonSet(t, client)
}

func TestADryRunSkipsAnOverriddenApply(t *testing.T) {
	client := fake.NewClientset()
	actions, err := runBatch(t, client, []resources.Resource{criticalCollector(), settings("info")}, applier.DryRun(true))
	must(t, err)
	expectActions(t, actions, applier.Skipped, resources.Created)
	expectNoDaemonSet(t, client)
}
