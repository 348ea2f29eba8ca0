package observe

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// key finds objects by a name. Telling apart objects of one name, by their
// UIDs, is left to the judge.
type key struct {
	index index
	name  string
}

type index int

const (
	byName index = iota
	byController
	bySubject // of an event
	byClaim   // of a pod
)

func named(name string) key { return key{byName, name} }

// keysOf returns the keys that find an item, which may be nil.
func keysOf(item *Item) []key {
	if item == nil {
		return nil
	}
	obj := item.Tree
	keys := []key{named(tree.Name(obj))}
	if owner := tree.Controller(obj); owner != nil {
		keys = append(keys, key{byController, tree.String(owner, "name")})
	}
	switch obj["kind"] {
	case "Event":
		keys = append(keys, key{bySubject, tree.String(obj, "involvedObject", "name")})
	case "Pod":
		for _, claim := range claimsOf(obj) {
			keys = append(keys, key{byClaim, claim})
		}
	}
	return keys
}

func claimsOf(pod tree.Object) []string {
	var names []string
	for _, volume := range tree.Maps(pod, "spec", "volumes") {
		if name := tree.String(volume, "persistentVolumeClaim", "claimName"); name != "" {
			names = append(names, name)
		} else if volume["ephemeral"] != nil {
			names = append(names, tree.Name(pod)+"-"+tree.String(volume, "name"))
		}
	}
	return names
}

// table holds the objects of one collection, by key and then by name.
type table map[key]map[string]*Item

func (t table) get(name string) *Item { return t[named(name)][name] }

// put adds or replaces an object.
func (t table) put(item *Item) {
	name := tree.Name(item.Tree)
	t.remove(name)
	for _, k := range keysOf(item) {
		if t[k] == nil {
			t[k] = make(map[string]*Item, 1)
		}
		t[k][name] = item
	}
}

func (t table) remove(name string) {
	for _, k := range keysOf(t.get(name)) {
		if delete(t[k], name); len(t[k]) == 0 {
			delete(t, k)
		}
	}
}

func (t table) find(keys []key) []*Item {
	var found []*Item
	for _, k := range keys {
		found = slices.AppendSeq(found, maps.Values(t[k]))
	}
	return found
}

func (t table) names() []string {
	var names []string
	for k := range t {
		if k.index == byName {
			names = append(names, k.name)
		}
	}
	return names
}

func (t table) all() []*Item {
	var items []*Item
	for _, name := range t.names() {
		items = append(items, t.get(name))
	}
	return items
}
