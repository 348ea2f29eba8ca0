package resources_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// These tests run in synctest bubbles, which tell when a wait has done all it
// can, and which fail if it leaves a goroutine behind.

type waitFunc func(context.Context, kubernetes.Interface, []resources.Resource, ...resources.WaitOption) ([]status.Report, error)

// runningWait is a wait in the background, on a clock that the test moves.
type runningWait struct {
	t       *testing.T
	clock   *testclock.Clock
	over    atomic.Bool
	reports []status.Report
	err     error
}

func startWait(t *testing.T, wait waitFunc, client kubernetes.Interface, rs []resources.Resource, opts ...resources.WaitOption) *runningWait {
	w := &runningWait{t: t, clock: testclock.NewClock(time.Date(2026, 12, 25, 4, 45, 0, 0, time.UTC))}
	go func() {
		w.reports, w.err = wait(t.Context(), client, rs, append(opts, resources.WithClock(w.clock))...)
		w.over.Store(true)
	}()
	synctest.Wait()
	return w
}

// lasts wants the wait to be still going after d.
func (w *runningWait) lasts(d time.Duration) {
	w.t.Helper()
	w.advance(d)
	if w.over.Load() {
		w.t.Fatalf("the wait has ended: %+v, %v", w.reports, w.err)
	}
}

// ends wants the wait to end within d, with an error of that kind, or nil.
func (w *runningWait) ends(d time.Duration, want error, words ...string) {
	w.t.Helper()
	w.advance(d)
	if !w.over.Load() {
		w.t.Fatal("the wait goes on")
	}
	text := w.reports[0].Message
	if w.err != nil {
		text = w.err.Error()
	}
	if !errors.Is(w.err, want) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		w.t.Fatalf("got %q, %v; want %v with %q", text, w.err, want, words)
	}
}

