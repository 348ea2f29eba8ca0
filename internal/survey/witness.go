package survey

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Witness is an object whose UID tells one cluster from all others, for as long as the cluster lasts. It is zero if none could be read.
type Witness struct {
	Ref meta.Ref
	UID string
}

// witnessIn addresses the ConfigMap that Kubernetes puts in every namespace, which nearly every user may read.
// Without a namespace it addresses a Namespace that cannot be deleted. That is not kube-system, whose UID
// is often published as the cluster's name, since a saved plan takes its key from the UID.
func witnessIn(namespace string) meta.Ref {
	if namespace == "" {
		return meta.MustBuiltin("", meta.NamespaceKind).Ref("", metav1.NamespacePublic)
	}
	return meta.MustBuiltin("", "ConfigMap").Ref(namespace, "kube-root-ca.crt")
}

// FindWitness tries a namespace, which may not exist yet, and then the cluster. A fake has no witness.
func FindWitness(ctx context.Context, api *kube.API, namespace string) Witness {
	for _, in := range []string{namespace, ""} {
		if witness, _ := ReadWitness(ctx, api, in); witness.UID != "" {
			return witness
		}
	}
	return Witness{}
}

// ReadWitness reads the witness of one namespace or, without one, of the cluster. Its UID is empty if it is absent.
func ReadWitness(ctx context.Context, api *kube.API, namespace string) (Witness, error) {
	if !api.Real() {
		return Witness{}, nil
	}
	ref := witnessIn(namespace)
	live, err := api.Find(ctx, ref)
	if err != nil {
		return Witness{}, fmt.Errorf("%s: %w", ref, err)
	}
	return Witness{ref, tree.UID(live)}, nil
}
