package schema

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/tree"
)

// CheckCustom lists the unknown fields of a custom resource's intent, and the
// numbers and booleans where its CRD wants a string. The server checks the rest.
func CheckCustom(intent, crd tree.Object) []Problem {
	return newCustomWalker(crd).walk(intent).sorted()
}

// MayBePruned reports whether the server may find an unknown field in a custom resource, outside its metadata. The server refuses
// a POST that has one, but checks an apply against a looser form of the CRD's schema, and then drops the field without a word.
func MayBePruned(obj, crd tree.Object) bool {
	w := newCustomWalker(crd).walk(obj)
	return w.hasSkipped || slices.ContainsFunc(w.problems, func(p Problem) bool { return p.Unknown })
}

// Pruned returns a copy of a custom resource without the fields that the server would drop under a CRD.
func Pruned(obj, crd tree.Object) tree.Object {
	obj, w := tree.Copy(obj), newCustomWalker(crd)
	w.prunes = true
	w.walk(obj)
	return obj
}

// AsStored returns a copy of a custom resource as the server would keep it under a CRD, which is pruned and then defaulted.
func AsStored(obj, crd tree.Object) tree.Object {
	obj, w := tree.Copy(obj), newCustomWalker(crd)
	w.prunes, w.defaults = true, true
	w.walk(obj)
	return obj
}

// customWalker holds a custom resource to its CRD's schema, by the rules of the server's pruning.
type customWalker struct {
	walker
	crd tree.Object
	// prunes makes the walk delete each unknown field.
	prunes bool
	// defaults makes the walk give each absent field its default.
	defaults bool
	// hasSkipped is true once the walk has met fields that the schema does not describe, and has left those to the server.
	hasSkipped bool
}

func newCustomWalker(crd tree.Object) *customWalker { return &customWalker{crd: crd} }

func (w *customWalker) walk(obj tree.Object) *customWalker {
	w.custom(rootSchema(w.crd, tree.GVK(obj).Version), obj)
	return w
}

// rootSchema returns the schema of one version of a CRD, or nil.
func rootSchema(crd tree.Object, name string) tree.Object {
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if version["name"] == name {
			return tree.Map(version, "schema", "openAPIV3Schema")
		}
	}
	return nil
}

// keepsAll is true for a CRD from before v1, whose objects the server never prunes.
func (w *customWalker) keepsAll() bool {
	return tree.At(w.crd, "spec", "preserveUnknownFields") == true
}

const preserves = "x-kubernetes-preserve-unknown-fields"

func (w *customWalker) custom(spec tree.Object, v any) {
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
		if spec["type"] == "object" || spec[preserves] == true {
			w.customFields(spec, v)
		} else if len(v) > 0 {
			w.hasSkipped = true
			if isRoot := len(w.path) == 0; w.prunes && !isRoot && !w.keepsAll() {
				clear(v) // The schema wants another type here, so it knows none of these fields.
			}
		}
	}
}

func (w *customWalker) customFields(spec, obj tree.Object) {
	isRoot, isEmbedded := len(w.path) == 0, spec["x-kubernetes-embedded-resource"] == true
	isMap := spec["additionalProperties"] != nil
	if isEmbedded && obj["metadata"] != nil {
		w.hasSkipped = true
	}
	if w.defaults {
		addDefaults(tree.Map(spec, "properties"), obj)
	}
	for name, v := range obj {
		if (isRoot || isEmbedded) && (name == "apiVersion" || name == "kind" || name == "metadata") {
			continue
		}
		member := tree.Map(spec, "properties", name)
		w.path = append(w.path, step{name: name, isKey: member == nil && isMap})
		switch {
		case member != nil:
			w.custom(member, v)
		case isMap:
			w.custom(tree.Map(spec, "additionalProperties"), v)
		case spec[preserves] == true || w.keepsAll():
		case w.prunes:
			delete(obj, name)
		default:
			w.report("unknown field", true)
		}
		w.path = w.path[:len(w.path)-1]
	}
}

// addDefaults fills in the members that are absent, or null where the schema allows no null.
func addDefaults(properties, obj tree.Object) {
	for name := range properties {
		member := tree.Map(properties, name)
		v, isPresent := obj[name]
		if isUnset := !isPresent || v == nil && member["nullable"] != true; isUnset && member["default"] != nil {
			obj[name] = runtime.DeepCopyJSONValue(member["default"])
		}
	}
}
