package resources

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/status"
)

// DaemonSet is a [Resource] whose Spec and Status are plain fields. It behaves
// as an [Object] does, and is not safe for concurrent use.
//
// The promoted DeepCopy returns the bare appsv1.DaemonSet. Use Clone to keep the intent.
// A type that embeds *DaemonSet needs a Clone of its own, or its clones lose its methods.
type DaemonSet struct {
	appsv1.DaemonSet

	memory memory
}

// NewDaemonSet returns a DaemonSet that declares a copy of in, which may be nil,
// under a name and namespace. Where one of those is empty, in's own stands.
func NewDaemonSet(name, namespace string, in *appsv1.DaemonSet) *DaemonSet {
	d := &DaemonSet{}
	if in != nil {
		in.DeepCopyInto(&d.DaemonSet)
	}
	if name != "" {
		d.Name = name
	}
	if namespace != "" {
		d.Namespace = namespace
	}
	return d
}

// core is zero for a nil DaemonSet, as in a type that embeds one and leaves it unset.
func (d *DaemonSet) core() core {
	if d == nil {
		return core{}
	}
	return core{&d.DaemonSet, &d.memory}
}

// ID identifies the DaemonSet.
func (d *DaemonSet) ID() ID { return d.core().id() }

// String names the DaemonSet and shows none of its content.
func (d *DaemonSet) String() string { return d.ID().String() }

// Reset empties the value and forgets its intent.
func (d *DaemonSet) Reset() { *d = DaemonSet{} }

// Clone returns a deep copy, with its intent.
func (d *DaemonSet) Clone() Resource { return &DaemonSet{DaemonSet: *d.DeepCopy(), memory: d.memory} }

// Inspect implements [Inspector].
func (d *DaemonSet) Inspect() Inspection { return d.core().inspect() }

// CanDryRun implements [DryRunner].
func (d *DaemonSet) CanDryRun(queued Resource) bool { return queued == Resource(d) }

// Apply implements [Resource].
func (d *DaemonSet) Apply(ctx context.Context, client kubernetes.Interface, opts ...ApplyOption) (Change, error) {
	return d.core().apply(ctx, client, ResolveApply(opts...))
}

// Get implements [Resource].
func (d *DaemonSet) Get(ctx context.Context, client kubernetes.Interface, opts ...GetOption) error {
	return d.core().get(ctx, client, ResolveGet(opts...))
}

// Delete implements [Resource].
func (d *DaemonSet) Delete(ctx context.Context, client kubernetes.Interface, opts ...DeleteOption) (Change, error) {
	return d.core().delete(ctx, client, ResolveDelete(opts...))
}

// Events implements [Resource].
func (d *DaemonSet) Events(ctx context.Context, client kubernetes.Interface, opts ...EventsOption) ([]corev1.Event, error) {
	return d.core().events(ctx, client, ResolveEvents(opts...))
}

// ComputeStatus implements [Resource].
func (d *DaemonSet) ComputeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, opts ...StatusOption) (status.Report, error) {
	return d.core().computeStatus(ctx, client, now, ResolveStatus(opts...))
}
