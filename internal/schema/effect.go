package schema

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/tree"
)

// WithoutEffect takes back in live what another version of a CRD has made of a custom resource, which led from was to stored.
// It keeps what others have written since. Unlike an edit, pruning and defaulting never replace a list, so it goes entry by entry.
// unmatched names the lists in which someone has changed an affected entry so much that it cannot be found again.
func WithoutEffect(was, stored, live, crd tree.Object) (_ tree.Object, unmatched []string) {
	var e effectWalker
	restored := e.object(rootSchema(crd, tree.GVK(live).Version), nil, Writable(was), Writable(stored), live)
	slices.Sort(e.unmatched)
	return restored, slices.Compact(e.unmatched)
}

type effectWalker struct{ unmatched []string }

func (e *effectWalker) object(spec tree.Object, path []string, was, stored, live tree.Object) tree.Object {
	restored := maps.Clone(live)
	for name, old := range was {
		_, wasKept := stored[name]
		switch now, isPresent := live[name]; {
		case !wasKept && !isPresent:
			restored[name] = old
		case wasKept && isPresent:
			restored[name] = e.value(memberSchema(spec, name), append(slices.Clip(path), name), old, stored[name], now)
		}
	}
	for name, added := range stored {
		if _, wasSet := was[name]; wasSet {
			continue
		}
		if tree.Equal(added, live[name]) {
			delete(restored, name)
		} else if defaults, now := tree.Map(stored, name), tree.Map(live, name); defaults != nil && now != nil {
			restored[name] = e.object(memberSchema(spec, name), append(slices.Clip(path), name), nil, defaults, now)
		}
	}
	return restored
}

func (e *effectWalker) value(spec tree.Object, path []string, was, stored, live any) any {
	switch {
	case tree.Equal(was, stored):
		return live
	case tree.Equal(stored, live):
		return was
	}
	if was, stored, live, ok := allOfType[tree.Object](was, stored, live); ok {
		return e.object(spec, path, was, stored, live)
	}
	if was, stored, live, ok := allOfType[[]any](was, stored, live); ok && len(was) == len(stored) {
		return e.list(spec, path, was, stored, live)
	}
	return live
}

func allOfType[T any](a, b, c any) (_, _, _ T, ok bool) {
	first, firstOK := a.(T)
	second, secondOK := b.(T)
	third, thirdOK := c.(T)
	return first, second, third, firstOK && secondOK && thirdOK
}

func (e *effectWalker) list(spec tree.Object, path []string, was, stored, live []any) []any {
	restored, isFound, isTaken := slices.Clone(live), make([]bool, len(was)), make([]bool, len(live))
	keys := listKeys(spec, slices.Concat(stored, live))
	for _, isSameEntry := range entryMatchers(keys) {
		for i := range was {
			for at := 0; at < len(live) && !isFound[i]; at++ {
				// An entry is as it was if an earlier try has restored it.
				if !isTaken[at] && (isSameEntry(stored[i], live[at]) || isSameEntry(was[i], live[at])) {
					isFound[i], isTaken[at] = true, true
					restored[at] = e.value(tree.Map(spec, "items"), path, was[i], stored[i], live[at])
				}
			}
		}
	}
	for i := range was {
		mayHaveBeenEdited := !isFound[i] && keys == nil && slices.Contains(isTaken, false)
		if mayHaveBeenEdited && !tree.Equal(was[i], stored[i]) {
			e.unmatched = append(e.unmatched, strings.Join(path, "."))
		}
	}
	return restored
}

// listKeys returns the fields that tell the entries of a list apart, or nil. Without keys in the schema, a name serves if each entry has one.
func listKeys(spec tree.Object, entries []any) []string {
	if keys, _, _ := unstructured.NestedStringSlice(spec, "x-kubernetes-list-map-keys"); len(keys) > 0 {
		return keys
	}
	if slices.ContainsFunc(entries, func(entry any) bool { return memberOf(entry, "name") == nil }) {
		return nil
	}
	return []string{"name"}
}

// entryMatchers returns the ways to recognise an entry in a list that others may have edited, the surest first.
func entryMatchers(keys []string) []func(known, live any) bool {
	if keys == nil {
		return []func(known, live any) bool{tree.Equal, hasOnlyGainedFields}
	}
	hasSameKey := func(known, live any) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return !tree.Equal(memberOf(known, key), memberOf(live, key)) })
	}
	return []func(known, live any) bool{tree.Equal, hasSameKey}
}

func hasOnlyGainedFields(known, live any) bool {
	return !tree.IsZero(known) && equality.Semantic.DeepDerivative(known, live)
}

func memberOf(entry any, name string) any {
	fields, _ := entry.(tree.Object)
	return fields[name]
}

// memberSchema returns the schema of a field of an object or a value of a map, or nil.
func memberSchema(spec tree.Object, name string) tree.Object {
	if member := tree.Map(spec, "properties", name); member != nil {
		return member
	}
	return tree.Map(spec, "additionalProperties")
}

// MayDropFields reports whether a CRD may prune, in one of its versions, a field that an earlier form of it has kept.
func MayDropFields(earlier, crd tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(earlier, "spec", "versions"), func(version tree.Object) bool {
		name := tree.String(version, "name")
		return isNarrower(rootSchema(crd, name), rootSchema(earlier, name))
	})
}

func isNarrower(spec, earlier tree.Object) bool {
	switch {
	case earlier == nil:
		return false
	case spec == nil:
		return true
	case earlier[preserves] == true && spec[preserves] != true:
		return true
	}
	for name := range tree.Map(earlier, "properties") {
		member := memberSchema(spec, name)
		if isKeptWhole := member == nil && spec[preserves] == true; !isKeptWhole && isNarrower(member, memberSchema(earlier, name)) {
			return true
		}
	}
	return slices.ContainsFunc([]string{"items", "additionalProperties"}, func(part string) bool {
		return isNarrower(tree.Map(spec, part), tree.Map(earlier, part))
	})
}
