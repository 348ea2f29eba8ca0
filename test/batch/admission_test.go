package batch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/juju/clock"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestARecreateWaitsForTheQuotaThatItsDeleteFrees(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(quota("secrets: '1'"), immutable(secret("only", "0"))))
	for i := 1; i <= 5; i++ {
		_, err := s.Try(immutable(secret("only", fmt.Sprint(i))), applier.Recreate(true))
		Must(t, err)
	}
	result, err := s.Try(Join(immutable(secret("only", "6")), refused), applier.Recreate(true))
	wasUndone(t, result, err)
	s.Expect("secret/only", "{.data.key}", "NQ==")

	t.Log("a refusal that no write of the run explains is not retried")
	s.Via.Reset()
	_, err = s.Try(secret("second", ""))
	Mentions(t, err, "exceeded quota")
	Same(t, "writes", len(s.Via.Writes()), 1)

	t.Log("a raised quota is waited for as well")
	s.Apply(Join(quota("secrets: '2'"), secret("second", "")))
}

// blockingWebhook refuses every write in the namespace, since nothing listens behind it.
const blockingWebhook = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{" +
	"name: gate.example.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail, clientConfig: {url: 'https://127.0.0.1:1/'}, " +
	inThisNamespace + ", rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['*'], scope: Namespaced}]}]}"

// skewedClock is the wall clock, which a test can set forward.
type skewedClock struct {
	clock.Clock
	mu   sync.Mutex
	skew time.Duration
}

func (c *skewedClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Clock.Now().Add(c.skew)
}

func (c *skewedClock) skip(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.skew += d
}

// failInTheWait runs a batch whose wait cannot end, and cancels it once admission refuses and the Lease is overdue.
func failInTheWait(t *testing.T, s *Story, documents string, opts ...applier.Option) (applier.Result, error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	clk := &skewedClock{Clock: clock.WallClock}
	var once sync.Once
	queue := applier.New(applier.Namespace(s.Namespace), applier.Wait(true), applier.WithClock(clk), applier.OnProgress(func(i applier.Item) {
		if i.Report.Status != "" {
			once.Do(func() {
				awaitRefusal(t, s)
				clk.skip(time.Minute)
				cancel()
			})
		}
	}))
	queue.Apply(s.Read(documents)...)
	return queue.Run(ctx, s.Davit, opts...)
}

func TestASetUndoesAWebhookThatBlocksItsOwnLease(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("settings", "a: old"), app)
	backend := strings.Replace(Workload("Deployment", "backend", "", ""), ":v1'", ":hold'", 1)
	result, err := failInTheWait(t, s, Join(ConfigMap("settings", "a: new"), backend, blockingWebhook), app)
	wasUndone(t, result, err)
	Same(t, "warnings", result.Warnings, nil)
	s.Absent("validatingwebhookconfiguration/$NS", "deployment/backend", "lease/davit-set-app")
	s.Expect("configmap/settings", "{.data.a}", "old")
}

func TestARunThatCannotTakeTheLeaseNamesTheWebhook(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(blockingWebhook)
	defer s.Remove("validatingwebhookconfiguration/$NS")
	awaitRefusal(t, s)
	for _, timeout := range []time.Duration{time.Second, time.Hour} { // the one ends before the retries do, and the other after
		_, err := s.Try(ConfigMap("c", ""), app, quick(), applier.Timeout(timeout))
		Mentions(t, err, "Lease", "gate.example.test")
	}
}

func TestUndoOutlastsThePolicyThatItHasDeleted(t *testing.T) {
	t.Parallel()
	s := New(t)
	needsPolicies(t, s)
	s.Apply(Join(ConfigMap("settings", "a: old"), Workload("Deployment", "web", "", "")), app)
	bad := strings.Replace(Workload("Deployment", "web", "", ""), ":v1'", ":hold'", 1)
	// The policy also refuses the set's parent and Lease.
	release := Join(WithMetadata(ConfigMap("settings", "a: new"), "labels: {tier: a}"), WithMetadata(bad, "labels: {tier: a}"),
		requireLabel("*", "configmaps, deployments, leases"))
	result, err := failInTheWait(t, s, release, app)
	wasUndone(t, result, err)
	Same(t, "warnings", result.Warnings, nil)
	s.Expect("deployment/web", "{.spec.template.spec.containers[0].image}{.metadata.labels.tier}", Image)
	s.Expect("configmap/settings", "{.data.a}", "old")
	s.Absent("validatingadmissionpolicy/$NS")
}

func TestUndoDeletesOnlyWhatItCanProveItMade(t *testing.T) {
	t.Parallel()
	for name, rivalWins := range map[string]bool{"another run's create won": true, "its own create landed": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			rival := s.As(s.Access)
			s.Via.SetHook(proxy.Nth(1, writeOf("create", "configmaps"), func(proxy.Request) proxy.Action {
				if rivalWins {
					if _, err := rival.Try(ConfigMap("c", "a: same")); err != nil {
						t.Error(err)
					}
				}
				return proxy.LoseAnswer()
			}))
			result, err := s.Try(Join(ConfigMap("c", "a: same"), refused))
			if err == nil || errors.Is(err, applier.ErrPartial) {
				t.Fatalf("got %v", err)
			}
			Same(t, "it exists", s.Get("configmap/c") != nil, rivalWins)
			Same(t, "action", Actions(result)["c"], map[bool]resources.Action{true: resources.Unchanged, false: applier.Undone}[rivalWins])
		})
	}
}
