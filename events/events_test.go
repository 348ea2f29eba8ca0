package events_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/events"
)

var (
	web       = events.Query{Kind: "Deployment", Namespace: "ns", Name: "web", UID: "web"}
	forbidden = apierrors.NewForbidden(corev1.Resource("events"), "", errors.New("no"))
)

func at(second int64) time.Time { return time.Unix(1e9+second, 0) }

func event(name string, second int64, kind, about string, uid types.UID) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: name, Namespace: "ns"},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: "ns", Name: about, UID: uid},
		LastTimestamp:  metav1.NewTime(at(second)),
	}
}

func ofWeb(name string, second int64) *corev1.Event {
	return event(name, second, "Deployment", "web", "web")
}

func ownedBy(name, kind, owner string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID(name),
		OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, UID: types.UID(owner)}}}
}

func wantList(t *testing.T, client *fake.Clientset, q events.Query, want ...string) {
	t.Helper()
	list, err := events.List(t.Context(), client, q)
	var got []string
	for _, e := range list {
		got = append(got, fmt.Sprintf("%s*%d", e.Name, e.Count))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestListSortsByWhicheverTimeIsSetAndCountsRepeats(t *testing.T) {
	series, micro, bare := ofWeb("a-series", 0), ofWeb("c-micro", 0), ofWeb("d-bare", 0)
	series.LastTimestamp, micro.LastTimestamp, bare.LastTimestamp = metav1.Time{}, metav1.Time{}, metav1.Time{}
	series.EventTime, series.Series = metav1.NewMicroTime(at(0)), &corev1.EventSeries{Count: 7, LastObservedTime: metav1.NewMicroTime(at(4))}
	micro.EventTime, bare.CreationTimestamp = metav1.NewMicroTime(at(2)), metav1.NewTime(at(1))
	client := fake.NewClientset(series, ofWeb("b-old", 3), micro, bare,
		event("earlier", 1, "Deployment", "web", "earlier"), event("namesake", 1, "Service", "web", ""))
	wantList(t, client, web, "d-bare*1", "c-micro*1", "b-old*1", "a-series*7")
}

func TestListFindsANodesEventsUnderItsName(t *testing.T) {
	client := fake.NewClientset(event("kubelet", 5, "Node", "n1", "n1"), event("controller", 6, "Node", "n1", "uid"), event("earlier", 1, "Node", "n1", "n1"))
	wantList(t, client, events.Query{Kind: "Node", Name: "n1", UID: "uid", Created: at(3)}, "kubelet*1", "controller*1")
}

func TestListFallsBackToTheDefaultNamespace(t *testing.T) {
	e := event("e", 1, "Node", "n1", "n1")
	e.Namespace = "default"
	client := fake.NewClientset(e)
	client.PrependReactor("list", "events", func(a clienttesting.Action) (bool, runtime.Object, error) {
		return a.GetNamespace() == "", nil, forbidden
	})
	wantList(t, client, events.Query{Kind: "Node", Name: "n1"}, "e*1")
}

func TestListReadsEveryPage(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("list", "events", func(a clienttesting.Action) (bool, runtime.Object, error) {
		n, _ := strconv.ParseInt(a.(clienttesting.ListActionImpl).ListOptions.Continue, 10, 64)
		page := &corev1.EventList{Items: []corev1.Event{*ofWeb(fmt.Sprint("e", n), n)}}
		if n < 2 {
			page.Continue = fmt.Sprint(n + 1)
		}
		return true, page, nil
	})
	wantList(t, client, web, "e0*1", "e1*1", "e2*1")
}

func TestListFollowsOwnershipToPods(t *testing.T) {
	client := fake.NewClientset(
		&appsv1.ReplicaSet{ObjectMeta: ownedBy("web-1", "Deployment", "web")}, &corev1.Pod{ObjectMeta: ownedBy("mine", "ReplicaSet", "web-1")},
		&appsv1.ReplicaSet{ObjectMeta: ownedBy("api-1", "Deployment", "api")}, &corev1.Pod{ObjectMeta: ownedBy("theirs", "ReplicaSet", "api-1")},
		ofWeb("own", 1), event("mine", 2, "Pod", "mine", "mine"), event("theirs", 3, "Pod", "theirs", "theirs"), event("earlier", 0, "Pod", "mine", "earlier"))
	q := web
	q.OwnedPods = true
	wantList(t, client, web, "own*1")
	wantList(t, client, q, "own*1", "mine*1")
}

// follow returns a function that wants the given events next, and no others.
// It lets time pass, so it is for use in a synctest bubble.
func follow(t *testing.T, seq iter.Seq2[corev1.Event, error]) func(want ...string) {
	got := make(chan string, 100)
	go func() {
		for e, err := range seq {
			if err != nil {
				got <- "error"
			} else {
				got <- fmt.Sprintf("%s*%d", e.Name, e.Count)
			}
		}
	}()
	return func(want ...string) {
		t.Helper()
		<-time.After(time.Minute)
		synctest.Wait()
		var seen []string
		for len(got) > 0 {
			seen = append(seen, <-got)
		}
		if !slices.Equal(seen, want) {
			t.Errorf("got %v, want %v", seen, want)
		}
	}
}

func add(t *testing.T, client *fake.Clientset, objects ...runtime.Object) {
	t.Helper()
	for _, obj := range objects {
		if err := client.Tracker().Add(obj); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFollowYieldsRepeatsAndNewPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset(ofWeb("a", 1), &appsv1.ReplicaSet{ObjectMeta: ownedBy("web-1", "Deployment", "web")})
		q := web
		q.OwnedPods = true
		next := follow(t, events.Follow(t.Context(), client, q))
		next("a*1")
		again := ofWeb("a", 2)
		again.Count = 2
		if _, err := client.CoreV1().Events("ns").Update(t.Context(), again, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
		add(t, client, &corev1.Pod{ObjectMeta: ownedBy("new", "ReplicaSet", "web-1")}, event("b", 3, "Pod", "new", "new"), event("c", 3, "Pod", "x", "x"))
		next("a*2", "b*1")
	})
}

func TestFollowMissesAndRepeatsNothingWithoutAWatch(t *testing.T) {
	for name, refusal := range map[string]error{"dropped": nil, "forbidden": forbidden} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewClientset(ofWeb("a", 1))
				client.PrependWatchReactor("events", func(clienttesting.Action) (bool, watch.Interface, error) {
					return true, watch.NewEmptyWatch(), refusal
				})
				next := follow(t, events.Follow(t.Context(), client, web))
				next("a*1")
				add(t, client, ofWeb("b", 2))
				next("b*1")
			})
		})
	}
}

