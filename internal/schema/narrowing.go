package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// Narrowing is a change to the schema that the objects of a CRD pass through in one version.
type Narrowing struct {
	// Listed is the version in which to read the objects, and Version the one that has changed.
	Listed, Version string
	// DropsFields is false if the schema has only gained tighter rules.
	DropsFields bool

	earlier, crd tree.Object
}

// Narrowings compares two forms of a CRD. It is empty if no object can be the worse for the change.
func Narrowings(earlier, crd tree.Object) (found []Narrowing) {
	if tree.Equal(tree.At(earlier, "spec", "versions"), tree.At(crd, "spec", "versions")) {
		return nil
	}
	hasWebhook := tree.String(crd, "spec", "conversion", "strategy") == "Webhook"
	for _, version := range tree.Maps(crd, "spec", "versions") {
		n := Narrowing{Version: tree.String(version, "name"), earlier: earlier, crd: crd}
		before := rootSchema(earlier, n.Version)
		switch stored := StorageVersion(earlier); {
		case version["storage"] == true && !hasWebhook: // Without a webhook, an object is only renamed on its way into storage.
			n.Listed, before = cmp.Or(servedVersion(earlier, stored), stored), rootSchema(earlier, stored)
		case version["served"] == true || version["storage"] == true:
			n.Listed = cmp.Or(servedVersion(earlier, n.Version), n.Version)
		default:
			continue
		}
		now := rootSchema(crd, n.Version)
		if n.DropsFields = isNarrower(now, before); n.DropsFields || isTighter(now, before) {
			found = append(found, n)
		}
	}
	return found
}

// StorageVersion returns the version in which a CRD stores its objects.
func StorageVersion(crd tree.Object) string {
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if version["storage"] == true {
			return tree.String(version, "name")
		}
	}
	return ""
}

// servedVersion returns the wanted version if the CRD serves it, and else any that it does, or "".
func servedVersion(crd tree.Object, wanted string) (served string) {
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if name := tree.String(version, "name"); version["served"] == true && (served == "" || name == wanted) {
			served = name
		}
	}
	return served
}

// inVersion returns an object as the server converts it without a webhook.
func inVersion(obj tree.Object, version string) tree.Object {
	return tree.With(obj, tree.GVK(obj).Group+"/"+version, "apiVersion")
}

// Dropped returns the fields whose values an object loses at its next write. A value that is only the earlier schema's default is no loss.
func (n Narrowing) Dropped(obj tree.Object) []string {
	if !n.DropsFields {
		return nil
	}
	kept := inVersion(Pruned(inVersion(obj, n.Version), n.crd), n.Listed)
	if obj = inVersion(obj, n.Listed); n.Version != StorageVersion(n.crd) && rootSchema(n.earlier, n.Version) != nil {
		obj = inVersion(Pruned(inVersion(obj, n.Version), n.earlier), n.Listed) // That version never had the rest.
	}
	return missing(rootSchema(n.earlier, n.Listed), "", obj, kept)
}

// missing returns the paths of the values that kept lacks, other than the defaults of spec.
func missing(spec tree.Object, path string, value, kept any) (paths []string) {
	if kept == nil && tree.Equal(value, spec["default"]) {
		return nil
	}
	switch value := value.(type) {
	case tree.Object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			paths = append(paths, missing(memberSchema(spec, name), path+"."+name, value[name], memberOf(kept, name))...)
		}
	case []any:
		keptEntries, _ := kept.([]any)
		keptEntries = append(keptEntries, make([]any, len(value)-len(keptEntries))...)
		for i, entry := range value {
			paths = append(paths, missing(tree.Map(spec, "items"), fmt.Sprintf("%s[%d]", path, i), entry, keptEntries[i])...)
		}
	default:
		if value != nil && kept == nil {
			paths = []string{strings.TrimPrefix(path, ".")}
		}
	}
	return paths
}

// Broken names the new rules that an object breaks, each with its field.
func (n Narrowing) Broken(obj tree.Object) []string {
	stored := tree.Without(AsStored(inVersion(obj, n.Version), n.crd), "metadata")
	earlier := rootSchema(n.earlier, n.Version)
	if earlier == nil {
		earlier = rootSchema(n.earlier, n.Listed)
	}
	return brokenRules(rootSchema(n.crd, n.Version), earlier, "", stored)
}
