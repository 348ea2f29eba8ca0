package resources

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/status"
)

// ID identifies an object in any version of its kind. Group is empty for the
// core group. Namespace is empty for a cluster-scoped object, and for one that
// leaves its namespace to the [Namespace] option.
type ID struct{ Group, Kind, Namespace, Name string }

// String gives "Kind namespace/name".
func (id ID) String() string { return meta.ID(id).String() }

func idOf(ref meta.Ref) ID { return ID(ref.ID()) }

// Resource is one Kubernetes object. The interface never gains a method.
type Resource interface {
	// ID identifies the object.
	ID() ID
	// Clone returns a deep copy, with its intent.
	Clone() Resource
	// Apply makes the object what the value declares, and creates it when it is
	// absent. It writes nothing when nothing differs. After a success the value
	// holds the server's answer; after a failure or a dry run it is untouched.
	Apply(ctx context.Context, client kubernetes.Interface, opts ...ApplyOption) (Change, error)
	// Get fills the value from the server and makes it an observation: a later
	// Apply sends only the edits made since. An absent object is NotFound.
	Get(ctx context.Context, client kubernetes.Interface, opts ...GetOption) error
	// Delete asks the server to delete the object, and does not wait until it is
	// gone. An absent object is success.
	Delete(ctx context.Context, client kubernetes.Interface, opts ...DeleteOption) (Change, error)
	// Events returns the events of the live object, oldest first.
	Events(ctx context.Context, client kubernetes.Interface, opts ...EventsOption) ([]corev1.Event, error)
	// ComputeStatus judges the live object and leaves the value alone. An absent object is NotFound.
	ComputeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, opts ...StatusOption) (status.Report, error)
}

// Inspector is a Resource that shows what it would apply, so that a batch can
// check it before any write and read its live state in bulk.
type Inspector interface {
	// Inspect sends no request and changes nothing.
	Inspect() Inspection
}

// Inspection is what an [Inspector] shows.
type Inspection struct {
	// Intent is what the value declares, with apiVersion and kind. For an
	// observation it is what the value holds. Do not change it.
	Intent *unstructured.Unstructured
	// Observation is true when Apply sends only the edits made since a Get.
	Observation bool
	// Base is what an observation held before those edits, and nil for a declaration. Do not change it.
	Base *unstructured.Unstructured
	// Err joins the problems that make the value impossible to apply.
	Err error
	// UnknownFields are fields that k8s.io/api lacks. A newer server may have them.
	UnknownFields []string
	// Source is where the value was written down, or nil.
	Source Source
}

// DryRunner is a Resource that honours [DryRun]. A batch's dry run calls no other.
type DryRunner interface {
	// CanDryRun is given the value that was queued. This package's types vouch
	// only for themselves, so a type that embeds one opts in with its own method.
	CanDryRun(queued Resource) bool
}

// Source places an object's fields in the file that it came from, for errors.
type Source interface {
	// Locate returns "file:line" for a field such as "spec.ports[0].name", or
	// for the object when field is empty.
	Locate(field string) string
}
