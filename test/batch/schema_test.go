package batch_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

var (
	wideCRD       = CRD("{type: object, properties: {a: {type: string}, b: {type: string}, c: {type: string}}}")
	narrowCRD     = CRD("{type: object, properties: {a: {type: string}, c: {type: string}}}")
	defaultingCRD = CRD("{type: object, properties: {a: {type: string}, b: {type: string}, c: {type: string, default: new}}}")
)

const gadget = "gadgets.v1.$NS.test/one"

// mayDrop lets a new schema drop a field that is in use.
const mayDrop = applier.AllowDataLoss(true)

func annotated(document, annotation string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+annotation+"}")
}

// failingUpgrade changes a CRD and its operator, then applies some objects, and then fails.
func failingUpgrade(crd string, objects ...string) string {
	operator := Workload("Deployment", "operator", "", "")
	return Join(append(objects, annotated(crd, "step: '-1'"), annotated(operator, "step: '-1'"), annotated(refused, "step: '1'"))...)
}

func TestUndoRestoresACustomResourceAsItsOldSchemaHadIt(t *testing.T) {
	t.Parallel()
	const untouched = `{"a":"x","b":"kept"}`
	for name, c := range map[string]struct{ crd, meanwhile, want string }{
		"a new field with a default":         {crd: CRD("{type: object, properties: {a: {type: string}, b: {type: string}, d: {type: string, default: new}}}"), want: untouched},
		"a dropped field":                    {crd: narrowCRD, want: untouched},
		"a dropped field and a new label":    {crd: narrowCRD, meanwhile: "{metadata: {labels: {seen: 'yes'}}}", want: untouched},
		"a dropped field and another's edit": {crd: narrowCRD, meanwhile: "{spec: {c: theirs}}", want: `{"a":"x","b":"kept","c":"theirs"}`},
		"a new default":                      {crd: defaultingCRD, want: untouched},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(wideCRD, Gadget("one", "a: x")))
			s.Patch(gadget, types.MergePatchType, "{spec: {b: kept}}")
			if c.meanwhile != "" {
				isRead := func(r proxy.Request) bool { return r.Method == http.MethodGet && r.Name == "one" }
				s.Via.SetHook(proxy.Nth(2, isRead, func(proxy.Request) proxy.Action {
					s.Patch(gadget, types.MergePatchType, c.meanwhile)
					return proxy.Pass()
				}))
			}
			_, err := s.Try(failingUpgrade(c.crd, Gadget("one", "a: z")), mayDrop)
			Mentions(t, err, "refused")
			Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
			s.Await(gadget, "{.spec}", c.want)
		})
	}
}

func objectOf(properties string) string { return "{type: object, properties: {" + properties + "}}" }

func specOf(properties string) string { return CRD(objectOf(properties)) }

func listOf(properties string) string {
	return specOf("a: {type: string}, l: {type: array, items: " + objectOf(properties) + "}")
}

// failsAndIsUndone applies a failing upgrade, whose undo must be complete.
func failsAndIsUndone(t *testing.T, s *Story, crd, object string) applier.Result {
	t.Helper()
	result, err := s.Try(failingUpgrade(crd, object), mayDrop)
	Mentions(t, err, "refused")
	if errors.Is(err, applier.ErrPartial) {
		t.Errorf("the undo is incomplete: %v", err)
	}
	return result
}

func TestUndoOfACustomResourceWhoseOwnEditMeetsTheNewSchema(t *testing.T) {
	t.Parallel()
	const key, plain, defaulted, name = "k: {type: string}", ", b: {type: string}", ", b: {type: string, default: new}", ", name: {type: string}"
	for title, c := range map[string]struct{ oldCRD, newCRD, from, to string }{
		"a field that gains a default":       {wideCRD, defaultingCRD, "a: x", "a: x, c: mine"},
		"a list that loses a field":          {listOf(key + plain), listOf(key), "l: [{k: one, b: kept}]", "l: [{k: two}]"},
		"a list that gains a default":        {listOf(key + plain), listOf(key + defaulted), "l: [{k: one}]", "l: [{k: two}]"},
		"a list that gains a field":          {listOf(key), listOf(key + defaulted), "l: [{k: one}]", "l: [{k: two}]"},
		"a named entry that the run removes": {listOf(key + plain + name), listOf(key + name), "l: [{name: p, b: kept}, {name: q}]", "l: [{name: q}]"},
		"a list that the run removes":        {listOf(key + plain), listOf(key), "a: x, l: [{k: one, b: kept}]", "a: x"},
		"a field of another type":            {wideCRD, specOf("a: {type: integer}, b: {type: string}"), "a: x", "a: 1"},
		"an object that becomes a string":    {specOf("l: " + objectOf(key)), specOf("l: {type: string}"), "l: {k: v}", "l: v"},
		"an object that becomes a list":      {specOf("l: " + objectOf(key)), listOf(key), "l: {k: v}", "l: [{k: v}]"},
		"a list that becomes an object":      {listOf(key), specOf("l: " + objectOf(key)), "l: [{k: v}]", "l: {k: v}"},
		"a dropped field that had a default": {specOf(key + defaulted), specOf(key), "k: one, b: kept", "k: two"},
		"a schema that closes":               {CRD(AnySpec), narrowCRD, "a: x, o: {p: q}", "a: z"},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(c.oldCRD, Gadget("one", c.from)))
			want := s.Field(gadget, "{.spec}")
			failsAndIsUndone(t, s, c.newCRD, Gadget("one", c.to))
			s.Await(gadget, "{.spec}", want)
		})
	}
}

