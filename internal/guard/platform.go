package guard

import (
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file knows what Kubernetes, its distributions and service meshes put into a namespace unasked.

// platformAccounts are the accounts of Kubernetes and of OpenShift.
var platformAccounts = []string{"default", "builder", "deployer"}

// platformObjects holds names by their kind, without its group, since OpenShift serves RBAC twice.
var platformObjects = map[string][]string{
	"ServiceAccount": platformAccounts,
	"ConfigMap":      {"kube-root-ca.crt", "istio-ca-root-cert", "istio-ca-crl", "openshift-service-ca.crt"},
	"RoleBinding":    {"system:image-pullers", "system:image-builders", "system:deployers"},
}

// platformManagers are the field managers of Kubernetes' own controllers. k3s runs them all in one program.
var platformManagers = []string{"kube-controller-manager", "kube-scheduler", "k3s"}

// accountAnnotations name the account that a token or a pull Secret was made for.
var accountAnnotations = []string{"kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"}

// isIncidental is true for what the platform has made, and for a Lease, which only says who is running.
func isIncidental(obj tree.Object) bool {
	id := meta.IDOf(obj)
	isOfPlatformAccount := func(key string) bool { return slices.Contains(platformAccounts, tree.Annotation(obj, key)) }
	switch {
	case slices.Contains(platformObjects[id.Kind], id.Name), id.Is("Lease.coordination.k8s.io"):
		return true
	case id.Is("Secret") && slices.ContainsFunc(accountAnnotations, isOfPlatformAccount):
		return true
	}
	writers := managed.Of(obj).Managers()
	return len(writers) > 0 && !slices.ContainsFunc(writers, func(manager string) bool { return !slices.Contains(platformManagers, manager) })
}
