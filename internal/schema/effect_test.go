package schema

import (
	"cmp"
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/tree"
)

func crdWithSpec(t *testing.T, spec string) tree.Object {
	t.Helper()
	return fromYAML(t, `{spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {spec: `+spec+`}}}}]}}`)
}

func widgetWithSpec(t *testing.T, spec string) tree.Object {
	t.Helper()
	return fromYAML(t, `{apiVersion: example.com/v1, kind: Widget, spec: `+spec+`}`)
}

func TestWithoutEffect(t *testing.T) {
	const keyed = `{type: array, x-kubernetes-list-map-keys: [k]}`
	for _, c := range []struct {
		name, schema, was, stored, live, want string
		unmatched                             []string
	}{
		{name: "dropped field", was: `{a: p, b: q}`, stored: `{a: p}`, live: `{a: r}`, want: `{a: r, b: q}`},
		{name: "dropped field that is set again", was: `{b: q}`, stored: `{}`, live: `{b: r}`, want: `{b: r}`},
		{name: "dropped field whose parent is removed", was: `{o: {a: p, b: q}}`, stored: `{o: {a: p}}`, live: `{}`, want: `{}`},
		{name: "default", was: `{}`, stored: `{a: p}`, live: `{a: p, b: q}`, want: `{b: q}`},
		{name: "default that is changed", was: `{}`, stored: `{a: p}`, live: `{a: q}`, want: `{a: q}`},
		{name: "default that gains a field", was: `{}`, stored: `{o: {a: p}}`, live: `{o: {a: p, b: q}}`, want: `{o: {b: q}}`},
		{name: "list that gains an entry", was: `[{a: p, b: q}]`, stored: `[{a: p}]`, live: `[{a: r}, {a: p}]`, want: `[{a: r}, {a: p, b: q}]`},
		{name: "list that loses an entry", was: `[{a: p, b: q}, {a: r}]`, stored: `[{a: p}, {a: r}]`, live: `[{a: r}]`, want: `[{a: r}]`},
		{name: "entry that gains a field", was: `[{a: p, b: q}]`, stored: `[{a: p}]`, live: `[{a: p, c: r}]`, want: `[{a: p, b: q, c: r}]`},
		{name: "entry that is restored already", was: `[{a: p}]`, stored: `[{a: p, b: q}]`, live: `[{a: p}, {a: r}]`, want: `[{a: p}, {a: r}]`},
		{
			name: "equal entries", was: `[{a: p, b: q}, {a: p, b: r}]`, stored: `[{a: p}, {a: p}]`,
			live: `[{a: p}, {a: p}, {a: s}]`, want: `[{a: p, b: q}, {a: p, b: r}, {a: s}]`,
		},
		{
			name: "named entry that is changed", was: `[{name: m, a: p, b: q}]`, stored: `[{name: m, a: p}]`,
			live: `[{name: m, a: r}]`, want: `[{name: m, a: r, b: q}]`,
		},
		{
			name: "keyed entry that is changed", schema: keyed, was: `[{k: m, a: p, b: q}]`, stored: `[{k: m, a: p}]`,
			live: `[{k: m, a: r}]`, want: `[{k: m, a: r, b: q}]`,
		},
		{name: "keyed entry that is replaced", schema: keyed, was: `[{k: m, b: q}]`, stored: `[{k: m}]`, live: `[{k: o}]`, want: `[{k: o}]`},
		{
			name: "entry without a key that is changed", was: `[{a: p, b: q}]`, stored: `[{a: p}]`,
			live: `[{a: r}]`, want: `[{a: r}]`, unmatched: []string{"spec"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := widgetWithSpec(t, c.live)
			got, unmatched := WithoutEffect(widgetWithSpec(t, c.was), widgetWithSpec(t, c.stored), live, crdWithSpec(t, cmp.Or(c.schema, `{}`)))
			if !tree.Equal(got, widgetWithSpec(t, c.want)) || !slices.Equal(unmatched, c.unmatched) {
				t.Errorf("got %v and unmatched %q, want %s and %q", got["spec"], unmatched, c.want, c.unmatched)
			}
			if !tree.Equal(live, widgetWithSpec(t, c.live)) {
				t.Error("the live object has changed")
			}
		})
	}
}

func TestMayDropFields(t *testing.T) {
	const (
		narrow = `{type: object, properties: {a: {type: string}}}`
		wide   = `{type: object, properties: {a: {type: string}, b: {type: string}}}`
		open   = `{type: object, ` + preserves + `: true}`
	)
	for _, c := range []struct {
		name, earlier, later string
		want                 bool
	}{
		{"same schema", wide, wide, false},
		{"new field", narrow, wide, false},
		{"schema that opens", wide, open, false},
		{"fields that become a map", wide, `{type: object, additionalProperties: {type: string}}`, false},
		{"dropped field", wide, narrow, true},
		{"schema that closes", open, wide, true},
		{"field of a list entry", `{type: array, items: ` + wide + `}`, `{type: array, items: ` + narrow + `}`, true},
		{"field of a map value", `{type: object, additionalProperties: ` + wide + `}`, `{type: object, additionalProperties: ` + narrow + `}`, true},
		{"object that becomes a string", narrow, `{type: string}`, true},
	} {
		if got := MayDropFields(crdWithSpec(t, c.earlier), crdWithSpec(t, c.later)); got != c.want {
			t.Errorf("%s: got %t, want %t", c.name, got, c.want)
		}
	}
}
