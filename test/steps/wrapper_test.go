package steps_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	. "github.com/davit-k8s/davit/test/story"
)

// enclosed is a wrapper without Unwrap, and so a foreign resource.
type enclosed func() resources.Resource

func enclose(r resources.Resource) resources.Resource {
	return enclosed(func() resources.Resource { return r })
}

func (e enclosed) ID() resources.ID          { return e().ID() }
func (e enclosed) Clone() resources.Resource { return enclose(e().Clone()) }

func (e enclosed) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	return e().Apply(ctx, client, opts...)
}

func (e enclosed) Get(ctx context.Context, client kubernetes.Interface, opts ...resources.GetOption) error {
	return e().Get(ctx, client, opts...)
}

func (e enclosed) Delete(ctx context.Context, client kubernetes.Interface, opts ...resources.DeleteOption) (resources.Change, error) {
	return e().Delete(ctx, client, opts...)
}

func (e enclosed) Events(ctx context.Context, client kubernetes.Interface, opts ...resources.EventsOption) ([]corev1.Event, error) {
	return e().Events(ctx, client, opts...)
}

func (e enclosed) ComputeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, opts ...resources.StatusOption) (status.Report, error) {
	return e().ComputeStatus(ctx, client, now, opts...)
}

// holder shows its resource only through Unwrap.
type holder struct {
	enclosed
	inner resources.Resource
}

func (h holder) Unwrap() resources.Resource { return h.inner }

func hold(r resources.Resource) resources.Resource { return holder{enclose(r).(enclosed), r} }

func wrappedQueue(wrap func(resources.Resource) resources.Resource, rs []resources.Resource) applier.Applier {
	queue := applier.New(atOnce)
	for _, r := range rs {
		queue.Apply(wrap(r))
	}
	return queue
}

func TestAWrapperWithANamedFieldKeepsItsOrder(t *testing.T) {
	t.Parallel()
	migration := job("migrate", "crash", "")
	for name, documents := range map[string]string{
		"step":  Join(ConfigMap("later", ""), annotated(migration, "step: '-1'")),
		"after": Join(annotated(ConfigMap("later", ""), "after: Job/migrate"), migration),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			result, err := s.Run(wrappedQueue(hold, s.Read(documents)))
			wasUndone(t, result, err, "migrate")
			Same(t, "what comes later", Actions(result)["later"], applier.Skipped)
		})
	}
}

func TestAWrappedHookThatNoInstallRunsIsSkipped(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Run(wrappedQueue(hold, s.Read(hook(job("wipe-data", "v1", ""), "pre-delete", "", ""))))
	Must(t, err)
	s.Absent("job/wipe-data")
}

func TestAWrapperThatHidesAnAnnotationIsRefused(t *testing.T) {
	t.Parallel()
	s, c := New(t), ConfigMap("c", "")
	for annotation, document := range map[string]string{
		"step": annotated(c, "step: '1'"), "after": annotated(c, "after: Job/migrate"), "shared": annotated(c, "shared: 'true'"),
		"helm.sh/hook": hook(c, "pre-delete", "", ""),
	} {
		result, err := s.Run(wrappedQueue(enclose, s.Read(document)))
		wasUndone(t, result, err, "ConfigMap", annotation, "resources.Inspector")
		s.Absent("configmap/c")
	}

	afterAnother := applier.Policy{ID: s.Read(c)[0].ID(), After: resources.ID{Kind: "ServiceAccount", Name: "default"}}
	_, err := s.Run(wrappedQueue(enclose, s.Read(annotated(c, "after: Job/migrate"))), afterAnother)
	Mentions(t, err, "hides the annotation")
	for _, namesake := range []string{"Job/default", "ServiceAccount/elsewhere/default"} {
		_, err = s.Run(wrappedQueue(enclose, s.Read(annotated(c, "after: "+namesake))), afterAnother)
		Mentions(t, err, "hides the annotation")
	}
	for _, same := range []string{"ServiceAccount/default", "sa/$NS/default"} {
		_, err = s.Run(wrappedQueue(enclose, s.Read(annotated(c, "after: "+same))), afterAnother)
		Must(t, err)
	}

	_, err = s.Run(wrappedQueue(enclose, s.Read(annotated(c, "step: '1'"))), applier.Policy{ID: s.Read(c)[0].ID(), Step: 1})
	Must(t, err)
	_, err = s.Run(wrappedQueue(enclose, s.Read(c))) // the annotation is only on the live object now
	Must(t, err)
}

// forwarding is an Applier that holds its queue only in a closure.
type forwarding struct {
	applier.Applier // nil
	delete          func(...resources.Resource)
}

func (f forwarding) Delete(rs ...resources.Resource) { f.delete(rs...) }

func TestSyncGuardsThroughAnyWrapperAndDecorator(t *testing.T) {
	t.Parallel()
	s := New(t)
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	s.Apply(Join(ConfigMap("owner", ""), annotated(ConfigMap("common", ""), "shared: 'true'")))
	data := fmt.Sprintf(claim, "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+s.Get("configmap/owner").GetUID()+"}]")
	s.Apply(data)
	ways := map[string]func(applier.Applier, resources.Resource){
		"a resource in a named field": func(queue applier.Applier, r resources.Resource) {
			applier.Sync(queue, []resources.Resource{hold(r)}, nil)
		},
		"a resource in a closure": func(queue applier.Applier, r resources.Resource) {
			applier.Sync(queue, []resources.Resource{enclose(r)}, nil)
		},
		"a queue in a closure": func(queue applier.Applier, r resources.Resource) {
			applier.Sync(forwarding{delete: queue.Delete}, []resources.Resource{r}, nil)
		},
	}
	expectRefusal := func(what string, queue applier.Applier) {
		t.Helper()
		if _, err := s.Run(queue); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for name, sync := range ways {
		for _, document := range []string{data, ConfigMap("owner", "")} {
			queue := applier.New()
			sync(queue, s.Read(document)[0])
			expectRefusal(name, queue)
		}
		queue := applier.New()
		sync(queue, s.Read(ConfigMap("common", ""))[0])
		result, err := s.Run(queue)
		Must(t, err)
		Same(t, name+", shared", Actions(result)["common"], applier.Kept)
	}

	var heldBack []resources.Resource
	applier.Sync(forwarding{delete: func(rs ...resources.Resource) { heldBack = rs }}, s.Read(data), nil)
	queue := applier.New()
	queue.Delete(heldBack...)
	expectRefusal("a closure that hands its deletes on later", queue)
	s.Present("persistentvolumeclaim/data", "configmap/owner", "configmap/common")

	queue = applier.New()
	ways["a resource in a closure"](queue, s.Read(data)[0])
	_, err := s.Run(queue, applier.AllowDataLoss(true))
	Must(t, err)
	s.AwaitAbsent("persistentvolumeclaim/data")
}