func TestFollowEndsWithTheErrorOfItsFirstList(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("list", "events", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, forbidden })
	var last error
	for _, err := range events.Follow(context.Background(), client, web) {
		last = err
	}
	if !apierrors.IsForbidden(last) {
		t.Errorf("got %v", last)
	}
}

func TestListIncludesTheWorkloadsInBetween(t *testing.T) {
	client := fake.NewClientset(
		&appsv1.ReplicaSet{ObjectMeta: ownedBy("web-1", "Deployment", "web")}, &appsv1.ReplicaSet{ObjectMeta: ownedBy("api-1", "Deployment", "api")},
		event("no-pod", 1, "ReplicaSet", "web-1", "web-1"), event("theirs", 2, "ReplicaSet", "api-1", "api-1"), event("earlier", 0, "ReplicaSet", "web-1", "earlier"))
	q := web
	q.OwnedPods = true
	wantList(t, client, web)
	wantList(t, client, q, "no-pod*1")
}

func TestListFindsTheEventsOfAStaticPod(t *testing.T) {
	mirror := &corev1.Pod{ObjectMeta: ownedBy("etcd", "Node", "n1")}
	mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	client := fake.NewClientset(mirror, event("kubelet", 1, "Pod", "etcd", "hash"), event("controller", 2, "Pod", "etcd", "etcd"), event("earlier", 0, "Pod", "etcd", "old-hash"))
	wantList(t, client, events.Query{Kind: "Pod", Namespace: "ns", Name: "etcd", UID: "etcd"}, "kubelet*1", "controller*1")
	wantList(t, client, events.Query{Kind: "Pod", Namespace: "ns", Name: "etcd", UID: "an-earlier-mirror"})
	wantList(t, client, events.Query{Kind: "Node", Name: "n1", UID: "n1", OwnedPods: true}, "kubelet*1", "controller*1")
}

func TestFollowYieldsANewWorkloadsEventsAndOutlastsASilentWatch(t *testing.T) {
	for _, silent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewClientset()
			client.PrependWatchReactor("events", func(clienttesting.Action) (bool, watch.Interface, error) { return silent, watch.NewFake(), nil })
			q := web
			q.OwnedPods = true
			next := follow(t, events.Follow(t.Context(), client, q))
			next()
			add(t, client, &appsv1.ReplicaSet{ObjectMeta: ownedBy("web-2", "Deployment", "web")}, event("a", 1, "ReplicaSet", "web-2", "web-2"))
			next("a*1")
		})
	}
}
