package resources_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

func TestEditTriesAMockAgainUntilItsTriesRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tries = 41
		mock, began := mocks.NewMockResource(gomock.NewController(t)), time.Now()
		clock := resources.WithClock(testclock.NewDilatedWallClock(time.Millisecond))
		mock.EXPECT().Get(gomock.Any(), nil, resources.Namespace("ns"), clock).Times(tries)
		mock.EXPECT().Apply(gomock.Any(), nil, resources.FailOnConflict, resources.Namespace("ns"), clock, resources.FieldManager("hook")).
			Return(resources.Change{}, &resources.ConflictError{}).Times(tries)

		_, err := resources.Edit(t.Context(), nil, mock, func() error { return nil }, resources.Namespace("ns"), clock, resources.FieldManager("hook"))
		if took := time.Since(began); !errors.Is(err, resources.ErrConflict) || took == 0 || took > time.Second {
			t.Errorf("got %v after %s", err, took)
		}
	})
}

func TestEditDoesNotRepeatAWriteThatMayHaveLanded(t *testing.T) {
	mock := mocks.NewMockResource(gomock.NewController(t))
	inDoubt := resources.Change{Action: resources.Configured, Undo: func(context.Context, kubernetes.Interface) error { return nil }}
	mock.EXPECT().Get(gomock.Any(), nil)
	mock.EXPECT().Apply(gomock.Any(), nil, resources.FailOnConflict).Return(inDoubt, resources.ErrConflict)

	change, err := resources.Edit(t.Context(), nil, mock, func() error { return nil })
	if !errors.Is(err, resources.ErrConflict) || !strings.Contains(err.Error(), "may have been written") || change.Undo == nil {
		t.Errorf("got %+v and %v", change, err)
	}
}

// forgetful is a wrapper that drops the options of Apply.
type forgetful struct{ resources.Resource }

func (f forgetful) Apply(ctx context.Context, client kubernetes.Interface, _ ...resources.ApplyOption) (resources.Change, error) {
	return f.Resource.Apply(ctx, client)
}

func TestEditSeesAConflictThroughAWrapperThatDropsItsOptions(t *testing.T) {
	client, ds := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec())
	mustApply(t, ds, client, resources.Created)
	calls := 0
	change, err := resources.Edit(t.Context(), client, forgetful{ds}, func() error {
		if calls++; calls == 1 {
			labelByHand(t, client, "trusted")
		}
		delete(ds.Labels, "trusted")
		return nil
	})
	if err != nil || calls != 2 || change.Action != resources.Configured || ds.Labels["trusted"] != "" {
		t.Errorf("got %q and %v after %d calls, with the labels %v", change.Action, err, calls, ds.Labels)
	}
}

func TestAnEditThatFailsWritesNothing(t *testing.T) {
	client, ds := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec())
	mustApply(t, ds, client, resources.Created)
	label := func() error { ds.Labels["new"] = "x"; return nil }
	for words, c := range map[string]struct {
		r      resources.Resource
		edit   func() error
		option resources.ApplyOption
		want   error
	}{
		"resource to edit is nil":       {nil, label, nil, jujuerrors.NotValid},
		"ns/agent: the function":        {ds, nil, nil, jujuerrors.NotValid},
		"ns/agent: the option Live":     {ds, label, resources.Live{}, jujuerrors.NotValid},
		"ns/agent: the conflict policy": {ds, label, resources.ForceConflicts, jujuerrors.NotValid},
		"has changed its name":          {ds, func() error { ds.Namespace = ""; return nil }, nil, jujuerrors.NotValid},
		"DaemonSet ns/absent":           {resources.NewDaemonSet("absent", "ns", nil), label, nil, jujuerrors.NotFound},
		"conflict":                      {ds, func() error { ds.Labels["new"] = "x"; return resources.ErrConflict }, nil, resources.ErrConflict},
	} {
		ds.Namespace = "ns"
		client.ClearActions()
		if _, err := resources.Edit(t.Context(), client, c.r, c.edit, c.option); !errors.Is(err, c.want) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
		if sent := client.Actions(); len(sent) > 1 {
			t.Errorf("%s: sent %v", words, sent)
		}
	}
}
