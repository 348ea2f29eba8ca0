package apply_test

import (
	"errors"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func claims(size, more string) string {
	return Workload("StatefulSet", "web", more+"volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]", "")
}

func claim(mode string) string {
	return object("v1", "PersistentVolumeClaim", "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
}

func TestImmutableFieldsAreNamedAndCanBeRecreated(t *testing.T) {
	t.Parallel()
	job := func(image string) string {
		return object("batch/v1", "Job", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "+image+"}]}}}")
	}
	binding := func(role string) string {
		return object("rbac.authorization.k8s.io/v1", "RoleBinding", "roleRef: {kind: ClusterRole, name: "+role+"}")
	}
	pod := func(more string) string { return object("v1", "Pod", "spec: {"+Container(more)+"}") }
	for name, c := range map[string]struct{ object, first, last, field string }{
		"selector":       {"deployment/web", web("", ""), strings.ReplaceAll(web("", ""), "app: web", "app: new"), "spec.selector"},
		"job template":   {"job/web", job("a"), job("b"), "spec.template"},
		"role":           {"rolebinding/web", binding("view"), binding("edit"), "roleRef"},
		"claim template": {"statefulset/web", claims("1Gi", ""), claims("2Gi", "replicas: 2, "), "spec.volumeClaimTemplates"},
		"to headless":    {"service/web", Service("web", "ports: [{port: 1}]"), Service("web", "clusterIP: None"), "spec.clusterIPs[0]"},
		"old defaults":   {"service/web", Service("web", "type: NodePort, ports: [{port: 1}]"), Service("web", "clusterIP: None, ports: [{port: 1}]"), "spec.clusterIPs[0]"},
		"from headless":  {"service/web", Service("web", "clusterIP: None, ports: [{port: 1}]"), Service("web", "ports: [{port: 1}]"), "spec.clusterIP"},
		"frozen data":    {"configmap/web", object("v1", "ConfigMap", "immutable: true, data: {a: x}"), object("v1", "ConfigMap", "immutable: true, data: {a: z}"), "data"},
		"secret type":    {"secret/web", object("v1", "Secret", "type: a.test/a"), object("v1", "Secret", "type: a.test/b"), "type"},
		"pod":            {"pod/web", pod("args: [a]"), pod("args: [b]"), "spec.containers[name=app].args"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(c.first)
			before := s.Get(c.object)

			_, err := s.Try(c.last)
			immutable, ok := errors.AsType[*resources.ImmutableError](err)
			if !ok || !errors.Is(err, resources.ErrImmutable) || !apierrors.IsInvalid(err) {
				t.Fatalf("got %v", err)
			}
			t.Log(err)
			Same(t, "fields", immutable.Fields, []string{c.field})

			result, err := s.Try(c.last, applier.Recreate(true), applier.DryRun(true))
			Must(t, err)
			Same(t, "dry run", result.Items[0].Action, resources.Recreated)
			Same(t, "after the dry run", s.Get(c.object).GetUID(), before.GetUID())

			Same(t, "action", s.Apply(c.last, applier.Recreate(true)).Items[0].Action, resources.Recreated)
			if s.Get(c.object).GetUID() == before.GetUID() {
				t.Error("it is the same object")
			}
		})
	}
}

func TestRecreateDeletesNothingForAnInvalidObject(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(web("", ""))
	uid := s.Field("deployment/web", "{.metadata.uid}")
	for _, invalid := range []string{
		strings.Replace(web("", ""), "selector: {matchLabels: {app: web}}, ", "", 1), // the server calls this immutable too
		strings.ReplaceAll(web("replicas: -1", ""), "app: web", "app: new"),
	} {
		if _, err := s.Try(invalid, applier.Recreate(true)); errors.Is(err, resources.ErrImmutable) || !errors.Is(err, jujuerrors.NotValid) {
			t.Errorf("got %v", err)
		}
		s.Expect("deployment/web", "{.metadata.uid}", uid)
	}
}

func TestRecreateAloneSparesData(t *testing.T) {
	t.Parallel()
	const owning = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, "
	for name, c := range map[string]struct{ object, first, last, claim string }{
		"a claim":             {"persistentvolumeclaim/web", claim("ReadWriteOnce"), claim("ReadWriteMany"), ""},
		"the owner of claims": {"statefulset/web", claims("1Gi", owning), claims("2Gi", owning), "persistentvolumeclaim/d-web-0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(c.first)
			if c.claim != "" {
				s.Await(c.claim, "{.metadata.ownerReferences[0].name}", "web")
			}
			uid := s.Field(c.object, "{.metadata.uid}")
			if _, err := s.Try(c.last, applier.Recreate(true)); !errors.Is(err, resources.ErrHoldsData) {
				t.Fatalf("got %v", err)
			}
			s.Expect(c.object, "{.metadata.uid}{.metadata.deletionTimestamp}", uid)
			Same(t, "action", s.Apply(c.last, applier.Recreate(true), applier.AllowDataLoss(true)).Items[0].Action, resources.Recreated)
		})
	}
}

func TestAnObjectThatIsBeingDeletedIsAnError(t *testing.T) {
	t.Parallel()
	s := New(t)
	held := WithMetadata(ConfigMap("web", ""), "finalizers: [a.test/hold]")
	s.Apply(held)
	s.Remove("configmap/web")
	_, err := s.Try(held)
	Mentions(t, err, "being deleted", "a.test/hold")
}

func TestWhatGoesWithARecreatedCRDIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	unchanged := strings.Replace(Gadget("one", "a: b"), "/v1", "/v2", 1)
	s.Apply(Join(CRD(AnySpec), unchanged))
	// The stored version goes, which the server refuses in place.
	s.Apply(Join(strings.Replace(CRD(AnySpec), "name: v1,", "name: v3,", 1), unchanged), applier.Recreate(true), applier.AllowDataLoss(true))
	s.Present("gadgets.v2.$NS.test/one")
}

func TestAChangeThatTheServerWouldIgnoreIsRefused(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}, spec: {finalizers: [kubernetes, a.test/hold]}}")
	if Mentions(t, err, "spec.finalizers"); !errors.Is(err, resources.ErrImmutable) {
		t.Errorf("got %v", err)
	}
}
