// Package embedders_test proves, on a real control plane, that a program's own types lose nothing in a run.
package embedders_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

const app = applier.Set("app")

// refused is a Deployment that only its real write finds fault with.
var refused = Refused()

func annotated(document string, annotations ...string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+strings.Join(annotations, ", davit-k8s.github.io/")+"}")
}

// object is what package manifest returns.
type object = resources.Object[*unstructured.Unstructured]

// embedded overrides a method of davit's type, as docs/embedding.md shows.
type embedded struct{ *object }

func (e embedded) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	return e.object.Apply(ctx, client, opts...)
}

func (e embedded) Clone() resources.Resource       { return embedded{e.object.Clone().(*object)} }
func (embedded) CanDryRun(resources.Resource) bool { return true }

// holder embeds nothing, and shows its resource only through Unwrap.
type holder struct{ inner resources.Resource }

func (h holder) Unwrap() resources.Resource      { return h.inner }
func (h holder) ID() resources.ID                { return h.inner.ID() }
func (h holder) Clone() resources.Resource       { return holder{h.inner.Clone()} }
func (holder) CanDryRun(resources.Resource) bool { return true }

func (h holder) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	return h.inner.Apply(ctx, client, opts...)
}

func (h holder) Get(ctx context.Context, client kubernetes.Interface, opts ...resources.GetOption) error {
	return h.inner.Get(ctx, client, opts...)
}

func (h holder) Delete(ctx context.Context, client kubernetes.Interface, opts ...resources.DeleteOption) (resources.Change, error) {
	return h.inner.Delete(ctx, client, opts...)
}

func (h holder) Events(ctx context.Context, client kubernetes.Interface, opts ...resources.EventsOption) ([]corev1.Event, error) {
	return h.inner.Events(ctx, client, opts...)
}

func (h holder) ComputeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, opts ...resources.StatusOption) (status.Report, error) {
	return h.inner.ComputeStatus(ctx, client, now, opts...)
}

// acting does something more after its apply.
type acting struct {
	*object
	act func(context.Context) error
}

func (a acting) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	change, err := a.object.Apply(ctx, client, opts...)
	if err == nil {
		err = a.act(ctx)
	}
	return change, err
}
