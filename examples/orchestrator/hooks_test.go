package main

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

const namespace = "default"

var (
	settingsID    = resources.ID{Kind: "ConfigMap", Name: app}
	secretID      = resources.ID{Kind: "Secret", Name: app}
	serviceID     = resources.ID{Kind: "Service", Name: app}
	statefulSetID = resources.ID{Group: "apps", Kind: "StatefulSet", Name: app}

	anything = gomock.Any()
)

func onFake() *orchestrator {
	return newOrchestrator(davittest.NewFake(), namespace, slog.New(slog.DiscardHandler))
}

// withMockApplier returns an orchestrator whose application counts as installed, whose hooks queue on a mock, and whose canary ends so.
func withMockApplier(t *testing.T, canaryErr error) (*orchestrator, *mocks.MockApplier) {
	o, queue := withMembers(), mocks.NewMockApplier(gomock.NewController(t))
	o.newApplier = func(...applier.Option) applier.Applier { return queue }
	o.startCanary = func(context.Context, kubernetes.Interface, []resources.Resource, ...rollout.Option) (rollout.Canary, error) {
		return rollout.Canary{}, canaryErr
	}
	return o, queue
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAHookQueuesOnlyItsOwnPart(t *testing.T) {
	for hook, part := range map[string]resources.ID{"config-changed": settingsID, "rotate-password": secretID, "upgrade": statefulSetID} {
		t.Run(hook, func(t *testing.T) {
			o, queue := withMockApplier(t, nil)
			gomock.InOrder(
				queue.EXPECT().Apply(mocks.HasIDs(part)),
				queue.EXPECT().Run(anything, o.client, mocks.HasOptions[applier.Option](applier.Set(app), applier.NoPrune(true), applier.Wait(true))),
			)
			must(t, o.dispatch(t.Context(), hook, &config{Image: "db:v1"}))
		})
	}
}

func TestConfigChangedFailsBeforeInstall(t *testing.T) {
	if err := onFake().dispatch(t.Context(), "config-changed", &config{}); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestAnUpgradeThatFailsAddsNoRelease(t *testing.T) {
	o, _ := withMockApplier(t, rollout.ErrNotContained)
	if err := o.dispatch(t.Context(), "upgrade", &config{Image: "db:v2"}); !errors.Is(err, rollout.ErrNotContained) {
		t.Errorf("got %v, want the canary's error", err)
	}
}

func TestRemoveDeletesTheSet(t *testing.T) {
	o, queue := withMockApplier(t, nil)
	queue.EXPECT().Apply(mocks.HasIDs())
	queue.EXPECT().Run(anything, anything, mocks.HasOptions[applier.Option](applier.Set(app), applier.DeleteSet(true)))
	must(t, o.dispatch(t.Context(), "remove", nil))
}

func TestABadCallQueuesNothing(t *testing.T) {
	o, _ := withMockApplier(t, nil)
	for hook, c := range map[string]*config{"start": nil, "upgrade": nil, "scale": {}} {
		if err := o.dispatch(t.Context(), hook, c); err == nil {
			t.Errorf("%s has succeeded", hook)
		}
	}
}
