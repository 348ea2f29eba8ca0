package kube_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/kube/kubetest"
)

func TestWhoRefused(t *testing.T) {
	for _, c := range []struct {
		code    int32
		message string
		want    errkind.Refuser
	}{
		{403, `secrets "a" is forbidden: exceeded quota: q, requested: secrets=1, used: secrets=1, limited: secrets=1`, errkind.ByQuota},
		{422, `deployments.apps "web" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: failed expression`, errkind.ByAdmission},
		{400, `admission webhook "gate.example.test" denied the request: exceeded quota`, errkind.ByAdmission},
		{403, `pods "a" is forbidden: maximum cpu usage per Container is 1, but limit is 2`, errkind.ByLimitRange},
		{403, `pods "a" is forbidden: violates PodSecurity "restricted:latest"`, errkind.ByNamespaceRules},
		{403, `secrets is forbidden: User "u" cannot create resource "secrets" in API group ""`, errkind.ByAuthorizer},
		{403, `pods "a" is forbidden: no PriorityClass with name high was found`, errkind.ByReference},
		{422, `Service "a" is invalid: spec.ports[0].nodePort: Invalid value: 30000: provided port is already allocated`, errkind.ByAllocator},
		{422, `Gadget.a.test "one" is invalid: spec.size: Required value`, errkind.BySchema},
		{403, "no", errkind.UnknownRefuser},
		{500, `Internal error occurred: failed calling webhook "gate.example.test"`, errkind.UnknownRefuser},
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
