package marks

import (
	"github.com/davit-k8s/davit/internal/tree"
)

// Release is a Helm release. Its zero value is none.
type Release struct{ Namespace, Name string }

func (r Release) String() string { return qualified(r.Namespace, r.Name) }

// ReleaseOf returns the release that an object's annotations name.
func ReleaseOf(obj tree.Object) Release {
	if name := tree.Annotation(obj, releaseName); name != "" {
		return Release{tree.Annotation(obj, releaseNamespace), name}
	}
	return Release{}
}

// Has reports whether Helm itself made obj part of the release. Controllers copy the marks to
// what they make, as a Deployment's do to its ReplicaSets, and Helm has not written those.
func (r Release) Has(obj tree.Object) bool {
	return ReleaseOf(obj) == r && wrote(obj, []string{Helm}, "annotations", releaseName)
}

// RecordSelector matches the Secrets, in the release's namespace, in which Helm keeps its revisions.
func (r Release) RecordSelector() string { return "owner=helm,name=" + r.Name }

// HelmKeeps reports whether an object tells Helm never to delete it.
func HelmKeeps(obj tree.Object) bool {
	return tree.Annotation(obj, "helm.sh/resource-policy") == "keep"
}
