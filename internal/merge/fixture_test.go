package merge_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/managed/managedtest"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

// kind makes an object from the part of it that a test varies.
type kind string

const (
	inContainer  kind = "{apiVersion: v1, kind: PodTemplate, metadata: {name: x}, template: {spec: {containers: [{name: app, %s}]}}}"
	inTemplate   kind = "{apiVersion: v1, kind: PodTemplate, metadata: {name: x}, template: {spec: {%s}}}"
	inPod        kind = "{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {%s}}"
	inDeployment kind = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {%s}}"
	inJob        kind = "{apiVersion: batch/v1, kind: Job, metadata: {name: x}, spec: {%s}}"
	inService    kind = "{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {%s}}"
	inVolume     kind = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: x}, spec: {%s}}"
	inClaim      kind = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {%s}}}}"
	inRequest    kind = "{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: x}, spec: {%s}}"
	inMetadata   kind = "{apiVersion: v1, kind: ConfigMap, metadata: {name: x, %s}}"
	inCustom     kind = "{apiVersion: a.test/v1, kind: A, metadata: {name: x}, spec: {%s}}"
)

func (k kind) parse(t *testing.T, fields string) tree.Object {
	t.Helper()
	return treetest.Parse(t, fmt.Sprintf(string(k), fields))
}

// object is one object in a server that tracks its managers and fills in no defaults.
type object struct {
	t    *testing.T
	kind kind
	live tree.Object
}

func (o *object) declare(fields string) *merge.Declaration {
	intent, _ := schema.Intent(o.kind.parse(o.t, fields), schema.Manifest)
	return merge.Declare(intent, "davit")
}

// apply is an Apply by davit. It checks that the merge leaves its input alone, and that a repeat changes nothing.
func (o *object) apply(fields string, options merge.Options) merge.Result {
	o.t.Helper()
	d := o.declare(fields)
	if o.live == nil {
		o.live = managedtest.Update(o.t, nil, d.Fresh(), "davit")
		return merge.Result{}
	}
	untouched := fmt.Sprint(o.live)
	result, err := d.Merge(o.live, options)
	if err != nil {
		o.t.Fatal(err)
	}
	if fmt.Sprint(o.live) != untouched {
		o.t.Error("the merge changed the live object")
	}
	o.live = managedtest.Update(o.t, o.live, result.Target, "davit")
	if again, err := d.Merge(o.live, options); again.Changed || err != nil {
		o.t.Errorf("a repeat changes %s (%v)", cmp.Diff(o.live, again.Target), err)
	}
	return result
}

// set makes the object hold these fields, by an update that keeps davit's record.
func (o *object) set(fields, manager string) {
	o.t.Helper()
	target := o.kind.parse(o.t, fields)
	for key, value := range tree.Map(o.live, "metadata", "annotations") {
		target = tree.With(target, value, "metadata", "annotations", key)
	}
	o.live = managedtest.Update(o.t, o.live, target, manager)
}

func (o *object) serverSideApply(fields, manager string) {
	o.t.Helper()
	o.live = managedtest.Apply(o.t, o.live, o.kind.parse(o.t, fields), manager)
}

func (o *object) expect(fields string) {
	o.t.Helper()
	if diff := cmp.Diff(o.kind.parse(o.t, fields), schema.Content(o.live)); diff != "" {
		o.t.Errorf("(-want +got):\n%s", diff)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
