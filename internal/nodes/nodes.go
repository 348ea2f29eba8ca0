// Package nodes simulates nodes and their kubelets on a real control plane. Pods that are bound to
// them start, fail and go away with the states and events of a real kubelet, but nothing is run.
//
// A container is healthy unless its image tag asks for another [Behaviour], as "app:crash" and
// "app:v2-crash" do, so tests that share the nodes do not disturb each other. A pod whose restart policy
// is not Always completes at once. A pod waits for the Secrets and ConfigMaps that it needs.
// The API server can read a container's log, which [LogVariable] adds to.
//
// Pods get no IP address: only a loopback one would be safe, and an EndpointSlice may not hold that.
package nodes

import (
	"context"
	"fmt"
	"net/http/httptest"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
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
	queue   workqueue.TypedRateLimitingInterface[types.NamespacedName]
	events  record.EventBroadcaster
	logs    *httptest.Server
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	pods  map[types.NamespacedName]*corev1.Pod
	nodes map[string]node
	byPod map[types.UID]Behaviour
	// environments holds, by pod and container, the variables of the latest start.
	environments map[types.UID]map[string]map[string]string
	byImage      map[string]Behaviour
	digests      map[nodeImage]string
	retries      map[types.UID]retries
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
	s.logs.Close()
}

func newSimulator(client kubernetes.Interface, options Options) *Simulator {
	if options.Backoff <= 0 {
		options.Backoff = kubeletBackoff
	}
	return &Simulator{
		client:       client,
		backoff:      options.Backoff,
		pods:         map[types.NamespacedName]*corev1.Pod{},
		nodes:        map[string]node{},
		byPod:        map[types.UID]Behaviour{},
		environments: map[types.UID]map[string]map[string]string{},
		byImage:      map[string]Behaviour{},
		digests:      map[nodeImage]string{},
		retries:      map[types.UID]retries{},
	}
}

func (s *Simulator) run(start context.Context) error {
	// The zero logger discards what client-go would say about an API server that a test has stopped.
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	s.cancel = cancel
	s.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](5*time.Millisecond, time.Second))
	s.startRecording(ctx)
	s.serveLogs()
	resourceVersion, err := s.listPods(start)
	if err != nil {
		return fmt.Errorf("simulated nodes could not list pods: %w", err)
	}
	s.running.Go(func() { s.followPods(ctx, resourceVersion) })
	for range workers {
		s.running.Go(func() { s.work(ctx) })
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

// change edits the simulator's settings and has every pod looked at again.
func (s *Simulator) change(edit func()) {
	s.mu.Lock()
	edit()
	s.mu.Unlock()
	for _, pod := range s.allPods() {
		s.queue.Add(nameOf(pod))
	}
}
