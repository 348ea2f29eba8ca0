package kube_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/kube/kubetest"
)

func TestWhoRefused(t *testing.T) {
	for _, c := range []struct {
		code    int32
		message string
		want    kube.Refuser
	}{
		{403, `secrets "a" is forbidden: exceeded quota: q, requested: secrets=1, used: secrets=1, limited: secrets=1`, kube.Quota},
		{422, `deployments.apps "web" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: failed expression`, kube.Admission},
		{400, `admission webhook "gate.example.test" denied the request: exceeded quota`, kube.Admission},
		{403, `pods "a" is forbidden: maximum cpu usage per Container is 1, but limit is 2`, kube.LimitRange},
		{403, `pods "a" is forbidden: violates PodSecurity "restricted:latest"`, kube.NamespaceRules},
		{403, `secrets is forbidden: User "u" cannot create resource "secrets" in API group ""`, kube.Authorizer},
		{403, `pods "a" is forbidden: no PriorityClass with name high was found`, kube.Reference},
		{422, `Service "a" is invalid: spec.ports[0].nodePort: Invalid value: 30000: provided port is already allocated`, kube.Allocator},
		{422, `Gadget.a.test "one" is invalid: spec.size: Required value`, kube.Schema},
		{403, "no", kube.UnknownRefuser},
		{500, `Internal error occurred: failed calling webhook "gate.example.test"`, kube.UnknownRefuser},
	} {
		if got := kube.RefuserOf(kubetest.Refusal(c.code, c.message)); got != c.want {
			t.Errorf("%s: got %d, want %d", c.message, got, c.want)
		}
	}
}

func TestTheNameOfWhatIsMissing(t *testing.T) {
	for message, want := range map[string]string{
		`namespaces "shop" not found`: "shop",
		`pods "a" is forbidden: error looking up service account ns/robot: serviceaccount "robot" not found`: "robot",
		`pods "a" is forbidden: no PriorityClass with name high was found`:                                   "high",
		`pods "a" is forbidden: exceeded quota`:                                                              "",
	} {
		if got := kube.MissingName(kubetest.Refusal(403, message)); got != want {
			t.Errorf("%s: got %q", message, got)
		}
	}
}
