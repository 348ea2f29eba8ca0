package meta

import "slices"

// contents says what is lost with any object of a kind. Most kinds have no row.
var contents = map[string]string{
	NamespaceKind: "everything in it",
	CRDKind:       "every object of its kind",
	ClaimKind:     "the data of its volume",
	VolumeKind:    "the data of its volume",
}

// Data says what is lost with any object of this kind. It is "" for a kind that holds no data itself.
func (id ID) Data() string { return contents[id.GroupKind().String()] }

// IsContainer is true for a Namespace and a CRD, whose data are other objects.
func (id ID) IsContainer() bool { return id.Is(NamespaceKind) || id.Is(CRDKind) }

// permanent holds the names of the objects that the API server never deletes, by their kind.
var permanent = map[string][]string{
	NamespaceKind:                     {"default", "kube-public", "kube-system"},
	"PriorityClass.scheduling.k8s.io": {"system-cluster-critical", "system-node-critical"},
}

// IsPermanent is true for an object that cannot be deleted.
func (id ID) IsPermanent() bool { return slices.Contains(permanent[id.GroupKind().String()], id.Name) }

// RollsOut is true for a workload that replaces its pods when its template changes.
func (id ID) RollsOut() bool {
	return id.Is("Deployment.apps") || id.Is(StatefulSetKind) || id.Is("DaemonSet.apps")
}
