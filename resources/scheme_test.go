package resources_test

import (
	"errors"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

type sprocket struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Teeth             int64 `json:"teeth,omitempty"`
}

func (s *sprocket) DeepCopyObject() runtime.Object {
	return &sprocket{s.TypeMeta, *s.DeepCopy(), s.Teeth}
}

func schemeOfSprockets(versions ...string) *runtime.Scheme {
	scheme := runtime.NewScheme()
	for _, version := range versions {
		scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "test.example", Version: version, Kind: "Sprocket"}, &sprocket{})
	}
	return scheme
}

func fakeWithSprockets() *davittest.Fake {
	return davittest.NewFake(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "sprockets.test.example"},
		"spec": map[string]any{
			"group": "test.example", "scope": "Namespaced", "names": map[string]any{"kind": "Sprocket", "plural": "sprockets"},
			"versions": []any{map[string]any{"name": "v1", "served": true, "storage": true}},
		},
	}})
}

func TestNewWithSchemeNeedsNoTypeMeta(t *testing.T) {
	client, given := fakeWithSprockets(), &sprocket{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Teeth: 12}
	value := resources.NewWithScheme(schemeOfSprockets("v1"), given)
	if _, err := value.Apply(t.Context(), client); err != nil || value.Value.UID == "" || given.Kind != "" {
		t.Fatalf("got %+v from %+v: %v", value.Value, given, err)
	}

	// Some clients clear the TypeMeta of what they read into.
	value.Value.TypeMeta, value.Value.Teeth = metav1.TypeMeta{}, 13
	if change, err := value.Clone().Apply(t.Context(), client); err != nil || change.Action != resources.Configured {
		t.Fatalf("got %v, %v", change.Action, err)
	}

	chosen := &sprocket{TypeMeta: metav1.TypeMeta{APIVersion: "test.example/v1", Kind: "Sprocket"}, ObjectMeta: given.ObjectMeta}
	read := resources.NewWithScheme(schemeOfSprockets("v2", "v1"), chosen)
	if err := read.Get(t.Context(), client); err != nil || read.Value.Teeth != 13 {
		t.Errorf("got %+v, %v", read.Value, err)
	}
}

func TestASchemeThatCannotNameTheKindIsNotValid(t *testing.T) {
	for want, scheme := range map[string]*runtime.Scheme{
		"the scheme is nil": nil,
		"does not know the type *resources_test.sprocket": schemeOfSprockets(),
		"set its TypeMeta to one":                         schemeOfSprockets("v1", "v2"),
		"is an internal type":                             schemeOfSprockets(runtime.APIVersionInternal),
	} {
		_, err := resources.NewWithScheme(scheme, &sprocket{ObjectMeta: metav1.ObjectMeta{Name: "s"}}).Apply(t.Context(), fakeWithSprockets())
		if !errors.Is(err, jujuerrors.NotValid) || !strings.HasPrefix(err.Error(), "sprocket s: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
