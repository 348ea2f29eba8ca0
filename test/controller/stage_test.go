package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestStoriesOnTheFake(t *testing.T) {
	t.Parallel()
	for name, tell := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := davittest.NewFake()
			tell(t, stage{fake, t, fake, fake.Dynamic(), "shop"})
		})
	}
}

func TestStoriesOnAControlPlane(t *testing.T) {
	t.Parallel()
	cluster := davittest.Start(t, davittest.Backoff(time.Second))
	t.Run("a node fails and heals", func(t *testing.T) { // before the others begin, since they share it
		s := stage{cluster, t, cluster.Client(), nil, cluster.Namespace(t)}
		agent := running("DaemonSet", "agent", s.image("v1"))
		s.expectRun(agent, "DaemonSet agent created", s.wait()...)
		cluster.FailNode(t, "node-2")
		harness.Eventually(t, "the report names the node", func() error {
			report, err := s.read(agent)[0].ComputeStatus(t.Context(), s.client, time.Now(), resources.Namespace(s.namespace), resources.SkipNotReadyNodes(true))
			if err == nil && !strings.Contains(report.Message, "node-2") {
				err = fmt.Errorf("it is %+v", report)
			}
			return err
		})
		cluster.HealNode(t, "node-2")
		s.awaitVerdict(agent, "active")
	})
	for name, tell := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell(t, stage{cluster, t, cluster.Client(), dynamic.NewForConfigOrDie(cluster.Config()), cluster.Namespace(t)})
		})
	}
}

type images interface {
	FailImage(image string, how davittest.Failure)
	HealImage(image string)
}

// stage is a namespace in either half of davittest.
type stage struct {
	images
	t         *testing.T
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	namespace string
}

// image returns an image that no other story uses.
func (s stage) image(tag string) string { return "127.0.0.1:1/" + s.namespace + ":" + tag }

// running returns a workload whose container has a probe, so that a wait ends as soon as it is ready.
func running(kind, name, image string) string {
	return strings.Replace(Workload(kind, name, "", Container("readinessProbe: {exec: {command: [probe]}}")), Image, image, 1)
}

func job(name, image string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, "+
		"template: {spec: {restartPolicy: Never, containers: [{name: app, image: '%s'}]}}}}", name, image)
}

func (s stage) wait() []applier.Option {
	return []applier.Option{applier.Wait(true), applier.Timeout(harness.Timeout), applier.WithWaitOption(resources.Grace{})}
}

func (s stage) read(documents string) []resources.Resource {
	s.t.Helper()
	if documents == "" {
		return nil
	}
	objects, err := manifest.Read("story.yaml", strings.NewReader(strings.ReplaceAll(documents, "$NS", s.namespace)))
	Must(s.t, err)
	return objects
}

func (s stage) run(documents string, opts ...applier.Option) (applier.Result, error) {
	s.t.Helper()
	queue := applier.New(applier.Namespace(s.namespace))
	queue.Apply(s.read(documents)...)
	return queue.Run(s.t.Context(), s.client, opts...)
}

func (s stage) expectRun(documents, want string, opts ...applier.Option) {
	s.t.Helper()
	result, err := s.run(documents, opts...)
	Must(s.t, err)
	Same(s.t, "the result", summary(result), want)
}

func summary(result applier.Result) string {
	var items []string
	for _, item := range result.Items {
		items = append(items, fmt.Sprintf("%s %s %s", item.ID.Kind, item.ID.Name, item.Action))
	}
	return strings.Join(items, ", ")
}

// configMap returns nil for one that is absent.
func (s stage) configMap(name string) *corev1.ConfigMap {
	s.t.Helper()
	found, err := s.client.CoreV1().ConfigMaps(s.namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	Must(s.t, err)
	return found
}

// awaitVerdict waits for a report of "STATUS", or of "STATUS/CLASS/REASON" if it has a cause.
func (s stage) awaitVerdict(document, want string) {
	s.t.Helper()
	harness.Eventually(s.t, "the verdict is "+want, func() error {
		report, err := s.read(document)[0].ComputeStatus(s.t.Context(), s.client, time.Now(), resources.Namespace(s.namespace))
		got := string(report.Status)
		if len(report.Causes) > 0 {
			got = fmt.Sprintf("%s/%s/%s", got, report.Causes[0].Class, report.Causes[0].Reason)
		}
		if err == nil && got != want {
			err = fmt.Errorf("it is %s: %s", got, report.Message)
		}
		return err
	})
}

// awaitPods waits until the namespace has one pod for each image, and no other.
func (s stage) awaitPods(want ...string) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("the pods run %q", want), func() error {
		list, err := s.client.CoreV1().Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{})
		Must(s.t, err)
		var got []string
		for _, pod := range list.Items {
			got = append(got, pod.Spec.Containers[0].Image)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("they run %q", got)
		}
		return nil
	})
}

func secret(name string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {k: v}}"
}
