package applier

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// fieldChange is one value that differs between two versions of an object. Each side is nil where it is absent.
type fieldChange struct {
	path     string
	from, to any
}

// fieldsOf lists what a write changes. It goes by what davit sends, since the answer to a dry run has values that
// are new each time, such as addresses. That answer only tells which changes the server's defaults make up for.
func fieldsOf(id meta.ID, preview execute.Preview, change resources.Change, s seal) []PlannedField {
	var answered []fieldChange
	hasAnswer := change.After != nil && (len(preview.Attempts) == 0 || preview.IsChecked && change.Action == resources.Configured)
	if hasAnswer {
		before := cmp.Or(change.Before, &unstructured.Unstructured{})
		answered = changesBetween(before.Object, change.After.Object)
	}
	changes := answered
	if len(preview.Attempts) > 0 {
		changes = changesBetween(preview.Attempts[0].Live, preview.Attempts[0].Target.Object)
	}
	isAnswered := make(map[string]bool, len(answered))
	for _, c := range answered {
		isAnswered[c.path] = true
	}
	isDefaultedAgain := func(c fieldChange) bool {
		overlaps := func(other fieldChange) bool {
			return merge.Within(c.path, other.path) || merge.Within(other.path, c.path)
		}
		return c.to == nil && hasAnswer && !isAnswered[c.path] && !isSecretValue(id, c.path) && !slices.ContainsFunc(answered, overlaps)
	}
	return plannedFields(id, slices.DeleteFunc(changes, isDefaultedAgain), s)
}

// fieldsOfRecreate lists how the new object differs from the old. Of what it lacks, that is what a declaration
// has dropped or another writer has added. The server fills in the rest again.
func fieldsOfRecreate(id meta.ID, preview execute.Preview, manager string, s seal) []PlannedField {
	if len(preview.Attempts) == 0 {
		return nil
	}
	patch, recreate := preview.Attempts[0], preview.Attempts[len(preview.Attempts)-1]
	dropped := merge.Fields(merge.Changes(patch.Live, patch.Target.Object))
	changes := slices.DeleteFunc(merge.Changes(recreate.Live, recreate.Target.Object), func(c merge.Change) bool {
		_, to := c.Values()
		isOthers := len(merge.Managers(recreate.Live, []merge.Change{c}, manager)) > 0
		return to == nil && !isOthers && !isSecretValue(id, c.Path.String()) && !slices.Contains(dropped, c.Path.String())
	})
	return plannedFields(id, fieldChangesOf(changes), s)
}

func plannedFields(id meta.ID, changes []fieldChange, s seal) []PlannedField {
	var fields []PlannedField
	for _, c := range changes {
		if !isIdentity(c.path) {
			fields = append(fields, PlannedField{Path: c.path, Old: shown(id, c.path, c.from, s), New: shown(id, c.path, c.to, s)})
		}
	}
	return fields
}

func isIdentity(path string) bool {
	return slices.Contains([]string{"kind", "metadata.name", "metadata.namespace"}, path)
}

// isSecretValue is also true for annotations, where other tools keep a copy or a checksum of the data.
func isSecretValue(id meta.ID, path string) bool {
	isAnnotation := merge.Within(path, "metadata.annotations") && !strings.Contains(path, stored.Domain+"/")
	return id.Is("Secret") && (merge.Within(path, "data") || merge.Within(path, "stringData") || isAnnotation)
}

// shown returns a value as a plan holds it.
func shown(id meta.ID, path string, value any, s seal) json.RawMessage {
	if value == nil {
		return nil
	}
	if mark, isText := value.(string); isText && strings.Contains(path, stored.RestartMarkAnnotation) { // Its token is new after any change to the workload.
		value = goal.CauseIn(mark)
	}
	hidden := func(path, text string) string {
		return strings.TrimSpace("(hidden) " + s.digest("value", id.String(), path, text))
	}
	if isSecretValue(id, path) {
		return encodeValue(hidden(path, string(encodeValue(value))))
	}
	return encodeValue(secret.ReplaceDigests(value, path, hidden))
}

// encodeValue gives a value of a tree as JSON. It leaves the signs of HTML as they are, since a person is to read it.
func encodeValue(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON, or has been checked.
	return bytes.TrimSpace(text.Bytes())
}

func changesBetween(from, to tree.Object) []fieldChange {
	return fieldChangesOf(merge.Changes(from, to))
}

func fieldChangesOf(merged []merge.Change) []fieldChange {
	var changes []fieldChange
	for _, change := range merged {
		c := fieldChange{path: change.Path.String()}
		if change.IsReordering() {
			changes = append(changes, c)
			continue
		}
		c.from, c.to = change.Values()
		changes = c.appendParts(changes)
	}
	return changes
}

// appendParts appends a change, or the parts that differ within it. A list that is merged as one value, such as the
// versions of a CRD, would otherwise show whole on both sides.
func (c fieldChange) appendParts(changes []fieldChange) []fieldChange {
	fromFields, wasObject := c.from.(tree.Object)
	toFields, isObject := c.to.(tree.Object)
	fromList, _ := c.from.([]any)
	toList, _ := c.to.([]any)
	switch {
	case tree.Equal(c.from, c.to):
	case wasObject && isObject:
		names := slices.AppendSeq(slices.Collect(maps.Keys(fromFields)), maps.Keys(toFields))
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			changes = fieldChange{c.path + managed.FieldStep(name), fromFields[name], toFields[name]}.appendParts(changes)
		}
	case len(fromList) > 0 && len(fromList) == len(toList):
		for i := range fromList {
			changes = fieldChange{fmt.Sprintf("%s[%d]", c.path, i), fromList[i], toList[i]}.appendParts(changes)
		}
	default:
		changes = append(changes, c)
	}
	return changes
}
