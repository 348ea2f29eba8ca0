package observe

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

var configMaps = Scope{Collection: meta.MustBuiltin("", "ConfigMap").Ref("ns", "")}

func configMap(name, version string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns", ResourceVersion: version}}
}

func startCache(t *testing.T, client *fake.Clientset, opts CacheOptions) *Cache {
	c := NewCache(t.Context(), run.API(t.Context(), client, nil), configMaps, opts)
	t.Cleanup(c.Close)
	synctest.Wait()
	return c
}

// holds lets d pass in the bubble, and wants the cache to have these objects, as name@version.
func holds(t *testing.T, c *Cache, d time.Duration, want ...string) {
	t.Helper()
	<-time.After(d)
	synctest.Wait()
	items, err := c.List()
	var got []string
	for _, item := range items {
		got = append(got, tree.Name(item.Tree)+"@"+tree.Version(item.Tree))
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func create(t *testing.T, client *fake.Clientset, obj runtime.Object) {
	t.Helper()
	if err := client.Tracker().Add(obj); err != nil {
		t.Fatal(err)
	}
}

func watchWith(client *fake.Clientset, open func() (watch.Interface, error)) {
	client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
		w, err := open()
		return true, w, err
	})
}

func TestCacheCatchesUpWhateverBecomesOfItsWatch(t *testing.T) {
	for name, c := range map[string]struct {
		open   func() (watch.Interface, error)
		within time.Duration
	}{
		"sound":     {nil, 0},
		"dropped":   {func() (watch.Interface, error) { return watch.NewEmptyWatch(), nil }, PollInterval},
		"forbidden": {func() (watch.Interface, error) { return nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil) }, PollInterval},
		"silent":    {func() (watch.Interface, error) { return watch.NewFake(), nil }, defaultMaxSilence + silencePerObject},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewClientset(configMap("a", "1"))
				if c.open != nil {
					watchWith(client, c.open)
				}
				cache := startCache(t, client, CacheOptions{})
				holds(t, cache, 0, "a@1")
				create(t, client, configMap("b", "2"))
				if err := client.CoreV1().ConfigMaps("ns").Delete(t.Context(), "a", metav1.DeleteOptions{}); err != nil {
					t.Fatal(err)
				}
				holds(t, cache, c.within, "b@2")
			})
		})
	}
}

func TestRefreshListsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		watchWith(client, func() (watch.Interface, error) { return watch.NewFake(), nil })
		cache := startCache(t, client, CacheOptions{})
		create(t, client, configMap("a", "1"))
		holds(t, cache, 0)
		cache.Refresh()
		holds(t, cache, 0, "a@1")
	})
}

func TestCacheKeepsItsObjectsUntilARefusalStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset(configMap("a", "1"))
		var refusing atomic.Bool
		watchWith(client, func() (watch.Interface, error) { return watch.NewEmptyWatch(), nil })
		client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			return refusing.Load(), nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil)
		})
		cache := startCache(t, client, CacheOptions{})
		refusing.Store(true)
		holds(t, cache, RefusalsTolerated*PollInterval, "a@1")
		<-time.After(PollInterval)
		synctest.Wait()
		if item, err := cache.Get("a"); item != nil || !IsRefusal(err) {
			t.Errorf("got %v, %v", item, err)
		}
	})
}

func TestCacheKeepsOnlyItsNamesAndNeverGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, stream := fake.NewClientset(configMap("a", "1"), configMap("other", "2")), watch.NewFake()
		watchWith(client, func() (watch.Interface, error) { return stream, nil })
		cache := startCache(t, client, CacheOptions{Names: []string{"a", "b"}})
		stream.Add(configMap("another", "3"))
		holds(t, cache, 0, "a@1")

		stream.Add(configMap("b", "10"))
		stream.Modify(configMap("b", "9"))
		holds(t, cache, 0, "a@1", "b@10")
		stream.Delete(configMap("b", "11"))
		holds(t, cache, 0, "a@1")
		if last := cache.lastState("b"); last == nil || tree.Version(last.Tree) != "11" {
			t.Errorf("the last state is %v", last)
		}
	})
}

type widget struct{ corev1.ConfigMap }

func (w *widget) DeepCopyObject() runtime.Object { return &widget{*w.DeepCopy()} }

func TestDecodeIgnoresWhatAnEmbedderRegisters(t *testing.T) {
	scheme.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, &widget{})
	if obj, ok := Decode(tree.Object{"apiVersion": "example.com/v1", "kind": "Widget"}).(*unstructured.Unstructured); !ok {
		t.Errorf("got %T", obj)
	}
	if obj, ok := Decode(tree.Object{"apiVersion": "v1", "kind": "Pod"}).(*corev1.Pod); !ok {
		t.Errorf("got %T", obj)
	}
}
