package journal

import (
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
)

// lag is a kind of write that one part of the server takes a while to notice.
type lag struct {
	// lasts is how long after the write that part may go on refusing.
	lasts time.Duration
	// follows reports whether a write bears on the refusal of another, of the object at refused.
	follows func(e Entry, refused meta.Ref) bool
}

// SchemaLag is how long the server may go on with the earlier schema of a CRD.
const SchemaLag = 3 * time.Second

var lags = map[errkind.Refuser]lag{
	errkind.ByQuota:          {15 * time.Second, freesQuota},
	errkind.ByAdmission:      {5 * time.Second, loosensAdmission},
	errkind.ByLimitRange:     {5 * time.Second, changes("LimitRange")},
	errkind.ByNamespaceRules: {5 * time.Second, writesNamespace},
	errkind.ByAuthorizer:     {5 * time.Second, func(e Entry, _ meta.Ref) bool { return e.Ref.Group == "rbac.authorization.k8s.io" && !e.IsDelete() }},
	errkind.ByReference:      {5 * time.Second, suppliesReference},
	errkind.ByAllocator:      {5 * time.Second, changes("Service")},
	errkind.BySchema:         {SchemaLag, redefines},
}

// Explains reports whether the server may have refused a write of the object
// at ref only because it has yet to notice one of the run's own recent writes.
func (j *Journal) Explains(ref meta.Ref, refusal error, now time.Time) bool {
	lag, known := lags[kube.RefuserOf(refusal)]
	if !known {
		return false
	}
	defer j.lock()()
	for _, entries := range j.entries {
		if slices.ContainsFunc(entries, func(e Entry) bool { return now.Sub(e.At) < lag.lasts && lag.follows(e, ref) }) {
			return true
		}
	}
	return false
}

func changes(kind string) func(Entry, meta.Ref) bool {
	return func(e Entry, _ meta.Ref) bool { return e.Ref.ID().Is(kind) && !e.IsCreate() }
}

// freesQuota is true for a change to a quota, and for a write that may have lowered what the refused object's quota counts.
func freesQuota(e Entry, refused meta.Ref) bool {
	if e.IsCreate() || e.Ref.Namespace != refused.Namespace {
		return false
	}
	hasDependants := e.Ref.Group == "apps" || e.Ref.Group == "batch" || !e.Ref.ID().IsBuiltin()
	return e.Ref.ID().Is("ResourceQuota") || e.Ref.GroupKind() == refused.GroupKind() || hasDependants
}

// loosensAdmission is true for a change to a webhook or a policy. Since these
// look at other objects too, it is also true for a delete of the refused object's kind.
func loosensAdmission(e Entry, refused meta.Ref) bool {
	return e.Ref.Group == meta.AdmissionGroup && !e.IsCreate() || e.IsDelete() && e.Ref.GroupKind() == refused.GroupKind()
}

func writesNamespace(e Entry, refused meta.Ref) bool {
	return e.Ref.ID() == refused.Containers()[0] && !e.IsDelete()
}

func suppliesReference(e Entry, _ meta.Ref) bool {
	return !e.IsDelete() && slices.Contains([]string{"ServiceAccount", "PriorityClass", "RuntimeClass", "StorageClass"}, e.Ref.Kind.Kind)
}

func redefines(e Entry, refused meta.Ref) bool {
	return e.Ref.ID() == refused.Containers()[1] && !e.IsCreate() && !e.IsDelete()
}
