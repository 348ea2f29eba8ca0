package applier_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func settings(name string) resources.Resource {
	return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"}})
}

func TestSyncOnADecoratorLeavesOtherAppliersAlone(t *testing.T) {
	client, x := fake.NewClientset(), settings("x")
	if _, err := x.Clone().Apply(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	applier.Sync(&buffering{}, []resources.Resource{x}, nil)

	other := applier.New()
	other.Delete(x)
	other.Apply(x)
	result, err := other.Run(t.Context(), client)
	if err != nil || len(result.Items) != 2 || result.Items[0].Action != resources.Deleted || result.Items[1].Action != resources.Created {
		t.Errorf("got %+v and %v, want a delete and a create", result.Items, err)
	}
}

type (
	critical struct{ *resources.DaemonSet }
	// withSpare is for one resource, and has room for another.
	withSpare struct {
		resources.Resource
		spare    critical
		optional *critical
	}
	// unwrapsToUnset shows davit a value whose DaemonSet is nil.
	unwrapsToUnset struct{ withSpare }
)

func (u unwrapsToUnset) Unwrap() resources.Resource { return u.spare }

func TestAWrapperWithAnUnsetFieldIsDeleted(t *testing.T) {
	for name, r := range map[string]resources.Resource{
		"a field":        withSpare{Resource: settings("x"), optional: &critical{}},
		"through Unwrap": unwrapsToUnset{withSpare{Resource: settings("x")}},
	} {
		client, queue := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Namespace: "default"}}), applier.New()
		queue.Delete(r)
		if result, err := queue.Run(t.Context(), client); err != nil || result.Items[0].Action != resources.Deleted {
			t.Errorf("%s: got %+v and %v", name, result.Items, err)
		}
	}
}

// heldThenStalled ends one wait as a suspended Job does, just before a deadline, and never becomes active.
type heldThenStalled struct {
	*stranger
	heldFrom, heldUntil time.Time
}

func (h heldThenStalled) Clone() resources.Resource { return h }

func (h heldThenStalled) ComputeStatus(_ context.Context, _ kubernetes.Interface, now time.Time, _ ...resources.StatusOption) (status.Report, error) {
	if now.After(h.heldFrom) && now.Before(h.heldUntil) {
		return status.Report{Status: status.Waiting, Causes: []status.Cause{{Class: status.ClassHeld}}}, nil
	}
	return status.Report{Status: status.Waiting, Message: "it is starting"}, nil
}

func TestAStepWaitsNoLongerThanItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := &diary{}, time.Now()
		first := heldThenStalled{d.resource("First.a.test"), began.Add(50 * time.Second), began.Add(55 * time.Second)}
		queue := applier.New(applier.Timeout(time.Minute), applier.Policy{ID: first.ID(), Step: -1})
		queue.Apply(first, d.resource("Second.a.test"))
		_, err := queue.Run(t.Context(), nil)
		if waited := time.Since(began); !errors.Is(err, jujuerrors.Timeout) || waited != time.Minute {
			t.Errorf("got %v after %s on the test's clock", err, waited)
		}
	})
}

func TestAnOptionThatDoesNotApplyIsRefused(t *testing.T) {
	const app = applier.Set("app")
	client, label := fake.NewClientset(), applier.Label{Key: "team", Value: "blue"}
	for _, name := range []string{"one", "two"} {
		queue := applier.New(app, applier.History(3), label)
		queue.Apply(settings(name))
		if _, err := queue.Run(t.Context(), client); err != nil {
			t.Fatal(err)
		}
	}
	policy, owner := applier.Policy{ID: settings("two").ID(), Shared: true}, applier.Owner{APIVersion: "v1", Kind: "Service", Name: "a", UID: "a"}
	for name, c := range map[string]struct {
		call    func(applier.Option) (applier.Result, error)
		refuses []applier.Option
	}{
		"Rollback": {
			func(opt applier.Option) (applier.Result, error) {
				return applier.Rollback(t.Context(), client, "app", 0, opt)
			},
			[]applier.Option{policy, owner, applier.Label{Key: "team", Value: "red"}, applier.FieldManager("other"), applier.DeleteSet(true)},
		},
		"Disown": {
			func(opt applier.Option) (applier.Result, error) {
				return applier.Disown(t.Context(), client, "app", "", opt)
			},
			[]applier.Option{policy, owner, label, applier.TakeOver("helm"), applier.HelmHooks(true), applier.Wait(true), applier.History(2)},
		},
	} {
		for _, opt := range c.refuses {
			if result, err := c.call(opt); !errors.Is(err, jujuerrors.NotValid) || result.Changed() {
				t.Errorf("%s with %T: got %v", name, opt, err)
			}
		}
	}
	if result, err := applier.Rollback(t.Context(), client, "app", 0, label, applier.FieldManager("davit")); err != nil || !result.Changed() {
		t.Errorf("a rollback that repeats its revision's options: got %v", err)
	}
}
