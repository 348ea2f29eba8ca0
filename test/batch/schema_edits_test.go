package batch_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// In these tests someone else edits a custom resource during a run that changes its CRD and then fails.

func TestUndoKeepsWhatSomeoneWritesBeforeTheSchemaChanges(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ crd, patch, want string }{
		"a dropped field that is changed": {narrowCRD, "{spec: {b: theirs}}", `{"a":"x","b":"theirs"}`},
		"a dropped field that is removed": {narrowCRD, "{spec: {b: null}}", `{"a":"x"}`},
		"an edit and a new default":       {defaultingCRD, "{spec: {b: theirs}}", `{"a":"x","b":"theirs"}`},
		"the value of a new default":      {defaultingCRD, "{spec: {c: new}}", `{"a":"x","b":"kept","c":"new"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(wideCRD, Gadget("one", "a: x")))
			s.Patch(gadget, types.MergePatchType, "{spec: {b: kept}}")
			before(s, "create", "configmaps", func() { s.Patch(gadget, types.MergePatchType, c.patch) })
			failsAndIsUndone(t, s, c.crd, Join(annotated(ConfigMap("first", ""), "step: '-2'"), Gadget("one", "a: z")))
			s.Await(gadget, "{.spec}", c.want)
		})
	}
}

func TestUndoSaysWhenAnEditRacesWithASchemaThatDropsAField(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(wideCRD, Gadget("one", "a: x, b: kept")))
	before(s, "patch", "customresourcedefinitions", func() { s.Patch(gadget, types.MergePatchType, "{spec: {c: theirs}}") })
	result := failsAndIsUndone(t, s, narrowCRD, Gadget("one", "a: z"))
	s.Await(gadget, "{.spec}", `{"a":"x","b":"kept","c":"theirs"}`)
	isNoted := slices.ContainsFunc(result.Items, func(item applier.Item) bool {
		return item.ID.Name == "one" && strings.Contains(item.Message, "someone else has edited it")
	})
	Same(t, "noted", isNoted, true)
}

func TestUndoIsPartialWhenARacingEditWroteTheDroppedField(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{"a new field": "a: x", "a changed field": "a: x, b: old"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(wideCRD, Gadget("one", spec)))
			before(s, "patch", "customresourcedefinitions", func() { s.Patch(gadget, types.MergePatchType, "{spec: {b: theirs}}") })
			_, err := s.Try(failingUpgrade(narrowCRD, Gadget("one", "a: z")))
			Same(t, "partial", errors.Is(err, applier.ErrPartial), true)
			Mentions(t, err, "spec.b, which someone else wrote")
			s.Expect(gadget, "{.spec.a}", "x")
		})
	}
}

// The steps of an upgrade, by the name of a ConfigMap that each creates.
const beforeTheWrite, afterTheWrite = "before", "after"

// editedDuringAFailingUpgrade changes the CRD, sets spec.a of the gadget, and fails. Someone patches the gadget at one of the steps.
func editedDuringAFailingUpgrade(s *Story, crd, step, patch string) error {
	nth := map[string]int{beforeTheWrite: 1, afterTheWrite: 2}[step]
	s.Via.SetHook(proxy.Nth(nth, writeOf("create", "configmaps"), func(proxy.Request) proxy.Action {
		s.Patch(gadget, types.MergePatchType, patch)
		return proxy.Pass()
	}))
	_, err := s.Try(Join(
		annotated(crd, "step: '-3'"), annotated(Workload("Deployment", "operator", "", ""), "step: '-3'"),
		annotated(ConfigMap(beforeTheWrite, ""), "step: '-1'"), Gadget("one", "a: z"),
		annotated(ConfigMap(afterTheWrite, ""), "step: '1'"), annotated(refused, "step: '2'"),
	), mayDrop)
	return err
}

func TestUndoFindsTheEntriesOfAListThatSomeoneHasEdited(t *testing.T) {
	t.Parallel()
	const others, plain, defaulted = "k: {type: string}, c: {type: string}", ", b: {type: string}", ", b: {type: string, default: new}"
	keyed := func(properties string) string {
		entry := "{type: object, required: [k], properties: {" + properties + "}}"
		return specOf("a: {type: string}, l: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: " + entry + "}")
	}
	for name, c := range map[string]struct {
		listOf                          func(string) string
		newField, was, step, edit, want string
		isPartial                       bool
	}{
		"a dropped field and a new entry": {
			listOf: keyed, was: "{k: p, b: kept}", step: afterTheWrite, edit: "{k: p}, {k: q}", want: `[{"b":"kept","k":"p"},{"k":"q"}]`,
		},
		"a default and a new entry": {
			listOf: keyed, newField: defaulted, was: "{k: p}", step: afterTheWrite, edit: "{k: p}, {k: q, b: own}", want: `[{"k":"p"},{"b":"own","k":"q"}]`,
		},
		"a dropped field and a new member": {
			listOf: listOf, was: "{k: p, b: kept}", step: afterTheWrite, edit: "{k: p, c: theirs}", want: `[{"b":"kept","c":"theirs","k":"p"}]`,
		},
		"a default and a new member": {
			listOf: listOf, newField: defaulted, was: "{k: p}", step: beforeTheWrite, edit: "{k: p, c: theirs}", want: `[{"c":"theirs","k":"p"}]`,
		},
		"an entry that cannot be recognised": {
			listOf: listOf, was: "{k: p, b: kept}", step: afterTheWrite, edit: "{k: q}", want: `[{"k":"q"}]`, isPartial: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(c.listOf(others+plain), Gadget("one", "a: x")))
			s.Patch(gadget, types.MergePatchType, "{spec: {l: ["+c.was+"]}}")
			err := editedDuringAFailingUpgrade(s, c.listOf(others+c.newField), c.step, "{spec: {l: ["+c.edit+"]}}")
			Mentions(t, err, "refused")
			Same(t, "partial", errors.Is(err, applier.ErrPartial), c.isPartial)
			s.Await(gadget, "{.spec.a} {.spec.l}", "x "+c.want)
		})
	}
}

func TestUndoTakesBackAChangedDefaultBesideAnothersEdit(t *testing.T) {
	t.Parallel()
	withDefault := func(value string) string { return strings.ReplaceAll(defaultingCRD, "default: new", "default: "+value) }
	s := New(t)
	s.Apply(Join(wideCRD, Gadget("one", "a: x")))
	s.Apply(withDefault("old"))
	s.Await(gadget, "{.spec.c}", "old")
	err := editedDuringAFailingUpgrade(s, withDefault("new"), beforeTheWrite, "{spec: {b: theirs}}")
	Mentions(t, err, "refused")
	Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
	s.Await(gadget, "{.spec}", `{"a":"x","b":"theirs","c":"old"}`)
}
