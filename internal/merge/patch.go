package merge

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// Patch returns the request that turns live into target, and that the server
// refuses unless the object still has live's resource version. It is a strategic
// merge patch for a built-in kind and a JSON merge patch for any other, except for the schemas of a CRD.
func Patch(live, target tree.Object) (types.PatchType, []byte, error) {
	root := schema.For(tree.GVK(live))
	if changesSchemas(live, target) {
		return memberPatch(live, target)
	}
	p := patcher{strategic: root.Shape != schema.Any}
	patch := p.object(root, live, target)
	if p.needsJSONPatch {
		return TestedPatch(live, target)
	}
	if version := tree.Version(live); version != "" {
		patch = tree.With(patch, version, "metadata", "resourceVersion")
	}
	body, err := json.Marshal(patch)
	if p.strategic {
		return types.StrategicMergePatchType, body, err
	}
	return types.MergePatchType, body, err
}

type patcher struct {
	strategic bool
	// needsJSONPatch means that the target has a null, which a merge patch takes for a removal, or an entry with no merge key.
	needsJSONPatch bool
}

func (p *patcher) object(parent *schema.Field, live, target tree.Object) tree.Object {
	patch := tree.Object{}
	for name := range live {
		if _, ok := target[name]; !ok {
			patch[name] = nil
		}
	}
	for name, want := range target {
		have, present := live[name]
		if present && tree.Equal(have, want) {
			continue
		}
		f := parent.Field(name)
		haveMap, _ := have.(tree.Object)
		wantMap, isMap := want.(tree.Object)
		switch {
		case isMap && (!f.Replaces || haveMap == nil):
			patch[name] = p.object(f, haveMap, wantMap)
		case f.Merges && p.strategic && have != nil:
			replaceList(patch, f, name, asList(have), asList(want))
			p.needsJSONPatch = p.needsJSONPatch || lacksKey(f, have) || lacksKey(f, want)
		default:
			patch[name] = want
			p.needsJSONPatch = p.needsJSONPatch || f.Shape == schema.Any && tree.HoldsNull(want)
		}
	}
	return patch
}

func lacksKey(f *schema.Field, list any) bool {
	return f.Key != nil && slices.ContainsFunc(asList(list), func(entry any) bool {
		fields, ok := entry.(tree.Object)
		return ok && tree.IsZero(fields[f.Key.Fields[0]])
	})
}

// replaceList sends a list whole, because the server's merge keys are not unique.
func replaceList(patch tree.Object, f *schema.Field, name string, have, want []any) {
	if f.Elem.Shape == schema.Struct {
		patch[name] = append(slices.Clone(want), tree.Object{"$patch": "replace"})
		return
	}
	patch[name] = want
	gone := slices.DeleteFunc(slices.Clone(have), func(v any) bool { return slices.Contains(want, v) })
	if len(gone) > 0 {
		patch["$deleteFromPrimitiveList/"+name] = gone
	}
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// changesSchemas reports whether live is a CRD whose versions change. The server takes a third longer over a
// merge patch that holds them than over a JSON patch.
func changesSchemas(live, target tree.Object) bool {
	gvk := tree.GVK(live)
	if gvk.Group != "apiextensions.k8s.io" || gvk.Kind != "CustomResourceDefinition" || tree.Version(live) == "" {
		return false
	}
	// An unknown field beside the spec must reach the server, to be refused.
	hasSameSections := slices.Equal(sortedNames(live), sortedNames(target))
	return hasSameSections && !tree.Equal(tree.At(live, "spec", "versions"), tree.At(target, "spec", "versions"))
}

// memberPatch is Patch as a JSON patch that replaces each changed member of metadata and spec whole.
func memberPatch(live, target tree.Object) (types.PatchType, []byte, error) {
	operations := []Operation{{"add", "/metadata/resourceVersion", tree.Version(live)}}
	target = tree.With(target, tree.Version(live), "metadata", "resourceVersion")
	for _, section := range []string{"metadata", "spec"} {
		have, want := tree.Map(live, section), tree.Map(target, section)
		for _, name := range namesInEither(have, want) {
			operations = append(operations, editOperations("/"+section+"/"+pointerEscape(name), have[name], want[name])...)
		}
	}
	body, err := json.Marshal(operations)
	return types.JSONPatchType, body, err
}

// editOperations returns the operation that turns have into want at a path, or none.
func editOperations(path string, have, want any) []Operation {
	switch {
	case tree.Equal(have, want):
		return nil
	case want == nil:
		return []Operation{{"remove", path, nil}}
	}
	return []Operation{{"add", path, want}}
}

func namesInEither(a, b tree.Object) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(sortedNames(a), sortedNames(b)...))))
}

// TestedPatch is Patch as a JSON patch. In place of the resource version it
// tests everything but status, so a busy status writer does not fail it. The
// server answers a failed test with a 422 that has no causes.
func TestedPatch(live, target tree.Object) (types.PatchType, []byte, error) {
	var tests, edits []Operation
	section := func(path string, have, want any) {
		tests = append(tests, Operation{"test", path, have}) // null also matches an absent field
		edits = append(edits, editOperations(path, have, want)...)
	}
	for _, name := range []string{
		"uid", "generation", "deletionTimestamp", "generateName", "labels", "annotations", "finalizers", "ownerReferences",
	} {
		section("/metadata/"+name, tree.At(live, "metadata", name), tree.At(target, "metadata", name))
	}
	for _, name := range namesInEither(live, target) {
		if !slices.Contains([]string{"metadata", "status", "kind", "apiVersion"}, name) {
			section("/"+pointerEscape(name), live[name], target[name])
		}
	}
	body, err := json.Marshal(slices.Concat(tests, ownershipOperations(live, target), edits))
	return types.JSONPatchType, body, err
}

// ownershipOperations replaces managedFields, if the target has others. It tests each entry
// but those for status, which change with every write of it.
func ownershipOperations(live, target tree.Object) []Operation {
	const path = "/metadata/managedFields"
	have, want := tree.List(live, "metadata", "managedFields"), tree.List(target, "metadata", "managedFields")
	if want == nil || tree.Equal(have, want) {
		return nil
	}
	var operations []Operation
	for i, entry := range managed.Of(live) {
		if !entry.IsStatus() {
			operations = append(operations, Operation{"test", path + "/" + strconv.Itoa(i), have[i]})
		}
	}
	return append(operations, Operation{"add", path, want})
}

func pointerEscape(name string) string {
	return strings.NewReplacer("~", "~0", "/", "~1").Replace(name)
}
