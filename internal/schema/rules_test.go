package schema

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	kschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// walk visits each writable field of each kind in k8s.io/api, once. merged is false inside a list that is one value.
func walk(visit func(owner *Type, name string, f *Field, merged bool)) {
	type place struct {
		t      *Type
		merged bool
	}
	seen := map[place]bool{}
	var descend func(f *Field, merged bool)
	descend = func(f *Field, merged bool) {
		if f.Shape == List || f.Shape == Map {
			descend(f.Elem, merged && (f.Shape == Map || f.Key != nil))
		}
		if f.Shape != Struct || seen[place{f.Type, merged}] {
			return
		}
		seen[place{f.Type, merged}] = true
		for name, member := range f.Fields {
			if name != "status" || member.Shape != Struct {
				visit(f.Type, name, member, merged)
				descend(member, merged)
			}
		}
	}
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := goType.FieldByName("ObjectMeta"); isObject && gvk.Kind != "ComponentStatus" {
			descend(For(gvk), true)
		}
	}
}

func TestEveryListThatTheServerMergesHasADecision(t *testing.T) {
	lists := 0
	walk(func(owner *Type, name string, f *Field, _ bool) {
		if f.Merges && f.Key == nil {
			t.Errorf("%s.%s has no key in rules.go", owner.Name, name)
		}
		if f.Key == nil {
			return
		}
		lists++
		for _, field := range append(slices.Clone(f.Key.Fields), f.Key.Alternate) {
			if field != "" && f.Elem.Fields[field] == nil {
				t.Errorf("%s.%s is keyed by %s, which its entries lack", owner.Name, name, field)
			}
		}
	})
	if lists < 30 {
		t.Errorf("the walk found only %d keyed lists", lists)
	}
}

// goTypes returns the structs of k8s.io/api by the name that rules use.
func goTypes() map[string][]reflect.Type {
	found := map[string][]reflect.Type{}
	var add func(reflect.Type)
	add = func(t reflect.Type) {
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			add(t.Elem())
		case reflect.Struct:
			if !slices.Contains(found[ruleName(t)], t) {
				found[ruleName(t)] = append(found[ruleName(t)], t)
				for field := range t.Fields() {
					add(field.Type)
				}
			}
		}
	}
	for _, t := range scheme.Scheme.AllKnownTypes() {
		add(t)
	}
	return found
}

func TestEveryRuleNamesAFieldThatExists(t *testing.T) {
	types, b := goTypes(), newBuilder()
	check := func(owner string, fields ...string) {
		for _, field := range fields {
			if !slices.ContainsFunc(types[owner], func(t reflect.Type) bool { return b.describe(t).Fields[field] != nil }) {
				t.Errorf("a rule names %s.%s", owner, field)
			}
		}
	}
	for name := range fieldRules() {
		owner, field, _ := strings.Cut(name, ".")
		check(owner, field)
	}
	for owner, rules := range structRules() {
		if types[owner] == nil {
			t.Errorf("a rule names %s", owner)
		}
		check(owner, slices.Concat(rules.Exclusive...)...)
		for _, m := range rules.Modes {
			check(owner, m.Field, m.Member)
		}
		for _, pair := range rules.Mirrors {
			check(owner, pair[:]...)
		}
		for _, d := range rules.Derived {
			check(owner, d.Field)
		}
		for _, o := range rules.Overruled {
			check(owner, o.Field)
		}
	}
	for name := range strings.FieldsSeq(atomicMaps) {
		owner, field, _ := strings.Cut(name, ".")
		check(owner, field)
	}
}

// The API's own documentation says which fields exclude each other.
func TestEveryDocumentedUnionHasADecision(t *testing.T) {
	harmless := []string{
		"SubjectAccessReviewSpec", "SelfSubjectAccessReviewSpec", // never stored
		"NodeConfigSource",                              // has one arm
		"DeviceClassSpec", "JobSchedulingConfiguration", // speak of the inside of a member
		"DaemonSetSpec", "MutatingWebhook", // "exactly one copy", "exactly one invocation"
	}
	types, reported := goTypes(), map[string]bool{}
	walk(func(owner *Type, _ string, _ *Field, merged bool) {
		if !merged || len(owner.Exclusive)+len(owner.Modes) > 0 || reported[owner.Name] || slices.Contains(harmless, owner.Name) {
			return
		}
		reported[owner.Name] = true
		for _, goType := range types[owner.Name] {
			documented, ok := reflect.Zero(goType).Interface().(interface{ SwaggerDoc() map[string]string })
			if !ok {
				continue
			}
			for field, text := range documented.SwaggerDoc() {
				for _, phrase := range []string{"mutually exclusive", "exactly one", "only one of", "at most one of", "one and only one"} {
					if strings.Contains(strings.ToLower(text), phrase) {
						t.Errorf("%s.%s says %q, and rules.go has no row for it", owner.Name, field, phrase)
						return
					}
				}
			}
		}
	})
}

func TestAKindsOwnRulesLeaveOtherKindsAlone(t *testing.T) {
	pod := For(kschema.GroupVersionKind{Version: "v1", Kind: "Pod"}).Field("spec")
	template := For(kschema.GroupVersionKind{Version: "v1", Kind: "PodTemplate"}).Field("template").Field("spec")
	if pod.Field("tolerations").Key == nil || template.Field("tolerations").Key != nil {
		t.Error("tolerations must be keyed in a pod, and only there")
	}
}
