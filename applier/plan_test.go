package applier_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

func releaseOf(t *testing.T, documents ...string) applier.Applier {
	t.Helper()
	declared, err := manifest.Read("app.yaml", strings.NewReader("---\n"+strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	queue := applier.New(applier.Set("shop"))
	queue.Apply(declared...)
	return queue
}

// upgrade returns a cluster with one release, and the queue of the next.
func upgrade(t *testing.T) (kubernetes.Interface, applier.Applier) {
	t.Helper()
	client, steady := fake.NewClientset(), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}"
	_, err := releaseOf(t, steady,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: info, dropped: x}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: legacy}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {password: one}}").Run(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	return client, releaseOf(t, steady,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {password: two}}",
		"{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {davit-k8s.github.io/step: '1'}}, spec: {ports: [{port: 80}]}}")
}

func TestAPlanOfVersion1IsWrittenAndObeyed(t *testing.T) {
	client, next := upgrade(t)
	dry, err := next.Run(t.Context(), client, applier.DryRun(true))
	written, encodeErr := json.MarshalIndent(dry.Plan, "", "  ")
	golden, readErr := os.ReadFile("testdata/plan-v1.json")
	saved := &applier.Plan{}
	if err = errors.Join(err, encodeErr, readErr, json.Unmarshal(golden, saved)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(golden), string(written)+"\n"); diff != "" {
		t.Errorf("the plan (-want +got):\n%s", diff)
	}
	if result, err := next.Run(t.Context(), client, applier.Expect(saved)); err != nil || !result.Changed() {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsNoPlanHoldsARunBack(t *testing.T) {
	for name, plan := range map[string]*applier.Plan{"nil": nil, "zero": {}, "newer": {Version: 2}} {
		client, next := upgrade(t)
		if result, err := next.Run(t.Context(), client, applier.Expect(plan)); !errors.Is(err, jujuerrors.NotValid) || result.Changed() {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAPlanCannotVouchForAResourceWithoutADryRun(t *testing.T) {
	d, queue := &diary{}, applier.New()
	queue.Apply(d.resource("Record.dns.test"))
	dry, err := queue.Run(t.Context(), nil, applier.DryRun(true))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := queue.Run(t.Context(), nil, applier.Expect(dry.Plan)); !errors.Is(err, applier.ErrStale) || len(d.calls) > 0 {
		t.Errorf("got %v after %q", err, d.calls)
	}
}

func TestTheResultOfAFailedRunIsJSON(t *testing.T) {
	d, queue := &diary{}, applier.New(applier.InOrder(true))
	failing := d.resource("Record.dns.test")
	failing.fail = func() error { return errors.New("the zone is locked") }
	queue.Apply(settings("a"), failing)
	result, _ := queue.Run(t.Context(), fake.NewClientset())
	data, err := json.Marshal(result)
	var read struct {
		Items []struct {
			Action resources.Action
			Err    string
		}
	}
	if err = errors.Join(err, json.Unmarshal(data, &read)); err != nil {
		t.Fatal(err)
	}
	if read.Items[0].Action != applier.Undone || !strings.Contains(read.Items[1].Err, "the zone is locked") {
		t.Errorf("got %s", data)
	}
}