func (w *runningWait) advance(d time.Duration) {
	for synctest.Wait(); d > 0 && !w.over.Load(); d -= time.Second {
		w.clock.Advance(time.Second)
		synctest.Wait()
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func resourceOf(obj resources.APIObject) schema.GroupVersionResource {
	kinds, _, _ := scheme.Scheme.ObjectKinds(obj)
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return plural
}

func discard(t *testing.T, client *fake.Clientset, obj resources.APIObject) {
	t.Helper()
	if err := client.Tracker().Delete(resourceOf(obj), obj.GetNamespace(), obj.GetName()); err != nil {
		t.Fatal(err)
	}
}

func daemonSetsNamed(names ...string) []resources.Resource {
	var rs []resources.Resource
	for _, name := range names {
		rs = append(rs, resources.NewDaemonSet(name, "ns", nil))
	}
	return rs
}

func TestWaitEndsWhenTheGraceOfItsCauseHasPassed(t *testing.T) {
	for name, grace := range map[string]time.Duration{
		"job-failed": 0, "image-pull": 20, "deployment-bad-upgrade": 20, "missing-secret-volume": 30, "missing-configmap-env": 30,
		"missing-service-account": 30, "statefulset-no-storage-class": 30, "terminating": 30, "crash-loop": 45, "init-crash": 45,
		"out-of-memory": 45, "quota": 60, "no-pod-network": 120,
	} {
		inBubble(t, name, func(t *testing.T) {
			c := loadCapture(t, name)
			w := startWait(t, resources.WaitActive, c.client, []resources.Resource{c.resource})
			if grace > 0 {
				w.lasts((grace - 1) * time.Second)
			}
			w.ends(min(grace, 1)*time.Second, resources.ErrStuck, c.resource.ID().String())
		})
	}
}

func TestWaitTimesOutOnWhatTimeMayMend(t *testing.T) {
	for name, word := range map[string]string{"unschedulable": "Insufficient cpu", "readiness-probe": "Readiness probe failed"} {
		inBubble(t, name, func(t *testing.T) {
			c := loadCapture(t, name)
			w := startWait(t, resources.WaitActive, c.client, []resources.Resource{c.resource}, resources.Grace{})
			w.lasts(5*time.Minute - time.Second)
			w.ends(time.Second, jujuerrors.Timeout, "after 5m0s", word)
			if detail, ok := errors.AsType[*resources.WaitError](w.err); !ok || len(detail.Unfinished) != 1 || errors.Is(w.err, resources.ErrStuck) {
				t.Errorf("got %#v", w.err)
			}
		})
	}
}

func TestWaitActive(t *testing.T) {
	starting, up := oneNodeDaemonSet("a", 0), oneNodeDaemonSet("a", 1)
	inBubble(t, "ends on a change without time passing, and tells each report once", func(t *testing.T) {
		client := fake.NewClientset(starting)
		var told []string
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"),
			resources.OnProgress(func(p resources.Progress) { told = append(told, fmt.Sprint(p.ID, " ", p.Report.Status, " ", p.Done)) }))
		w.lasts(10 * time.Second)
		store(t, client, up)
		w.ends(0, nil)
		if want := []string{"DaemonSet ns/a waiting false", "DaemonSet ns/a active true"}; !slices.Equal(told, want) {
			t.Errorf("told %q", told)
		}
	})
	inBubble(t, "does not add up the stumbles of different pods", func(t *testing.T) {
		client := fake.NewClientset(starting)
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"))
		for i := range 5 {
			pod := waitingPod(fmt.Sprint("pod-", i), starting, "ErrImagePull")
			store(t, client, pod)
			w.lasts(15 * time.Second)
			discard(t, client, pod)
		}
	})
	inBubble(t, "keeps counting while the kubelet alternates its reasons", func(t *testing.T) {
		client := fake.NewClientset(starting, waitingPod("p", starting, "ErrImagePull"))
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"), resources.Grace{Class: status.ClassImage, Duration: time.Minute})
		w.lasts(59 * time.Second)
		store(t, client, waitingPod("p", starting, "ImagePullBackOff"))
		w.ends(time.Second, resources.ErrStuck, "ImagePullBackOff")
	})
	inBubble(t, "does not fail on the word of a watch that is behind", func(t *testing.T) {
		client := fake.NewClientset(starting, waitingPod("p", starting, "ErrImagePull"))
		client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) { return true, watch.NewFake(), nil })
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"))
		store(t, client, waitingPod("p", starting, "ContainerCreating"))
		w.lasts(time.Minute)
	})
	for capture, arrival := range map[string]resources.APIObject{
		"missing-secret-volume":   &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls-keys"}},
		"missing-service-account": &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "runner"}},
	} {
		inBubble(t, "outlasts the back-off once it has mended "+capture, func(t *testing.T) {
			c := loadCapture(t, capture)
			w := startWait(t, resources.WaitActive, c.client, []resources.Resource{c.resource})
			w.lasts(29 * time.Second)
			arrival.SetNamespace(capture)
			store(t, c.client, arrival)
			w.ends(5*time.Minute, jujuerrors.Timeout, "waiting:", arrival.GetName()+" was missing and now exists")
		})
	}
	for startsAfter, endsAfter := range map[time.Duration]time.Duration{40: 70, 200: 230} {
		inBubble(t, fmt.Sprint("runs no grace for a Secret while its maker takes ", startsAfter*time.Second, " to start"), func(t *testing.T) {
			c := loadCapture(t, "missing-secret-volume")
			store(t, c.client, starting)
			w := startWait(t, resources.WaitActive, c.client, append(daemonSetsNamed("a"), c.resource))
			w.lasts(startsAfter * time.Second)
			store(t, c.client, up)
			w.lasts((endsAfter - startsAfter - 1) * time.Second)
			w.ends(time.Second, resources.ErrStuck, "tls-keys")
		})
	}
	inBubble(t, "wants all to be active at once", func(t *testing.T) {
		client := fake.NewClientset(up, oneNodeDaemonSet("b", 0))
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a", "b"))
		store(t, client, starting)
		w.lasts(0)
		store(t, client, oneNodeDaemonSet("b", 1))
		w.lasts(0)
		store(t, client, up)
		w.ends(0, nil)
	})
	inBubble(t, "ends with a note under OnDelete", func(t *testing.T) {
		c := loadCapture(t, "on-delete-outdated")
		startWait(t, resources.WaitActive, c.client, []resources.Resource{c.resource}).ends(0, nil, "OnDelete")
	})
	inBubble(t, "is NotFound for what stays absent", func(t *testing.T) {
		w := startWait(t, resources.WaitActive, fake.NewClientset(), daemonSetsNamed("a"))
		w.lasts(29 * time.Second)
		w.ends(time.Second, jujuerrors.NotFound, "DaemonSet ns/a")
	})
	inBubble(t, "ends at once when reading is forbidden", func(t *testing.T) {
		client := fake.NewClientset(starting)
		forbid(client, "*", "daemonsets")
		startWait(t, resources.WaitActive, client, daemonSetsNamed("a")).ends(0, jujuerrors.Forbidden, "DaemonSet ns/a")
	})
	inBubble(t, "polls with get when listing is forbidden", func(t *testing.T) {
		client := fake.NewClientset(starting)
		forbid(client, "list", "*")
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"))
		w.lasts(time.Minute)
		store(t, client, up)
		w.ends(time.Second, nil)
	})
	for name, open := range map[string]func() (watch.Interface, error){
		"forbidden": func() (watch.Interface, error) {
			return nil, apierrors.NewForbidden(corev1.Resource("any"), "", errors.New("no role"))
		},
		"dropped": func() (watch.Interface, error) { return watch.NewEmptyWatch(), nil },
		"expired": func() (watch.Interface, error) {
			w := watch.NewRaceFreeFake()
			w.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			return w, nil
		},
	} {
		inBubble(t, "survives watches that are "+name, func(t *testing.T) {
			client := fake.NewClientset(starting)
			client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
				w, err := open()
				return true, w, err
			})
			w := startWait(t, resources.WaitActive, client, daemonSetsNamed("a"))
			w.lasts(time.Minute)
			store(t, client, up)
			w.ends(time.Second, nil)
		})
	}
	inBubble(t, "is cancelled with its last reports", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		reports, err := resources.WaitActive(ctx, fake.NewClientset(starting), daemonSetsNamed("a"), resources.OnProgress(func(resources.Progress) { cancel() }))
		if !errors.Is(err, context.Canceled) || errors.Is(err, jujuerrors.Timeout) || reports[0].Status != status.Waiting {
			t.Errorf("got %+v, %v", reports, err)
		}
	})
}

func TestWaitJudgesAgainOnlyWhatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, judged := fake.NewClientset(), map[string]int{}
		var names []string
		for i := range 200 {
			names = append(names, fmt.Sprint("ds-", i))
			store(t, client, oneNodeDaemonSet(names[i], 0))
		}
		var counting atomic.Bool
		rule := func(obj *unstructured.Unstructured, _ time.Time) status.Report {
			if counting.Load() {
				judged[obj.GetName()]++
			}
			return status.Report{Status: status.Waiting}
		}
		w := startWait(t, resources.WaitActive, client, daemonSetsNamed(names...), resources.StatusRule{Group: "apps", Kind: "DaemonSet", Rule: rule})
		counting.Store(true)
		store(t, client, oneNodeDaemonSet("ds-7", 1))
		w.lasts(0)
		if len(judged) != 1 || judged["ds-7"] != 1 {
			t.Errorf("judged %v", judged)
		}
	})
}

// ownJudge embeds a resource of the package and overrides its judgement.
type ownJudge struct {
	*resources.DaemonSet
	answers []resources.StatusResult
}

func (r *ownJudge) ComputeStatus(context.Context, kubernetes.Interface, time.Time, ...resources.StatusOption) (status.Report, error) {
	answer := r.answers[0]
	r.answers = r.answers[1:]
	return answer.Report, answer.Err
}

