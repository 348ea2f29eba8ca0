// Package marks recognises the labels, annotations and field managers by which
// other tools claim an object. It is pure.
package marks

import (
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/tree"
)

// The field managers that davit treats specially.
const (
	Helm            = "helm"
	Kubectl         = "kubectl"
	KubectlCreate   = "kubectl-create"
	ClientSideApply = "kubectl-client-side-apply"
)

const (
	// HelmSelector matches every object of every Helm release, and whatever has inherited its labels.
	HelmSelector = managedByLabel + "=Helm"

	// KappLabel names the app that kapp has deployed an object for.
	KappLabel = "kapp.k14s.io/app"

	managedByLabel      = "app.kubernetes.io/managed-by"
	instanceLabel       = "app.kubernetes.io/instance"
	releaseName         = "meta.helm.sh/release-name"
	releaseNamespace    = "meta.helm.sh/release-namespace"
	argoTrackingID      = "argocd.argoproj.io/tracking-id"
	argoInstanceLabel   = "argocd.argoproj.io/instance"
	fluxKustomizePrefix = "kustomize.toolkit.fluxcd.io/"
	fluxHelmPrefix      = "helm.toolkit.fluxcd.io/"
)

// tool is a program that deploys whole objects, and marks them as its own.
type tool struct {
	what     string   // what it calls the thing that owns an object
	managers []string // its field managers
	// name reads the owner's name from an object, or returns "".
	name func(obj tree.Object) string
	// prefixes start the keys of the labels and annotations that it adds.
	prefixes []string
}

// tools lists a tool before one that it runs, since an object then has the marks of both.
func tools() []tool {
	return []tool{
		{"Flux HelmRelease", []string{"helm-controller"}, fluxName(fluxHelmPrefix), []string{fluxHelmPrefix}},
		{"Flux Kustomization", []string{"kustomize-controller"}, fluxName(fluxKustomizePrefix), []string{fluxKustomizePrefix}},
		{"Argo CD application", argoManagers(), argoName, []string{argoTrackingID, argoInstanceLabel}},
		{"kapp app", []string{"kapp"}, func(obj tree.Object) string { return tree.Label(obj, KappLabel) }, []string{"kapp.k14s.io/"}},
		{"Helm release", []string{Helm}, func(obj tree.Object) string { return ReleaseOf(obj).String() }, []string{"meta.helm.sh/", managedByLabel}},
	}
}

func fluxName(prefix string) func(tree.Object) string {
	return func(obj tree.Object) string {
		return qualified(tree.Label(obj, prefix+"namespace"), tree.Label(obj, prefix+"name"))
	}
}

func qualified(namespace, name string) string {
	if namespace == "" || name == "" {
		return name
	}
	return namespace + "/" + name
}

func argoManagers() []string { return []string{"argocd-controller", "argocd-application-controller"} }

// argoName knows Argo CD's three ways of tracking. The oldest is a label that charts set too,
// so it counts only when Argo CD wrote it.
func argoName(obj tree.Object) string {
	// An ID reads APP:GROUP/KIND:NAMESPACE/NAME. One that names another object was copied from it.
	if id := strings.SplitN(tree.Annotation(obj, argoTrackingID), ":", 3); len(id) == 3 {
		if strings.HasSuffix(id[1], "/"+tree.GVK(obj).Kind) && strings.HasSuffix(id[2], "/"+tree.Name(obj)) {
			return id[0]
		}
	}
	if name := tree.Label(obj, argoInstanceLabel); name != "" {
		return name
	}
	if wrote(obj, argoManagers(), "labels", instanceLabel) {
		return tree.Label(obj, instanceLabel)
	}
	return ""
}

// wrote reports whether one of the managers owns a label or an annotation.
func wrote(obj tree.Object, managers []string, section, key string) bool {
	theirs := managed.Of(obj).Where(func(e *managed.Entry) bool { return slices.Contains(managers, e.Manager) })
	return theirs.Owned().At("metadata", section, key).Self
}

// Owner is what an object belongs to, other than davit.
type Owner struct {
	// Name says which, as in "Helm release shop/web".
	Name string
	// Managers are the field managers of its tool, and any other that has written its marks.
	Managers     []string
	IsController bool
}

// IsAmong reports whether one of the names that a user gave stands for the owner's tool.
func (o Owner) IsAmong(names []string) bool {
	return slices.ContainsFunc(o.Managers, func(manager string) bool { return Covers(names, manager) })
}

// OwnerOf returns what live belongs to, if anything. A controller that intent names as well is no other owner.
func OwnerOf(live, intent tree.Object) (Owner, bool) {
	if controller := tree.Controller(live); controller != nil && !refersTo(intent, controller) {
		writers := managed.Of(live).Where(func(e *managed.Entry) bool {
			return managed.Entries{e}.Owns("metadata", "ownerReferences")
		})
		name := "its controller, " + tree.String(controller, "kind") + " " + tree.String(controller, "name")
		return Owner{Name: name, Managers: writers.Managers(), IsController: true}, true
	}
	for _, t := range tools() {
		if name := t.name(live); name != "" {
			return Owner{Name: t.what + " " + name, Managers: slices.Concat(t.managers, t.writersOf(live))}, true
		}
	}
	return Owner{}, false
}

// writersOf returns the managers that have written the tool's marks, as a program does that embeds it under another name.
func (t tool) writersOf(live tree.Object) []string {
	return managed.Of(live).Where(func(e *managed.Entry) bool {
		return slices.ContainsFunc([]string{"labels", "annotations"}, func(section string) bool {
			keys := slices.Collect(maps.Keys(tree.Map(live, "metadata", section)))
			return slices.ContainsFunc(keys, func(key string) bool {
				return key != managedByLabel && t.adds(key) && managed.Entries{e}.Owns("metadata", section, key)
			})
		})
	}).Managers()
}

func (t tool) adds(key string) bool {
	return slices.ContainsFunc(t.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func refersTo(obj, owner tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(obj, "metadata", "ownerReferences"), func(ref tree.Object) bool { return ref["uid"] == owner["uid"] })
}

// IsDeployTool reports whether a field manager belongs to a tool that deploys whole objects.
func IsDeployTool(manager string) bool {
	return slices.ContainsFunc(tools(), func(t tool) bool { return slices.Contains(t.managers, manager) })
}

// IsMark reports whether a tool adds the label or annotation with this key by itself.
func IsMark(key string) bool {
	return slices.ContainsFunc(tools(), func(t tool) bool { return t.adds(key) })
}

// Covers reports whether one of the names that a user gave stands for a field manager.
// "kubectl" stands for kubectl's ways of creating and applying, and not for edits by hand.
func Covers(names []string, manager string) bool {
	kubectl := []string{ClientSideApply, KubectlCreate, "kubectl-last-applied", "kubectl-replace"}
	return slices.Contains(names, manager) || slices.Contains(names, Kubectl) && slices.Contains(kubectl, manager)
}
