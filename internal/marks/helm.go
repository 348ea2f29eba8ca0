package marks

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/tree"
)

// Release is a Helm release. Its zero value is none.
type Release struct{ Namespace, Name string }

func (r Release) String() string { return qualified(r.Namespace, r.Name) }

// IsValid reports whether Helm could have given these names, which are then safe in a selector or a command.
func (r Release) IsValid() bool {
	return len(validation.IsDNS1123Label(r.Namespace))+len(validation.IsDNS1123Subdomain(r.Name))+len(validation.IsValidLabelValue(r.Name)) == 0
}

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
	return r.IsValid() && ReleaseOf(obj) == r && wrote(obj, []string{Helm}, "annotations", releaseName)
}

// EmbedsHelm reports whether an entry is that of a program which runs Helm under a name of its own, as Terraform's provider does.
func EmbedsHelm(e *managed.Entry) bool {
	metadata := e.Owned().Field("metadata")
	return metadata.At("annotations", releaseName).Self && metadata.At("labels", managedByLabel).Self
}

// RecordSelector matches the Secrets, in the release's namespace, in which Helm keeps its revisions.
func (r Release) RecordSelector() string { return "owner=helm,name=" + r.Name }
