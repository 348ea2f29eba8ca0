package davittest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/fakecluster"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/nodes"
)

// Fake is client-go's fake clientset with the habits of a cluster. It keeps UIDs, resource versions and
// generations, refuses a stale write, honours finalizers and owners, and serves the kinds of its CRDs.
// A workload has its pods, and its status, when the write that changed it returns.
//
// It does not validate, default or authorize. It is safe for concurrent use, and works under testing/synctest.
type Fake struct {
	kubernetes.Interface
	// Fake records the requests and holds the reactors, for custom resources too. Use its Actions to see what was
	// sent, and its PrependReactor to make a request fail. The writes of the fake's own controllers are not among
	// the actions.
	*k8stesting.Fake

	cluster *fakecluster.Cluster
}

// NewFake returns a fake that holds the objects. It has three nodes, unless the objects include some.
// An object of a type outside k8s.io/api needs its apiVersion and kind, and a custom resource needs its
// CRD among the objects. NewFake panics on an object that it cannot hold, as client-go's fake does.
func NewFake(objects ...runtime.Object) *Fake {
	cluster, err := fakecluster.New(objects)
	if err != nil {
		panic(fmt.Errorf("davittest.NewFake: %w", err))
	}
	clientset := fake.NewSimpleClientset()
	clientset.ReactionChain, clientset.WatchReactionChain = nil, nil
	clientset.AddReactor("*", "*", cluster.React)
	clientset.AddWatchReactor("*", cluster.Watch)
	return &Fake{Interface: clientset, Fake: &clientset.Fake, cluster: cluster}
}

// FailImage makes every container of exactly this image fail, now and later.
func (f *Fake) FailImage(image string, how Failure) { f.cluster.SetImage(image, how.behaviour()) }

// HealImage makes every container of the image healthy, whatever its tag.
func (f *Fake) HealImage(image string) { f.cluster.SetImage(image, nodes.Healthy) }

// IsWatchListSemanticsUnSupported tells an informer to list and then watch, as client-go's own fake does.
func (f *Fake) IsWatchListSemanticsUnSupported() bool { return true }

// Dynamic returns a client for the same objects, with which a test can write a custom resource's status.
func (f *Fake) Dynamic() dynamic.Interface { return dynamicClient{f.Fake} }

// Discovery returns client-go's fake discovery client. davit finds the custom resources through it.
func (f *Fake) Discovery() discovery.DiscoveryInterfaces {
	return kube.FakeDiscovery{DiscoveryInterfaces: f.Interface.Discovery(), Dynamic: f.Dynamic(), UntypedKinds: f.cluster.UntypedKinds}
}

// CoreV1 returns the fake's client for the core group, whose pods have logs.
func (f *Fake) CoreV1() typedcorev1.CoreV1Interface {
	return coreClient{f.Interface.CoreV1(), f.cluster}
}

type coreClient struct {
	typedcorev1.CoreV1Interface
	cluster *fakecluster.Cluster
}

func (c coreClient) Pods(namespace string) typedcorev1.PodInterface {
	return podClient{c.CoreV1Interface.Pods(namespace), c.cluster, namespace}
}

type podClient struct {
	typedcorev1.PodInterface
	cluster   *fakecluster.Cluster
	namespace string
}

// GetLogs passes the reactors by, because client-go's action for a log does not name the pod.
func (c podClient) GetLogs(name string, options *corev1.PodLogOptions) *rest.Request {
	var logs fake.Clientset
	logs.AddReactor("get", "pods", func(k8stesting.Action) (bool, runtime.Object, error) {
		text, err := c.cluster.Log(types.NamespacedName{Namespace: c.namespace, Name: name}, options)
		return true, &runtime.Unknown{Raw: []byte(text)}, err
	})
	return logs.CoreV1().Pods(c.namespace).GetLogs(name, options)
}

// dynamicClient hands the actions of client-go's dynamic fake to the clientset's reactors. That fake must
// be told its resources when it is made, so each resource gets one of its own.
type dynamicClient struct{ reactors *k8stesting.Fake }

func (dynamicClient) IsWatchListSemanticsUnSupported() bool { return true }

func (d dynamicClient) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{resource: "UnstructuredList"})
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		answer, err := d.reactors.Invokes(action, nil)
		if err == nil {
			answer, err = fakecluster.Untyped(answer)
		}
		if err == nil && action.GetSubresource() == "scale" {
			answer = fakecluster.AsScale(answer)
		}
		return true, answer, err
	})
	client.PrependWatchReactor("*", func(action k8stesting.Action) (bool, watch.Interface, error) {
		changes, err := d.reactors.InvokesWatch(fakecluster.UntypedWatch{WatchActionImpl: action.(k8stesting.WatchActionImpl)})
		return true, changes, err
	})
	return client.Resource(resource)
}
