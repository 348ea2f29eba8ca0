package main

import (
	"errors"
	"log/slog"
	"testing"

	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

const namespace = "logs"

var (
	accountID   = resources.ID{Kind: "ServiceAccount", Name: app}
	settingsID  = resources.ID{Kind: "ConfigMap", Name: app}
	secretID    = resources.ID{Kind: "Secret", Name: app}
	serviceID   = resources.ID{Kind: "Service", Name: app}
	daemonSetID = resources.ID{Group: "apps", Kind: "DaemonSet", Name: app}

	anything = gomock.Any()
)

func onFake() *orchestrator {
	return newOrchestrator(fake.NewClientset(), namespace, slog.New(slog.DiscardHandler))
}

// withMockApplier returns an orchestrator whose hooks queue on a mock.
func withMockApplier(t *testing.T) (*orchestrator, *mocks.MockApplier) {
	o, queue := onFake(), mocks.NewMockApplier(gomock.NewController(t))
	o.newApplier = func(...applier.Option) applier.Applier { return queue }
	return o, queue
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInstallQueuesWhatIsConfigured(t *testing.T) {
	for name, c := range map[string]struct {
		config config
		want   []resources.ID
	}{
		"the least":    {config{}, []resources.ID{daemonSetID, accountID, settingsID}},
		"with a token": {config{Token: "t"}, []resources.ID{daemonSetID, accountID, settingsID, secretID}},
		"with metrics": {config{MetricsPort: 9100}, []resources.ID{daemonSetID, accountID, settingsID, serviceID}},
	} {
		t.Run(name, func(t *testing.T) {
			o, queue := withMockApplier(t)
			gomock.InOrder(
				queue.EXPECT().Apply(mocks.HasIDs(c.want...)),
				queue.EXPECT().Run(anything, o.client, mocks.HasOptions[applier.Option](applier.Set(app), applier.Namespace(namespace))),
			)
			must(t, o.dispatch(t.Context(), "install", &c.config))
		})
	}
}

func TestConfigChangedKeepsTheRunningImage(t *testing.T) {
	o, queue := withMockApplier(t)
	_, err := config{Image: "collector:v1"}.daemonSet().Apply(t.Context(), o.client, resources.Namespace(namespace))
	must(t, err)

	var image string
	queue.EXPECT().Apply(anything).Do(func(objects ...resources.Resource) {
		for _, object := range objects {
			if ds, ok := object.(*resources.DaemonSet); ok {
				image = ds.Spec.Template.Spec.Containers[0].Image
			}
		}
	})
	queue.EXPECT().Run(anything, anything, mocks.HasOptions(applier.Wait(true)))
	must(t, o.dispatch(t.Context(), "config-changed", &config{Image: "collector:v2"}))
	if image != "collector:v1" {
		t.Errorf("the image is %q, want the running one", image)
	}
}

func TestConfigChangedQueuesNothingBeforeInstall(t *testing.T) {
	o, _ := withMockApplier(t)
	if err := o.dispatch(t.Context(), "config-changed", &config{}); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestUpgradeWaitsAndPassesOnAFailure(t *testing.T) {
	o, queue := withMockApplier(t)
	queue.EXPECT().Apply(anything)
	queue.EXPECT().Run(anything, anything, mocks.HasOptions(applier.Wait(true))).Return(applier.Result{}, resources.ErrStuck)
	if err := o.dispatch(t.Context(), "upgrade", &config{Image: "collector:v2"}); !errors.Is(err, resources.ErrStuck) {
		t.Errorf("got %v, want ErrStuck", err)
	}
}

func TestRemoveDeletesTheSet(t *testing.T) {
	o, queue := withMockApplier(t)
	queue.EXPECT().Apply(mocks.HasIDs())
	queue.EXPECT().Run(anything, anything, mocks.HasOptions[applier.Option](applier.Set(app), applier.DeleteSet(true)))
	must(t, o.dispatch(t.Context(), "remove", nil))
}

func TestABadCallQueuesNothing(t *testing.T) {
	o, _ := withMockApplier(t)
	for _, hook := range []string{"start", "upgrade"} {
		if err := o.dispatch(t.Context(), hook, nil); err == nil {
			t.Errorf("%s without a configuration succeeded", hook)
		}
	}
}

func TestPodsRestartOnlyForWhatTheyRead(t *testing.T) {
	stamp := func(c config) string { return c.daemonSet().Spec.Template.Annotations[digestAnnotation] }
	settings := map[string]string{"LEVEL": "info", "FORMAT": "json"}
	before := stamp(config{Settings: settings, Token: "one"})
	for name, c := range map[string]struct {
		after    config
		restarts bool
	}{
		"a setting":        {config{Settings: map[string]string{"LEVEL": "debug", "FORMAT": "json"}, Token: "one"}, true},
		"the token":        {config{Settings: settings, Token: "two"}, true},
		"the metrics port": {config{Settings: settings, Token: "one", MetricsPort: 9100}, false},
	} {
		if restarts := stamp(c.after) != before; restarts != c.restarts {
			t.Errorf("a change of %s restarts the pods: %t, want %t", name, restarts, c.restarts)
		}
	}
}
