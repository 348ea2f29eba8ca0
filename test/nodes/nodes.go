// Package nodes simulates nodes and their kubelets on a real control plane. Pods that are bound to
// them start, fail and go away with the states and events of a real kubelet, but nothing is run.
//
// A container is healthy unless its image tag asks for another [Behaviour], as "app:crash" and
// "app:v2-crash" do, so tests that share the nodes do not disturb each other. A pod whose restart policy
// is not Always completes at once. A pod waits for the Secrets and ConfigMaps that it needs.
//
// Pods get no IP address: only a loopback one would be safe, and an EndpointSlice may not hold that.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	workers        = 8
	kubeletBackoff = 10 * time.Second
)

// Options says which nodes to start with, and how fast their time runs.
type Options struct {
	// Count nodes are added at the start, named by [Name].
	Count int
	// Backoff is the first wait before a crashed container restarts or a failed pull is tried again. It
	// doubles each time. A passing state, such as ErrImagePull, lasts a tenth of it. The default is the
	// kubelet's ten seconds, with which a pod shows ImagePullBackOff after one second and
	// CrashLoopBackOff after two.
	Backoff time.Duration
}

// Simulator is a set of simulated nodes. It is safe for concurrent use.
type Simulator struct {
	client  kubernetes.Interface
	backoff time.Duration
	pods    cache.SharedIndexInformer
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
	events  record.EventBroadcaster
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	nodes   map[string]node
	byPod   map[types.UID]Behaviour
	byImage map[string]Behaviour
	digests map[nodeImage]string
	retries map[types.UID]retries
}

// Name returns the name of the i-th node that [Start] adds, counting from 1.
func Name(i int) string {
	return fmt.Sprintf("node-%d", i)
}

// Start adds the nodes and serves their pods until Stop. ctx bounds the start only.
func Start(ctx context.Context, config *rest.Config, options Options) (*Simulator, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent, config.WarningHandler = -1, "kubelet", rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	s := newSimulator(client, options)
	if err := s.run(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	for i := range options.Count {
		if err := s.Add(ctx, Name(i+1), nil); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Stop ends the simulation. Nodes and pods stay in the cluster as they are.
func (s *Simulator) Stop() {
	s.cancel()
	s.queue.ShutDown()
	s.running.Wait()
	s.events.Shutdown()
}

func newSimulator(client kubernetes.Interface, options Options) *Simulator {
	if options.Backoff <= 0 {
		options.Backoff = kubeletBackoff
	}
	bound := cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
		func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" })
	return &Simulator{
		client:  client,
		backoff: options.Backoff,
		pods:    cache.NewSharedIndexInformer(bound, &corev1.Pod{}, 0, nil),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](5*time.Millisecond, time.Second)),
		nodes:   map[string]node{},
		byPod:   map[types.UID]Behaviour{},
		byImage: map[string]Behaviour{},
		digests: map[nodeImage]string{},
		retries: map[types.UID]retries{},
	}
}

func (s *Simulator) run(start context.Context) error {
	// The zero logger discards what client-go would say about an API server that a test has stopped.
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	s.cancel = cancel
	s.startRecording(ctx)
	_, err := s.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    s.enqueue,
		UpdateFunc: func(_, pod any) { s.enqueue(pod) },
		DeleteFunc: s.forget,
	})
	if err != nil {
		return err
	}
	s.running.Go(func() { s.pods.RunWithContext(ctx) })
	for range workers {
		s.running.Go(func() { s.work(ctx) })
	}
	if !cache.WaitForCacheSync(start.Done(), s.pods.HasSynced) {
		return errors.Join(errors.New("simulated nodes could not list pods"), start.Err())
	}
	return nil
}

func (s *Simulator) work(ctx context.Context) {
	for {
		name, done := s.queue.Get()
		if done {
			return
		}
		if err := s.sync(ctx, name); err != nil {
			s.queue.AddRateLimited(name)
		} else {
			s.queue.Forget(name)
		}
		s.queue.Done(name)
	}
}

func (s *Simulator) enqueue(object any) {
	s.queue.Add(cache.MetaObjectToName(object.(*corev1.Pod)))
}

func (s *Simulator) forget(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if pod, ok := object.(*corev1.Pod); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.byPod, pod.UID)
		delete(s.retries, pod.UID)
	}
}

// change edits the simulator's settings and has every pod looked at again.
func (s *Simulator) change(edit func()) {
	s.mu.Lock()
	edit()
	s.mu.Unlock()
	for _, pod := range s.pods.GetStore().List() {
		s.enqueue(pod)
	}
}
