// Package story has the steps that cluster tests are told in: apply this, let
// someone else write that, expect the other.
package story

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

// Other is the field manager of the other writer.
const Other = "other-writer"

// Story is one test's namespace. davit goes through Via; the other writer and the checks do not, and do not use davit.
type Story struct {
	*harness.Env
	Via   *harness.Proxy
	Davit *resources.Client

	t      testing.TB
	mapper *restmapper.DeferredDiscoveryRESTMapper
}

// New starts a story in a fresh namespace of the package's cluster.
func New(t testing.TB) *Story { return In(t, harness.New(t)) }

// In starts a story in env.
func In(t testing.TB, env *harness.Env) *Story {
	s := &Story{Env: env, t: t, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(env.Client.Discovery()))}
	return s.As(env.Access)
}

// As returns the story with davit acting as another user.
func (s *Story) As(user harness.Access) *Story {
	other := *s
	other.Via = s.ProxyFor(user)
	client, err := resources.NewClient(other.Via.Config)
	Must(s.t, err)
	other.Davit = client
	return &other
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Mentions ends the test unless err holds each of the words.
func Mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error lacks %q:\n%v", word, err)
		}
	}
}

// Same fails the test with a diff unless the values are equal.
func Same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Expand replaces $NS with the namespace, which also suits objects that have none.
func (s *Story) Expand(text string) string { return strings.ReplaceAll(text, "$NS", s.Namespace) }

// Read parses YAML documents.
func (s *Story) Read(documents ...string) []resources.Resource {
	s.t.Helper()
	found, err := manifest.Read("test.yaml", strings.NewReader(s.Expand(strings.Join(documents, "\n---\n"))))
	Must(s.t, err)
	return found
}

// Run runs a queue in the story's namespace.
func (s *Story) Run(queue applier.Applier, opts ...applier.Option) (applier.Result, error) {
	return queue.Run(s.t.Context(), s.Davit, append([]applier.Option{applier.Namespace(s.Namespace)}, opts...)...)
}

// Try applies YAML as one batch.
func (s *Story) Try(documents string, opts ...applier.Option) (applier.Result, error) {
	s.t.Helper()
	queue := applier.New()
	queue.Apply(s.Read(documents)...)
	return s.Run(queue, opts...)
}

// Apply is Try for a batch that must succeed, and that must write nothing when it is repeated.
func (s *Story) Apply(documents string, opts ...applier.Option) applier.Result {
	s.t.Helper()
	result, err := s.Try(documents, opts...)
	Must(s.t, err)
	s.Quietly(func() {
		_, err := s.Try(documents, opts...)
		Must(s.t, err)
	})
	return result
}

// Quietly fails the test if davit sends a write request during do.
func (s *Story) Quietly(do func()) {
	s.t.Helper()
	before := len(s.Via.Writes())
	do()
	for _, write := range s.Via.Writes()[before:] {
		s.t.Errorf("unexpected write: %s\n%.2000s", write, write.Body)
	}
}

// Join makes one YAML stream.
func Join(documents ...string) string { return strings.Join(documents, "\n---\n") }

// Actions gives each item's action by its name.
func Actions(result applier.Result) map[string]resources.Action {
	actions := map[string]resources.Action{}
	for _, item := range result.Items {
		actions[item.ID.Name] = item.Action
	}
	return actions
}

// IsRealWrite matches a write that is no dry run.
func IsRealWrite(r proxy.Request) bool { return r.IsWrite() && !r.IsDryRun() }

// collection finds the client for "deployment/web", "gadgets.example.test/one" or "configmap/namespace/name".
func (s *Story) collection(object string) (dynamic.ResourceInterface, string, error) {
	parts := strings.Split(s.Expand(object), "/")
	versioned, unversioned := schema.ParseResourceArg(parts[0])
	resource := unversioned.WithVersion("")
	if versioned != nil && strings.HasPrefix(versioned.Version, "v") {
		resource = *versioned
	}
	kind, err := s.mapper.KindFor(resource)
	if err != nil {
		s.mapper.Reset()
		withShortNames := restmapper.NewShortcutExpander(s.mapper, s.Client.Discovery(), nil)
		if kind, err = withShortNames.KindFor(resource); err != nil {
			return nil, "", err
		}
	}
	mapping, err := s.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, "", err
	}
	namespace := s.Namespace
	if len(parts) == 3 {
		namespace = parts[1]
	} else if mapping.Scope.Name() == "root" {
		namespace = ""
	}
	return s.Dynamic.Resource(mapping.Resource).Namespace(namespace), parts[len(parts)-1], nil
}

