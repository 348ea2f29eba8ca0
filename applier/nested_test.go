package applier_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// scripted is a resource of another package, whose Apply is a function.
type scripted struct {
	resources.Resource // any other call panics
	apply              func(context.Context, kubernetes.Interface) (resources.Change, error)
}

func (scripted) ID() resources.ID { return resources.ID{Group: "a.test", Kind: "Bundle", Name: "b"} }

func (scripted) CanDryRun(resources.Resource) bool { return true }

func (s scripted) Apply(ctx context.Context, client kubernetes.Interface, _ ...resources.ApplyOption) (resources.Change, error) {
	return s.apply(ctx, client)
}

func applying(rs ...resources.Resource) applier.Applier {
	queue := applier.New()
	queue.Apply(rs...)
	return queue
}

func TestANestedRunInheritsADryRun(t *testing.T) {
	var d diary
	client := fake.NewClientset()
	var nested applier.Result
	_, err := applying(scripted{apply: func(ctx context.Context, client kubernetes.Interface) (_ resources.Change, err error) {
		nested, err = applying(configMap("inner"), d.resource("Secret")).Run(ctx, client, applier.DryRun(false), applier.Set("inner"))
		return resources.Change{}, err
	}}).Run(t.Context(), client, applier.DryRun(true))
	if err != nil || actions(nested) != "created skipped" || d.calls != nil {
		t.Errorf("got %s, %v; calls %v", actions(nested), err, d.calls)
	}
	for _, action := range client.Actions() {
		if action.GetVerb() != "get" && action.GetVerb() != "list" {
			t.Errorf("sent %v", action)
		}
	}
}

func TestANestedRunStopsWritingWhenTheOuterLeaseIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		var isTaken atomic.Bool
		client.PrependReactor("*", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if action.GetVerb() != "get" {
				return isTaken.Load(), nil, apierrors.NewConflict(coordinationv1.Resource("leases"), "davit-set-outer", errors.New("taken"))
			}
			return isTaken.Load(), &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("successor")}}, nil
		})
		_, err := applying(scripted{apply: func(ctx context.Context, _ kubernetes.Interface) (resources.Change, error) {
			isTaken.Store(true)
			<-ctx.Done()
			_, err := applying(configMap("inner")).Run(context.WithoutCancel(ctx), client)
			return resources.Change{}, err
		}}).Run(t.Context(), client, applier.Set("outer"))
		if err == nil || !strings.Contains(err.Error(), "lost its Lease to successor") {
			t.Errorf("got %v", err)
		}
		if _, err := client.CoreV1().ConfigMaps("default").Get(t.Context(), "inner", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("the nested run has written: %v", err)
		}
	})
}

func TestAWriteWithAnErrorAndNoUndoIsPartial(t *testing.T) {
	for action, isPartial := range map[resources.Action]bool{resources.Created: true, resources.Deleted: true, resources.Unchanged: false, "": false} {
		for _, noRollback := range []bool{false, true} {
			result, err := applying(scripted{apply: func(context.Context, kubernetes.Interface) (resources.Change, error) {
				return resources.Change{Action: action}, errors.New("half done")
			}}).Run(t.Context(), nil, applier.NoRollback(noRollback))
			if err == nil || errors.Is(err, applier.ErrPartial) != isPartial || result.Changed() != isPartial {
				t.Errorf("%q, without undo %t: %v", action, noRollback, err)
			}
		}
	}
}

func TestARunStopsWaitingForItsTurnWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		queue := applying(scripted{apply: func(context.Context, kubernetes.Interface) (resources.Change, error) {
			<-release
			return resources.Change{}, nil
		}})
		go queue.Run(t.Context(), nil) //nolint:errcheck // it only holds the turn
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := queue.Run(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

type embedding struct{ applier.Applier }

// buffering hands its deletes on only when it runs.
type buffering struct {
	embedding
	targets []applier.Applier
	deletes []resources.Resource
}

func (b *buffering) Delete(rs ...resources.Resource) { b.deletes = append(b.deletes, rs...) }

func (b *buffering) Run(ctx context.Context, client kubernetes.Interface, opts ...applier.Option) (applier.Result, error) {
	b.targets[0].Delete(b.deletes...)
	return b.targets[0].Run(ctx, client, opts...)
}

func TestSyncGuardsDataThroughAnyWrapper(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", Namespace: "default"}}
	for name, wrapper := range map[string]applier.Applier{
		"embedded": embedding{applier.New()}, "twice": &embedding{embedding{applier.New()}}, "in a list": &buffering{targets: []applier.Applier{applier.New()}},
	} {
		applier.Sync(wrapper, []resources.Resource{resources.New(claim)}, nil)
		if _, err := wrapper.Run(t.Context(), fake.NewClientset(claim)); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// named is a wrapper around a resource that has no address of its own.
type named struct{ resources.Resource }

// claimByName is a Resource of an embedder's that is no pointer, and holds none.
type claimByName struct {
	resources.Resource // nil
	name               string
}

func (c claimByName) ID() resources.ID {
	return resources.ID{Kind: "PersistentVolumeClaim", Namespace: "default", Name: c.name}
}

func (c claimByName) Clone() resources.Resource { return c }

func (c claimByName) Delete(context.Context, kubernetes.Interface, ...resources.DeleteOption) (resources.Change, error) {
	return resources.Change{Action: resources.Deleted}, nil
}

func TestSyncGuardsDataThatAWrapperPassesOnLateToAnyQueue(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", Namespace: "default"}}
	remove := func(r resources.Resource) error {
		queue := applier.New()
		queue.Delete(r)
		_, err := queue.Run(t.Context(), fake.NewClientset(claim))
		return err
	}
	given, wrapper := resources.New(claim), &buffering{}
	applier.Sync(wrapper, []resources.Resource{given}, nil)
	if len(wrapper.deletes) != 1 || wrapper.deletes[0].(resources.Wrapper).Unwrap() != resources.Resource(given) {
		t.Fatalf("the decorator got %#v, which does not wrap the caller's value", wrapper.deletes)
	}
	applier.Sync(wrapper, []resources.Resource{claimByName{name: claim.Name}}, nil)
	marked := wrapper.deletes[0]
	for name, r := range map[string]resources.Resource{
		"once": marked, "again": marked, "in a wrapper without Unwrap": named{marked}, "a clone": marked.Clone(), "a value that is no pointer": wrapper.deletes[1],
	} {
		if err := remove(r); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := remove(given); err != nil {
		t.Errorf("the caller's own value has no mark: got %v", err)
	}
}

// opaque is a Resource of an embedder's that shows no object, and counts its deletes.
type opaque struct {
	resources.Resource // nil
	id                 resources.ID
	deletes            *int
}

func (o opaque) ID() resources.ID          { return o.id }
func (o opaque) Clone() resources.Resource { return o }

func (o opaque) Delete(context.Context, kubernetes.Interface, ...resources.DeleteOption) (resources.Change, error) {
	*o.deletes++
	return resources.Change{}, nil
}

func TestSyncDeletesNothingThatItCouldNotRead(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", Namespace: "default"}}
	forbidden := apierrors.NewForbidden(corev1.Resource("persistentvolumeclaims"), "data", errors.New("no rule allows it"))
	for name, c := range map[string]struct {
		answer                error
		allowsLoss, isDeleted bool
	}{
		"forbidden":                 {answer: forbidden},
		"forbidden, loss allowed":   {answer: forbidden, allowsLoss: true, isDeleted: true},
		"other error, loss allowed": {answer: apierrors.NewBadRequest("unreadable"), allowsLoss: true},
	} {
		client := fake.NewClientset(claim)
		client.PrependReactor("get", "persistentvolumeclaims", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, c.answer })
		queue, deletes := applier.New(), 0
		applier.Sync(queue, []resources.Resource{opaque{id: resources.New(claim).ID(), deletes: &deletes}}, nil)
		_, err := queue.Run(t.Context(), client, applier.AllowDataLoss(c.allowsLoss))
		if (deletes == 1) != c.isDeleted || errors.Is(err, c.answer) == c.isDeleted {
			t.Errorf("%s: %d deletes, and the error %v", name, deletes, err)
		}
	}
}

func TestAPanicThatTheCallerRecoversFromLeavesNoLease(t *testing.T) {
	client := fake.NewClientset()
	defer func() {
		leases, err := client.CoordinationV1().Leases("default").List(t.Context(), metav1.ListOptions{})
		if recover() == nil || err != nil || len(leases.Items) > 0 {
			t.Errorf("got %v, %v", leases, err)
		}
	}()
	second := configMap("second")
	// The run tells of the order on the caller's goroutine, once it has the Lease.
	_, _ = applying(configMap("first"), second).Run(t.Context(), client, applier.Set("app"), applier.Policy{ID: second.ID(), Step: 1},
		applier.OnProgress(func(applier.Item) { panic("in the embedder") }))
}
