// Package fakecluster is the state behind davittest's fake. It answers the actions of client-go's fake
// clients, and adds what their own tracker lacks: UIDs, versions, generations, conflicts, finalizers,
// garbage collection, custom resources, and workloads that get pods.
//
// All that follows from an action has happened when the action returns. Only a watch has a goroutine.
package fakecluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/internal/tree"
)

// Cluster holds the objects. It is safe for concurrent use.
type Cluster struct {
	mu sync.Mutex
	// objects has one entry for all versions of a resource.
	objects map[schema.GroupResource]map[types.NamespacedName]tree.Object
	// history holds every write. The resource version of the i-th is i+1.
	history []change
	// written is closed, and replaced, at each write.
	written chan struct{}
	// handled is the number of writes that the controllers have reacted to.
	handled int
	// inside is the controllers' client. It takes no lock, and a test sees none of its actions.
	inside  *fake.Clientset
	kubelet *nodes.Simulator
}

// change is one write. before is nil for a create.
type change struct {
	event         watch.EventType
	resource      schema.GroupResource
	before, after tree.Object
}

// New returns a cluster that holds the objects, with the status that they have.
func New(objects []runtime.Object) (*Cluster, error) {
	c := &Cluster{
		objects: map[schema.GroupResource]map[types.NamespacedName]tree.Object{},
		written: make(chan struct{}),
		inside:  &fake.Clientset{},
	}
	c.inside.AddReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		answer, err := c.answer(action)
		return true, answer, err
	})
	c.kubelet = nodes.NewPassive(c.inside)
	if err := c.seed(objects); err != nil {
		return nil, err
	}
	c.runControllers()
	return c, nil
}

// React answers an action, as the last reactor of a fake client, and then lets the controllers act on it.
func (c *Cluster) React(action k8stesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.runControllers()
	answer, err := c.answer(action)
	return true, answer, err
}

// SetImage gives a behaviour to every container of an image, now and later.
func (c *Cluster) SetImage(image string, behaviour nodes.Behaviour) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kubelet.SetImage(image, behaviour)
	for _, pod := range c.list(pods, "") {
		c.reconcile(pods, nameOf(pod))
	}
	c.runControllers()
}

// Log returns the log of one of a pod's containers.
func (c *Cluster) Log(pod types.NamespacedName, options *corev1.PodLogOptions) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kubelet.Log(context.Background(), pod, options)
}

// list returns the objects of a resource, sorted. An empty namespace means all.
func (c *Cluster) list(resource schema.GroupResource, namespace string) []tree.Object {
	return c.listWhere(resource, func(obj tree.Object) bool { return namespace == "" || tree.Namespace(obj) == namespace })
}

func (c *Cluster) listWhere(resource schema.GroupResource, matches func(tree.Object) bool) []tree.Object {
	var found []tree.Object
	for _, obj := range c.objects[resource] {
		if matches(obj) {
			found = append(found, obj)
		}
	}
	slices.SortFunc(found, func(a, b tree.Object) int {
		return cmp.Or(cmp.Compare(tree.Namespace(a), tree.Namespace(b)), cmp.Compare(tree.Name(a), tree.Name(b)))
	})
	return found
}

// resources returns the resources that have had an object, in a fixed order.
func (c *Cluster) resources() []schema.GroupResource {
	return slices.SortedFunc(maps.Keys(c.objects), func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) })
}

// store makes a write under the next resource version, and returns the object as stored.
func (c *Cluster) store(event watch.EventType, resource schema.GroupResource, obj tree.Object) tree.Object {
	obj = tree.With(obj, strconv.Itoa(len(c.history)+1), "metadata", "resourceVersion")
	if c.objects[resource] == nil {
		c.objects[resource] = map[types.NamespacedName]tree.Object{}
	}
	c.history = append(c.history, change{event, resource, c.objects[resource][nameOf(obj)], obj})
	if event == watch.Deleted {
		delete(c.objects[resource], nameOf(obj))
	} else {
		c.objects[resource][nameOf(obj)] = obj
	}
	close(c.written)
	c.written = make(chan struct{})
	return obj
}

// nextUID counts, so that a test gives the same UIDs in every run.
func (c *Cluster) nextUID() string {
	return fmt.Sprintf("00000000-0000-4000-8000-%012d", len(c.history)+1)
}

// nextAddress returns a loopback address that no pod has had.
func (c *Cluster) nextAddress() string {
	n := len(c.history)
	return fmt.Sprintf("127.%d.%d.%d", 1+n>>16, n>>8&0xff, n&0xff)
}

func nameOf(obj tree.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: tree.Namespace(obj), Name: tree.Name(obj)}
}
