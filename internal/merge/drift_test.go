package merge_test

import (
	"fmt"
	"testing"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func TestChangedByOthers(t *testing.T) {
	// owns is an entry of managedFields for the fields under spec.
	owns := func(manager, fields string) string {
		return fmt.Sprintf("{manager: %s, operation: Update, apiVersion: test.example/v1, fieldsType: FieldsV1, fieldsV1: {'f:spec': %s}}", manager, fields)
	}
	gadget := func(declared, spec, entries string) tree.Object {
		return treetest.Parse(t, fmt.Sprintf("{apiVersion: test.example/v1, kind: Gadget, spec: %s, metadata: {annotations: {%s: %s}, managedFields: [%s]}}",
			spec, record.Key("mine"), declared, entries))
	}
	before := gadget("first", "{a: 1, b: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}, 'f:b': {}, 'f:whole': {}}"))
	for name, test := range map[string]struct{ manager, declared, spec, entries, want string }{
		"my own change":              {"mine", "first", "{a: 2, b: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[] []"},
		"by whoever has a record":    {"", "first", "{a: 2, b: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[] []"},
		"by another user of davit":   {"theirs", "first", "{a: 2, b: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[spec.a] [mine]"},
		"another's change":           {"mine", "first", "{a: 2, b: 1, whole: {x: 1}}", owns("mine", "{}") + "," + owns("rival", "{'f:a': {}}"), "[spec.a] [rival]"},
		"inside a value that is one": {"mine", "first", "{a: 1, b: 1, whole: {x: 2}}", owns("rival", "{'f:whole': {}}"), "[spec.whole.x] [rival]"},
		"my own removal":             {"mine", "second", "{a: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[] []"},
		"another's removal":          {"mine", "first", "{a: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[spec.b] []"},
		"a default with my change":   {"mine", "first", "{a: 2, b: 1, c: 1, whole: {x: 1}}", owns("mine", "{'f:a': {}}"), "[] []"},
		"through the status":         {"mine", "first", "{a: 2, b: 1, whole: {x: 1}}", owns("controller, subresource: status", "{'f:a': {}}"), "[] []"},
		"with no managedFields":      {"mine", "first", "{a: 2, b: 1, whole: {x: 1}}", "", "[spec.a] []"},
	} {
		fields, managers := merge.ChangedByOthers(before, gadget(test.declared, test.spec, test.entries), test.manager)
		if got := fmt.Sprint(fields, managers); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