func TestUndoOfACustomResourceThatTheRunMovesToANewVersion(t *testing.T) {
	t.Parallel()
	for name, crd := range map[string]string{"a dropped field": narrowCRD, "a new default": defaultingCRD} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(strings.Replace(wideCRD, "name: v2, served: true", "name: v2, served: false", 1), Gadget("one", "a: x, b: kept")))
			failsAndIsUndone(t, s, crd, strings.Replace(Gadget("one", "a: z"), "/v1", "/v2", 1))
			s.Await(gadget, "{.spec}", `{"a":"x","b":"kept"}`)
		})
	}
}

func TestUndoRevertsACustomResourceOnlyOnce(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(wideCRD, Gadget("one", "a: x, b: kept")))
	s.Via.SetHook(proxy.Nth(2, writeOf("patch", "customresourcedefinitions"), func(proxy.Request) proxy.Action {
		s.Expect(gadget, "{.spec.a}", "x")
		s.Patch(gadget, types.MergePatchType, "{spec: {a: z}}")
		return proxy.Pass()
	}))
	failsAndIsUndone(t, s, defaultingCRD, Gadget("one", "a: z"))
	s.Await(gadget, "{.spec}", `{"a":"z","b":"kept"}`)
}

func TestUndoLeavesNoHiddenFieldForTheNextUpgradeToShow(t *testing.T) {
	t.Parallel()
	withDefault := func(value string) string {
		return specOf("a: {type: string}, d: {type: string, default: " + value + "}")
	}
	for name, c := range map[string]struct{ crd, spec string }{
		"a default":        {withDefault("bad"), "a: z"},
		"a required field": {CRD("{type: object, required: [d], properties: {a: {type: string}, d: {type: string}}}"), "a: z, d: bad"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(specOf("a: {type: string}"), Gadget("one", "a: x")))
			failsAndIsUndone(t, s, c.crd, Gadget("one", c.spec))
			s.Apply(withDefault("good"))
			s.Await(gadget, "{.spec}", `{"a":"x","d":"good"}`)
		})
	}
}

func TestUndoRestoresADependantThatWasWrittenOnlyToOutliveItsOwner(t *testing.T) {
	t.Parallel()
	owner := func(value string) string {
		return annotated(strings.Replace(ConfigMap("owner", "v: "+value), "kind: ConfigMap", "kind: ConfigMap, immutable: true", 1), "update: recreate")
	}
	for name, c := range map[string]struct{ crd, spec string }{
		"a dropped field":             {narrowCRD, "a: x"},
		"a new default":               {defaultingCRD, "a: x"},
		"a dropped field and an edit": {narrowCRD, "a: z"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(wideCRD, Gadget("one", "a: x"), owner("p")))
			reference := "{apiVersion: v1, kind: ConfigMap, name: owner, uid: " + s.Field("configmap/owner", "{.metadata.uid}") + "}"
			s.Patch(gadget, types.MergePatchType, "{spec: {b: kept}, metadata: {ownerReferences: ["+reference+"]}}")
			failsAndIsUndone(t, s, c.crd, Join(Gadget("one", c.spec), owner("q")))
			s.Await(gadget, "{.spec}", `{"a":"x","b":"kept"}`)
			s.Expect(gadget, "{.metadata.ownerReferences[*].uid}", s.Field("configmap/owner", "{.metadata.uid}"))
		})
	}
}

func TestUndoGivesADroppedFieldBackToItsManager(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(wideCRD, Gadget("one", "a: x")))
	s.Patch(gadget, types.MergePatchType, "{spec: {b: kept}}")
	const owned = "{.metadata.managedFields[?(@.manager!='davit')].fieldsV1} {.metadata.managedFields[?(@.manager=='davit')].fieldsV1.f:spec}"
	want := s.Field(gadget, owned)
	Same(t, "b has a manager", strings.Contains(want, "f:b"), true)
	failsAndIsUndone(t, s, narrowCRD, Gadget("one", "a: z"))
	s.Expect(gadget, owned, want)
}

func TestUndoIsPartialWhileTheCRDKeepsItsNewSchema(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(wideCRD, Gadget("one", "a: x, b: kept")))
	s.Via.SetHook(proxy.Nth(2, writeOf("patch", "customresourcedefinitions"), proxy.Do(proxy.Fail(http.StatusMethodNotAllowed))))
	_, err := s.Try(failingUpgrade(narrowCRD, Gadget("one", "a: z")))
	Same(t, "partial", errors.Is(err, applier.ErrPartial), true)
	Mentions(t, err, "has dropped or defaulted")
	s.Expect(gadget, "{.spec}", `{"a":"x"}`)
}

func TestUndoMakesADeletedCustomResourceAgainAsItsOldSchemaHadIt(t *testing.T) {
	t.Parallel()
	for name, crd := range map[string]string{"a dropped field": narrowCRD, "a new default": defaultingCRD} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(wideCRD, Gadget("one", "a: x, b: kept"), ConfigMap("last", "")), app)
			s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Verb == "delete" && r.Name == "last" }, proxy.Do(proxy.Fail(http.StatusForbidden))))
			result, err := s.Try(Join(annotated(crd, "step: '-1'"), annotated(Workload("Deployment", "operator", "", ""), "step: '-1'"), ConfigMap("next", "")), app)
			Mentions(t, err, "last")
			Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
			Same(t, "action", Actions(result)["one"], applier.Undone)
			s.Await(gadget, "{.spec}", `{"a":"x","b":"kept"}`)
		})
	}
}

func TestAFieldIsNotRefusedForASchemaThatWillNotBeWritten(t *testing.T) {
	t.Parallel()
	for _, annotation := range []string{"update: never", "ignore: spec.versions"} {
		t.Run(annotation, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(wideCRD)
			s.Apply(Join(annotated(narrowCRD, annotation), Gadget("one", "b: x")))
			s.Expect(gadget, "{.spec.b}", "x")
		})
	}
}
