// Package status_test tests status, waits and events on a real control plane.
package status_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
)

const nodeCount = 3

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: nodeCount}) }

// place is a test's namespace.
type place struct {
	*harness.Env
	t testing.TB
}

func newPlace(t *testing.T) place {
	t.Parallel()
	return place{harness.New(t), t}
}

func (p place) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p place) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: p.Namespace}
}

func template(name, image string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: image}}},
	}
}

func (p place) daemonSet(name, image string) *resources.DaemonSet {
	ds := resources.NewDaemonSet(name, p.Namespace, nil)
	ds.Spec.Selector, ds.Spec.Template = template(name, image)
	return ds
}

func (p place) deployment(name, image string) *resources.Object[*appsv1.Deployment] {
	d := resources.New(&appsv1.Deployment{ObjectMeta: p.meta(name)})
	d.Value.Spec.Selector, d.Value.Spec.Template = template(name, image)
	return d
}

func (p place) statefulSet(name, image string) *resources.Object[*appsv1.StatefulSet] {
	s := resources.New(&appsv1.StatefulSet{ObjectMeta: p.meta(name), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}})
	s.Value.Spec.Selector, s.Value.Spec.Template = template(name, image)
	return s
}

func (p place) apply(rs ...resources.Resource) {
	p.t.Helper()
	for _, r := range rs {
		_, err := r.Apply(p.t.Context(), p.Client)
		p.must(err)
	}
}

func (p place) install(rs ...resources.Resource) {
	p.t.Helper()
	p.apply(rs...)
	_, err := resources.WaitActive(p.t.Context(), p.Client, rs, resources.Timeout(harness.Timeout), resources.Steady(0))
	p.must(err)
}

// pods waits until n pods have the image, and returns them.
func (p place) pods(n int, image string) []corev1.Pod {
	p.t.Helper()
	var pods []corev1.Pod
	harness.Eventually(p.t, fmt.Sprint(n, " pods have ", image), func() error {
		list, err := p.Client.CoreV1().Pods(p.Namespace).List(p.t.Context(), metav1.ListOptions{})
		p.must(err)
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image != image })
		if len(pods) != n {
			return fmt.Errorf("%d do", len(pods))
		}
		return nil
	})
	return pods
}

func hasAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// reaches waits until r has a status and words. It must not be active on the way.
func (p place) reaches(r resources.Resource, want status.Status, words ...string) {
	p.t.Helper()
	harness.Eventually(p.t, fmt.Sprint(r.ID(), " is ", want, words), func() error {
		got, err := r.ComputeStatus(p.t.Context(), p.Client, time.Now())
		p.must(err)
		if got.Status == want && hasAll(got.Message, words) {
			return nil
		} else if got.Status == status.Active {
			p.t.Fatalf("false active: %s", got.Message)
		}
		return fmt.Errorf("%s: %s", got.Status, got.Message)
	})
}

type waitFunc func(context.Context, kubernetes.Interface, []resources.Resource, ...resources.WaitOption) ([]status.Report, error)

// waiting is a wait in the background. Its clock stands still until the test moves it,
// so no container has to stay up unless the test asks for that.
type waiting struct {
	t     testing.TB
	clock *testclock.Clock
	over  chan struct{}

	mu      sync.Mutex
	latest  map[int]status.Report
	reports []status.Report
	err     error
}

func (p place) start(wait waitFunc, client kubernetes.Interface, rs []resources.Resource, opts ...resources.WaitOption) *waiting {
	w := &waiting{t: p.t, clock: testclock.NewClock(time.Now()), over: make(chan struct{}), latest: map[int]status.Report{}}
	opts = append([]resources.WaitOption{resources.Timeout(resources.Forever), resources.WithClock(w.clock), resources.Steady(0),
		resources.OnProgress(func(progress resources.Progress) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.latest[progress.Index] = progress.Report
		})}, opts...)
	go func() {
		defer close(w.over)
		w.reports, w.err = wait(p.t.Context(), client, rs, opts...)
	}()
	return w
}

func (p place) await(r resources.Resource, opts ...resources.WaitOption) *waiting {
	return p.start(resources.WaitActive, p.Client, []resources.Resource{r}, opts...)
}

func (w *waiting) isOver() bool {
	select {
	case <-w.over:
		return true
	default:
		return false
	}
}

// sees waits until the first resource's progress has the words, with the wait still going.
func (w *waiting) sees(words ...string) {
	w.t.Helper()
	harness.Eventually(w.t, fmt.Sprint("the wait reports ", words), func() error {
		if w.isOver() {
			w.t.Fatalf("the wait has ended: %+v, %v", w.reports, w.err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if report, ok := w.latest[0]; !ok || !hasAll(report.Message, words) {
			return errors.New(report.Message)
		}
		return nil
	})
}

// ends wants an error of that kind, or nil, and words in it or in the first
// report. Meanwhile it keeps moving the clock by step.
func (w *waiting) ends(step time.Duration, want error, words ...string) {
	w.t.Helper()
	harness.Eventually(w.t, "the wait ends", func() error {
		if w.isOver() {
			return nil
		}
		w.clock.Advance(step)
		w.mu.Lock()
		defer w.mu.Unlock()
		return errors.New(w.latest[0].Message)
	})
	text := w.reports[0].Message
	if w.err != nil {
		text = w.err.Error()
	}
	w.t.Log(text)
	if !errors.Is(w.err, want) || !hasAll(text, words) {
		w.t.Fatalf("got %q, %v; want %v with %q", text, w.err, want, words)
	}
}
