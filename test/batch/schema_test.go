package batch_test

import (
	"errors"
	"net/http"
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

const gadget = "gadgets.$NS.test/one"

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
			_, err := s.Try(failingUpgrade(c.crd, Gadget("one", "a: z")))
			Mentions(t, err, "refused")
			Same(t, "partial", errors.Is(err, applier.ErrPartial), false)
			s.Await(gadget, "{.spec}", c.want)
		})
	}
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
