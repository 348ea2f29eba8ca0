package schema

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/davit-k8s/davit/internal/tree"
)

func TestCustomResourceAgainstItsSchema(t *testing.T) {
	const closed = `{type: object, properties: {size: {type: string}}}`
	for _, c := range []struct {
		name, schema, spec string
		isLegacy           bool
		problems           []string
		mayBePruned        bool
	}{
		{name: "known field", schema: closed, spec: `{size: big}`},
		{name: "number for a string", schema: closed, spec: `{size: 1}`, problems: []string{"spec.size"}},
		{name: "unknown field", schema: closed, spec: `{sise: big}`, problems: []string{"spec.sise"}, mayBePruned: true},
		{name: "CRD that never prunes", schema: closed, spec: `{sise: big}`, isLegacy: true},
		{name: "object for a string", schema: closed, spec: `{size: {a: b}}`, mayBePruned: true},
		{name: "list entry", schema: `{type: array, items: ` + closed + `}`, spec: `[{}, {a: b}]`, problems: []string{"spec[1].a"}, mayBePruned: true},
		{name: "map value", schema: `{type: object, additionalProperties: ` + closed + `}`, spec: `{k: {a: b}}`, problems: []string{"spec[k].a"}, mayBePruned: true},
		{name: "scalar in a map of anything", schema: `{type: object, additionalProperties: true}`, spec: `{k: v}`},
		{name: "object in a map of anything", schema: `{type: object, additionalProperties: true}`, spec: `{k: {a: b}}`, mayBePruned: true},
		{name: "preserved", schema: `{` + preserves + `: true}`, spec: `{k: [{a: {b: c}}]}`},
		{name: "entry of a preserved list", schema: `{type: array, ` + preserves + `: true, items: ` + closed + `}`, spec: `[{a: {b: c}}]`},
		{
			name: "described member of a preserved value", schema: `{` + preserves + `: true, properties: {k: ` + closed + `}}`,
			spec: `{k: {a: b}}`, problems: []string{"spec.k.a"}, mayBePruned: true,
		},
		{
			name: "metadata of an embedded resource", schema: `{type: object, x-kubernetes-embedded-resource: true, ` + preserves + `: true}`,
			spec: `{kind: Pod, metadata: {nickname: a}}`, mayBePruned: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			crd := tree.With(crdWithSpec(t, c.schema), c.isLegacy, "spec", "preserveUnknownFields")
			obj := fromYAML(t, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: `+c.spec+`}`)
			var fields []string
			for _, p := range CheckCustom(obj, crd) {
				fields = append(fields, p.Field)
			}
			if !slices.Equal(fields, c.problems) {
				t.Errorf("problems at %q, want %q", fields, c.problems)
			}
			if got := MayBePruned(obj, crd); got != c.mayBePruned {
				t.Errorf("MayBePruned = %t, want %t", got, c.mayBePruned)
			}
		})
	}
}

func TestCustomResourceAsStored(t *testing.T) {
	const sized = `{type: object, properties: {size: {type: string, default: small}}}`
	for _, c := range []struct{ name, schema, spec, want string }{
		{"absent field", sized, `{}`, `{size: small}`},
		{"set field", sized, `{size: big}`, `{size: big}`},
		{"unknown field", sized, `{size: big, shape: round}`, `{size: big}`},
		{"null", sized, `{size: null}`, `{size: small}`},
		{"allowed null", `{type: object, properties: {size: {type: string, default: small, nullable: true}}}`, `{size: null}`, `{size: null}`},
		{"list entry", `{type: array, items: ` + sized + `}`, `[{}, {size: big}]`, `[{size: small}, {size: big}]`},
		{"map value", `{type: object, additionalProperties: ` + sized + `}`, `{k: {}}`, `{k: {size: small}}`},
		{"object where a string belongs", sized, `{size: {a: b}}`, `{size: {}}`},
		{"objects where no list belongs", sized, `[{size: big}]`, `[{}]`},
		{"absent parent", `{type: object, properties: {box: ` + sized + `}}`, `{}`, `{}`},
		{
			"default within a default", `{type: object, properties: {box: {type: object, default: {}, properties: {size: {type: string, default: small}}}}}`,
			`{}`, `{box: {size: small}}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			crd := crdWithSpec(t, c.schema)
			obj, crdBefore := widgetWithSpec(t, c.spec), tree.Copy(crd)
			if got := AsStored(obj, crd); !tree.Equal(got, widgetWithSpec(t, c.want)) {
				t.Errorf("got %v, want %s", got["spec"], c.want)
			}
			if !tree.Equal(obj, widgetWithSpec(t, c.spec)) || !tree.Equal(crd, crdBefore) {
				t.Error("an argument has changed")
			}
		})
	}
}

func TestCustomResourceWithoutASchemaIsLeftToTheServer(t *testing.T) {
	crd := fromYAML(t, `{spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object}}}]}}`)
	obj := fromYAML(t, `{apiVersion: example.com/v2, kind: Widget, spec: {a: b}}`)
	if problems := CheckCustom(obj, crd); len(problems) > 0 || !MayBePruned(obj, crd) {
		t.Errorf("problems %v, MayBePruned = %t; want none, and true", problems, MayBePruned(obj, crd))
	}
}

func fromYAML(t *testing.T, text string) (obj tree.Object) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}
