package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	inventoryLabel = "cli-utils.sigs.k8s.io/inventory-id"
	memberLabel    = "applyset.kubernetes.io/part-of"
	parentLabel    = "applyset.kubernetes.io/id"
)

// serverFields are set or allocated by the server, anew for each object.
var serverFields = [][]string{
	{"status"},
	{"metadata", "uid"},
	{"metadata", "resourceVersion"},
	{"metadata", "creationTimestamp"},
	{"metadata", "managedFields"},
	// The generation of a Deployment also counts changes to its annotations, and so to bookkeeping.
	{"metadata", "generation"},
	{"spec", "clusterIPs"},
}

// bookkeeping holds parts of the keys of the tools' own annotations.
var bookkeeping = []string{
	"davit-k8s.github.io/",
	"kubectl.kubernetes.io/last-applied-configuration",
	"meta.helm.sh/",
	"config.k8s.io/owning-inventory",
}

// isBookkeeping reports whether an object is Helm's record of a release, the inventory of cli-utils or a set's parent.
func isBookkeeping(object *unstructured.Unstructured) bool {
	return object.Object["type"] == "helm.sh/release.v1" || object.GetLabels()[inventoryLabel] != "" || object.GetLabels()[parentLabel] != ""
}

// normalize removes what may differ between two tools that both did right.
func normalize(object *unstructured.Unstructured) {
	for _, field := range serverFields {
		unstructured.RemoveNestedField(object.Object, field...)
	}
	if ip, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP"); ip != "None" {
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
	}
	object.SetLabels(without(object.GetLabels(), func(key, value string) bool {
		return key == "app.kubernetes.io/managed-by" && value == "Helm" || key == memberLabel
	}))
	object.SetAnnotations(without(object.GetAnnotations(), func(key, _ string) bool {
		return len(where(bookkeeping, func(part string) bool { return strings.Contains(key, part) })) > 0
	}))
}

// without returns nil in place of an empty map.
func without(entries map[string]string, drop func(key, value string) bool) map[string]string {
	maps.DeleteFunc(entries, drop)
	if len(entries) == 0 {
		return nil
	}
	return entries
}

// asStored returns a declaration with a Secret's stringData moved into its data, as the server does.
func asStored(declared *unstructured.Unstructured) *unstructured.Unstructured {
	texts, found, _ := unstructured.NestedStringMap(declared.Object, "stringData")
	if !found {
		return declared
	}
	stored := declared.DeepCopy()
	delete(stored.Object, "stringData")
	for key, text := range texts {
		// This fails only if data is no map, which the server would have refused.
		_ = unstructured.SetNestedField(stored.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
	}
	return stored
}

// firstDifference finds a field of the JSON value declared that live lacks or has otherwise. live may
// have more fields, may omit a zero value, and may spell a quantity another way.
func firstDifference(declared, live any) (field string, differs bool) {
	switch declared := declared.(type) {
	case nil:
		return "", false
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range declared {
			if field, differs := firstDifference(value, fields[key]); differs {
				return "." + key + field, true
			}
		}
		return "", false
	case []any:
		items, _ := live.([]any)
		if len(items) != len(declared) {
			return "", true
		}
		for i, value := range declared {
			if field, differs := firstDifference(value, items[i]); differs {
				return fmt.Sprintf("[%d]%s", i, field), true
			}
		}
		return "", false
	}
	if live == nil {
		return "", !reflect.ValueOf(declared).IsZero()
	}
	return "", declared != live && !sameQuantity(fmt.Sprint(declared), fmt.Sprint(live))
}

func sameQuantity(a, b string) bool {
	first, firstErr := resource.ParseQuantity(a)
	second, secondErr := resource.ParseQuantity(b)
	return firstErr == nil && secondErr == nil && first.Equal(second)
}
