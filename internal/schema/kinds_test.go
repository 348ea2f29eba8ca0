package schema

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func TestEveryRuleOfAKindNamesAFieldThatExists(t *testing.T) {
	b, checked := newBuilder(), 0
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		for _, rule := range kindRules() {
			if gvk.Version != "v1" || rule.kind != gvk.GroupKind().String() || rule.path == "" {
				continue
			}
			f := &Field{Type: b.describe(goType)}
			for name := range strings.SplitSeq(rule.path, ".") {
				if f = f.Field(name); f.Opaque {
					t.Errorf("%s has no %s", rule.kind, rule.path)
				}
			}
			checked++
		}
	}
	if checked < 20 {
		t.Errorf("only %d rules were checked", checked)
	}
}

// client-go carries the schema that the server applies with.
func TestAtomicMatchesServerSideApply(t *testing.T) {
	converter, checked := applyconfigurations.NewTypeConverter(scheme.Scheme), 0
	for gvk := range scheme.Scheme.AllKnownTypes() {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(gvk)
		typed, err := converter.ObjectToTyped(obj)
		// The reference to an autoscaler's target is atomic in the old version alone, and is always declared whole.
		if err != nil || gvk.Version != "v1" || gvk.Kind == "HorizontalPodAutoscaler" {
			continue
		}
		var compare func(path string, f *Field, ref smd.TypeRef)
		compare = func(path string, f *Field, ref smd.TypeRef) {
			atom, _ := typed.Schema().Resolve(ref)
			switch {
			case f.Shape == List && atom.List != nil && atom.List.ElementRelationship != smd.Atomic:
				compare(path+".*", f.Elem, atom.List.ElementType)
			case (f.Shape == Struct || f.Shape == Map) && atom.Map != nil:
				checked++
				if want := atom.Map.ElementRelationship == smd.Atomic; f.Atomic != want {
					t.Errorf("%s: Atomic is %t, want %t", path, f.Atomic, want)
				}
				for _, member := range atom.Fields {
					if !f.Atomic && !slices.Contains([]string{"status", "managedFields"}, member.Name) {
						compare(path+"."+member.Name, f.Field(member.Name), member.Type)
					}
				}
			}
		}
		compare(gvk.Kind, For(gvk), typed.TypeRef())
	}
	if checked < 1000 {
		t.Errorf("only %d fields were checked", checked)
	}
}

func TestIsDefault(t *testing.T) {
	for _, c := range []struct {
		object, path string
		want         bool
	}{
		{"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1}", "spec.replicas", true},
		{"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}", "spec.replicas", false},
		{"apiVersion: apps/v1, kind: Deployment, spec: {paused: true}", "spec.paused", false},
		{"apiVersion: apps/v1, kind: Deployment, spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}}", "spec.strategy", true},
		{"apiVersion: apps/v1, kind: Deployment, spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}}", "spec.strategy", false},
		{"apiVersion: batch/v1, kind: Job, spec: {parallelism: 1, completions: 1}", "spec.completions", true},
		{"apiVersion: batch/v1, kind: Job, spec: {parallelism: 2, completions: 1}", "spec.completions", false},
		{"apiVersion: v1, kind: Service, spec: {clusterIP: None, clusterIPs: [None], ipFamilyPolicy: RequireDualStack}", "spec.ipFamilyPolicy", true},
		{"apiVersion: v1, kind: Service, spec: {ipFamilyPolicy: RequireDualStack}", "spec.ipFamilyPolicy", false},
		{"apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {conversion: {strategy: None}}", "spec.conversion", true},
		{"apiVersion: a.test/v1, kind: A, spec: {size: 0}", "spec.size", false},
	} {
		obj := treetest.Parse(t, "{"+c.object+"}")
		parent, name, _ := strings.Cut(c.path, ".")
		if got := For(tree.GVK(obj)).Field(parent).IsDefault(tree.Map(obj, parent), name); got != c.want {
			t.Errorf("%s of %s: got %t", c.path, c.object, got)
		}
	}
}
