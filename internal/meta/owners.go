package meta

import (
	"fmt"

	"github.com/davit-k8s/davit/internal/tree"
)

// AccountUIDAnnotation ties a token Secret to its ServiceAccount.
const AccountUIDAnnotation = "kubernetes.io/service-account.uid"

// IsToken reports whether obj is the token Secret of a ServiceAccount.
func IsToken(obj tree.Object) bool {
	return obj["kind"] == "Secret" && obj["type"] == "kubernetes.io/service-account-token"
}

// OwnerUIDs returns the UIDs of the objects whose deletion makes a controller
// delete obj: its owners and, for a token Secret, its account.
func OwnerUIDs(obj tree.Object) []string {
	var uids []string
	for _, owner := range tree.Maps(obj, "metadata", "ownerReferences") {
		uids = append(uids, tree.String(owner, "uid"))
	}
	if uid := tree.Annotation(obj, AccountUIDAnnotation); uid != "" && IsToken(obj) {
		uids = append(uids, uid)
	}
	return uids
}

// HeldBy names the finalizers of an object that is being deleted, as the end of a sentence. It is "" if there are none.
func HeldBy(live tree.Object) string {
	if finalizers := tree.List(live, "metadata", "finalizers"); len(finalizers) > 0 {
		return fmt.Sprint(", held by finalizers ", finalizers)
	}
	return ""
}