func TestWaitAsksSomeoneElsesResource(t *testing.T) {
	answering := func(answers ...resources.StatusResult) []resources.Resource {
		return []resources.Resource{&ownJudge{resources.NewDaemonSet("a", "ns", nil), answers}}
	}
	is := func(s status.Status) resources.StatusResult {
		return resources.StatusResult{Report: status.Report{Status: s}}
	}
	inBubble(t, "until active, past a failed read", func(t *testing.T) {
		w := startWait(t, resources.WaitActive, nil, answering(is(status.Waiting), resources.StatusResult{Err: errors.New("reset")}, is(status.Active)))
		w.lasts(time.Second)
		w.ends(time.Second, nil)
	})
	inBubble(t, "until its error has lasted", func(t *testing.T) {
		w := startWait(t, resources.WaitActive, nil, answering(slices.Repeat([]resources.StatusResult{is(status.Error)}, 16)...))
		w.ends(15*time.Second, resources.ErrStuck)
	})
	inBubble(t, "until gone", func(t *testing.T) {
		startWait(t, resources.WaitGone, nil, answering(is(status.Terminated), resources.StatusResult{Err: jujuerrors.NotFound})).ends(time.Second, nil, "gone")
	})
}

func TestWaitForAJobWithATimeToLive(t *testing.T) {
	running := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job", Namespace: "ns", UID: "job"}, Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(0))}}
	read := func(t *testing.T, client *fake.Clientset) []resources.Resource {
		job := resources.New(running)
		if err := job.Get(t.Context(), client); err != nil {
			t.Fatal(err)
		}
		return []resources.Resource{job}
	}
	for condition, want := range map[batchv1.JobConditionType]error{batchv1.JobComplete: nil, batchv1.JobFailed: resources.ErrStuck} {
		inBubble(t, string(condition)+" and being deleted", func(t *testing.T) {
			client := fake.NewClientset(running)
			w := startWait(t, resources.WaitActive, client, read(t, client))
			ended := running.DeepCopy()
			ended.DeletionTimestamp, ended.Status.Conditions = new(metav1.Now()), []batchv1.JobCondition{{Type: condition, Status: corev1.ConditionTrue}}
			store(t, client, ended)
			discard(t, client, ended)
			w.ends(0, want)
		})
	}
	for reason, want := range map[string]error{"Completed": nil, "BackoffLimitExceeded": resources.ErrStuck, "SuccessfulCreate": jujuerrors.NotFound} {
		inBubble(t, "gone unseen after "+reason, func(t *testing.T) {
			client := fake.NewClientset(running, &corev1.Event{
				ObjectMeta: running.ObjectMeta, Reason: reason, InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: "job", UID: "job"},
			})
			job := read(t, client)
			discard(t, client, running)
			startWait(t, resources.WaitActive, client, job).ends(30*time.Second, want)
		})
	}
}

func TestWaitGone(t *testing.T) {
	held, successor := oneNodeDaemonSet("a", 1), oneNodeDaemonSet("a", 1)
	held.DeletionTimestamp, held.Finalizers, successor.UID = new(metav1.Now()), []string{"example.com/hold"}, "new"
	inBubble(t, "names the finalizer that holds it", func(t *testing.T) {
		w := startWait(t, resources.WaitGone, fake.NewClientset(held), daemonSetsNamed("a", "absent"), resources.Timeout(time.Hour))
		w.lasts(time.Hour - time.Second)
		w.ends(time.Second, jujuerrors.Timeout, "for DaemonSet ns/a", "example.com/hold")
	})
	inBubble(t, "waits for a deletion that is still to come", func(t *testing.T) {
		client := fake.NewClientset(successor)
		w := startWait(t, resources.WaitGone, client, daemonSetsNamed("a"))
		w.lasts(time.Minute)
		discard(t, client, successor)
		w.ends(0, nil, "gone")
	})
	inBubble(t, "ends when the name comes back", func(t *testing.T) {
		client := fake.NewClientset(held)
		w := startWait(t, resources.WaitGone, client, daemonSetsNamed("a"))
		store(t, client, successor)
		w.ends(0, nil, "new object")
	})
	inBubble(t, "ends when the name came back before the wait began", func(t *testing.T) {
		client, rs := fake.NewClientset(oneNodeDaemonSet("a", 1)), daemonSetsNamed("a")
		if _, err := rs[0].Delete(t.Context(), client); err != nil {
			t.Fatal(err)
		}
		store(t, client, successor)
		startWait(t, resources.WaitGone, client, rs).ends(0, nil, "new object")
	})
}
