package schema

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// CheckCustom lists the unknown fields of a custom resource's intent, and the
// numbers and booleans where its CRD wants a string. The server checks the rest.
func CheckCustom(intent, crd tree.Object) []Problem {
	var w walker
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if version["name"] == tree.GVK(intent).Version {
			w.custom(tree.Map(version, "schema", "openAPIV3Schema"), intent)
		}
	}
	return w.sorted()
}

func (w *walker) sorted() []Problem {
	slices.SortFunc(w.problems, func(a, b Problem) int { return cmp.Compare(a.Field, b.Field) })
	return w.problems
}

const preserves = "x-kubernetes-preserve-unknown-fields"

func (w *walker) custom(spec tree.Object, v any) {
	switch v := v.(type) {
	case bool, int64, float64:
		if spec["type"] == "string" {
			w.report(mismatch(String, v), false)
		}
	case []any:
		items := tree.Map(spec, "items")
		if spec[preserves] == true {
			items = tree.With(items, true, preserves)
		}
		for i, entry := range v {
			w.path = append(w.path, step{index: i})
			w.custom(items, entry)
			w.path = w.path[:len(w.path)-1]
		}
	case tree.Object:
		if spec["type"] == "object" {
			w.customFields(spec, v)
		}
	}
}

func (w *walker) customFields(spec, obj tree.Object) {
	isResource := len(w.path) == 0 || spec["x-kubernetes-embedded-resource"] == true
	open := spec[preserves] == true || spec["additionalProperties"] != nil
	for name, v := range obj {
		if isResource && (name == "apiVersion" || name == "kind" || name == "metadata") {
			continue
		}
		member := tree.Map(spec, "properties", name)
		w.path = append(w.path, step{name: name, isKey: member == nil && open})
		switch {
		case member != nil:
			w.custom(member, v)
		case open:
			w.custom(tree.Map(spec, "additionalProperties"), v)
		default:
			w.report("unknown field", true)
		}
		w.path = w.path[:len(w.path)-1]
	}
}