// Get reads an object such as "deployment/web". An absent one is nil.
func (s *Story) Get(object string) *unstructured.Unstructured {
	s.t.Helper()
	client, name, err := s.collection(object)
	Must(s.t, err)
	obj, err := client.Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	Must(s.t, err)
	return obj
}

// List reads the objects of a resource such as "pods".
func (s *Story) List(resource string) []unstructured.Unstructured {
	s.t.Helper()
	client, _, err := s.collection(resource + "/")
	Must(s.t, err)
	list, err := client.List(s.t.Context(), metav1.ListOptions{})
	Must(s.t, err)
	return list.Items
}

// Field evaluates a JSONPath on an object. A missing field is "".
func (s *Story) Field(object, path string) string {
	s.t.Helper()
	obj := s.Get(object)
	if obj == nil {
		s.t.Fatalf("%s does not exist", object)
	}
	return s.FieldOf(obj, path)
}

// FieldOf is Field for an object that has been read.
func (s *Story) FieldOf(obj *unstructured.Unstructured, path string) string {
	s.t.Helper()
	template := jsonpath.New("").AllowMissingKeys(true)
	Must(s.t, template.Parse(path))
	var out bytes.Buffer
	Must(s.t, template.Execute(&out, obj.Object))
	return out.String()
}

// Expect fails the test unless a JSONPath gives want.
func (s *Story) Expect(object, path, want string) {
	s.t.Helper()
	if got := s.Field(object, path); got != want {
		s.t.Errorf("%s %s = %q, want %q", object, path, got, want)
	}
}

// Await waits until a JSONPath gives want.
func (s *Story) Await(object, path, want string) {
	s.t.Helper()
	harness.Eventually(s.t, object+" "+path+" is "+want, func() error {
		obj := s.Get(object)
		if obj == nil {
			return errors.New("it does not exist")
		}
		if got := s.FieldOf(obj, path); got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

// Absent fails the test if one of the objects exists.
func (s *Story) Absent(objects ...string) {
	s.t.Helper()
	for _, object := range objects {
		if s.Get(object) != nil {
			s.t.Errorf("%s exists", object)
		}
	}
}

// AwaitAbsent waits until an object is gone.
func (s *Story) AwaitAbsent(object string) {
	s.t.Helper()
	harness.Eventually(s.t, object+" is gone", func() error {
		if s.Get(object) != nil {
			return errors.New("it exists")
		}
		return nil
	})
}

// Present fails the test unless the objects exist and are not being deleted.
func (s *Story) Present(objects ...string) {
	s.t.Helper()
	for _, object := range objects {
		if obj := s.Get(object); obj == nil || obj.GetDeletionTimestamp() != nil {
			s.t.Errorf("%s is gone or going", object)
		}
	}
}

// Patch is a write by the other writer, with the patch in YAML. It may be called from a proxy's hook.
func (s *Story) Patch(object string, patchType types.PatchType, patch string, subresource ...string) {
	s.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(s.Expand(patch)))
	if err == nil {
		var client dynamic.ResourceInterface
		var name string
		if client, name, err = s.collection(object); err == nil {
			_, err = client.Patch(s.t.Context(), name, patchType, body, metav1.PatchOptions{FieldManager: Other}, subresource...)
		}
	}
	if err != nil {
		s.t.Errorf("patching %s: %v", object, err)
	}
}

// Edit is Patch with a strategic merge patch.
func (s *Story) Edit(object, patch string) {
	s.t.Helper()
	s.Patch(object, types.StrategicMergePatchType, patch)
}

// Create is a create by the other writer. It may be called from a proxy's hook.
func (s *Story) Create(document string) {
	s.t.Helper()
	obj := &unstructured.Unstructured{}
	body, err := yaml.YAMLToJSON([]byte(s.Expand(document)))
	if err == nil {
		err = json.Unmarshal(body, obj)
	}
	if err == nil {
		var client dynamic.ResourceInterface
		gvk := obj.GroupVersionKind()
		where := strings.ToLower(gvk.Kind) + "." + gvk.Version + "." + gvk.Group + "/"
		if obj.GetNamespace() != "" {
			where += obj.GetNamespace() + "/"
		}
		if client, _, err = s.collection(where); err == nil {
			_, err = client.Create(s.t.Context(), obj, metav1.CreateOptions{FieldManager: Other})
		}
	}
	if err != nil {
		s.t.Errorf("creating %s: %v", obj.GetName(), err)
	}
}

// Remove is a delete by the other writer. It may be called from a proxy's hook.
func (s *Story) Remove(object string) {
	s.t.Helper()
	client, name, err := s.collection(object)
	if err == nil {
		err = client.Delete(s.t.Context(), name, metav1.DeleteOptions{})
	}
	if err != nil {
		s.t.Errorf("deleting %s: %v", object, err)
	}
}
