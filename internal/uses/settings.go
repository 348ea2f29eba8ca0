package uses

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file knows which keys of a ConfigMap or a Secret a pod's containers get only at their start.

// IsSettings is true for a ConfigMap and for a Secret.
func IsSettings(id meta.ID) bool { return id.Is(configMapKind.Kind) || id.Is(secretKind.Kind) }

// SettingsOf returns the ConfigMaps and Secrets that a pod in a namespace names, sorted.
func SettingsOf(podSpec tree.Object, namespace string) (ids []meta.ID) {
	for _, id := range namedByPod(podSpec, isAnyReference) {
		if id.Namespace = namespace; IsSettings(id) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, meta.ID.Compare)
	return slices.Compact(ids)
}

// StaleKeys returns the sorted keys that differ between two versions of a ConfigMap or a Secret, and that a running pod goes on using as
// they were. Each version is nil where the object is absent. withMounts also counts the keys whose files the kubelet brings up to date.
func StaleKeys(podSpec tree.Object, id meta.ID, before, after tree.Object, withMounts bool) (keys []string) {
	withMounts = withMounts || before["immutable"] == true // The kubelet does not watch such an object.
	for _, section := range []string{"data", "binaryData"} {
		was, is := tree.Map(before, section), tree.Map(after, section)
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)) {
			k := setting{id, key}
			getsIt := func(container tree.Object) bool {
				return section == "data" && k.isInEnvironment(container) || k.isMounted(podSpec, container, withMounts)
			}
			if !tree.Equal(was[key], is[key]) && slices.ContainsFunc(Containers(podSpec), getsIt) {
				keys = append(keys, key)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// setting is one key of a ConfigMap or a Secret.
type setting struct {
	object meta.ID
	key    string
}

// referenceIn returns the member of parent that refers to the setting's object, or nil. Such a member's name starts with the kind.
func (s setting) referenceIn(parent tree.Object, suffix string) tree.Object {
	reference := tree.Map(parent, strings.ToLower(s.object.Kind[:1])+s.object.Kind[1:]+suffix)
	if cmp.Or(tree.String(reference, "name"), tree.String(reference, "secretName")) != s.object.Name {
		return nil
	}
	return reference
}

func (s setting) isInEnvironment(container tree.Object) bool {
	variables := tree.Maps(container, "env")
	namesIt := func(variable tree.Object) bool {
		return s.referenceIn(tree.Map(variable, "valueFrom"), "KeyRef")["key"] == s.key
	}
	bringsIt := func(source tree.Object) bool {
		return s.referenceIn(source, "Ref") != nil && !isOverridden(tree.String(source, "prefix")+s.key, variables)
	}
	return slices.ContainsFunc(variables, namesIt) || slices.ContainsFunc(tree.Maps(container, "envFrom"), bringsIt)
}

// isOverridden reports whether a variable from envFrom loses to a plain one of env, before any value has referred to it.
func isOverridden(name string, variables []tree.Object) bool {
	for _, variable := range variables {
		if strings.Contains(tree.String(variable, "value"), "$("+name+")") {
			return false
		}
		if variable["name"] == name && variable["valueFrom"] == nil {
			return true
		}
	}
	return false
}

func (s setting) isMounted(podSpec, container tree.Object, withMounts bool) bool {
	for _, volume := range tree.Maps(podSpec, "volumes") {
		for _, file := range s.filesIn(volume) {
			isCopied := func(mount tree.Object) bool {
				return mount["name"] == volume["name"] && holdsCopyOf(mount, file, withMounts)
			}
			if slices.ContainsFunc(tree.Maps(container, "volumeMounts"), isCopied) {
				return true
			}
		}
	}
	return false
}

// filesIn returns the paths at which a volume has the setting.
func (s setting) filesIn(volume tree.Object) (files []string) {
	for _, source := range append(tree.Maps(volume, "projected", "sources"), volume) {
		reference := s.referenceIn(source, "")
		items := tree.Maps(reference, "items")
		if reference != nil && len(items) == 0 {
			files = append(files, s.key)
		}
		for _, item := range items {
			if item["key"] == s.key {
				files = append(files, path.Clean(tree.String(item, "path")))
			}
		}
	}
	return files
}

// holdsCopyOf reports whether a mount shows a file of its volume as that was when the container started.
func holdsCopyOf(mount tree.Object, file string, withMounts bool) bool {
	subPath := path.Clean(tree.String(mount, "subPath"))
	if subPath == "." {
		return withMounts || tree.String(mount, "subPathExpr") != "" // Only the kubelet knows what that expands to.
	}
	return file == subPath || strings.HasPrefix(file, subPath+"/")
}
