package applier

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/resources"
)

// excess is something that a run would do and that its plan does not show. id is zero for the run as a whole.
type excess struct {
	id   resources.ID
	text string
}

// excessOf compares the plan with what a run would do now, and returns at most one excess for each object.
func (p *Plan) excessOf(now *Plan) []excess {
	switch {
	case p.Set != now.Set:
		return []excess{{text: fmt.Sprintf("it was made for %s, and the run is of %s", describeSet(p.Set), describeSet(now.Set))}}
	case p.FieldManager != now.FieldManager:
		return []excess{{text: fmt.Sprintf("it was made for the field manager %q, and the run has %q", p.FieldManager, now.FieldManager)}}
	}
	planned, current := byID(p.Objects), byID(now.Objects)
	var found []excess
	var pairs []writePair
	for _, o := range slices.Concat(now.Objects, p.Objects) {
		id := o.ID()
		if planned[id] == nil && current[id] == nil { // It has had its turn.
			continue
		}
		matched, text := matchWrites(planned[id], current[id])
		if text = cmp.Or(text, compareDeclarations(planned[id], current[id])); text != "" {
			found = append(found, excess{id, text})
		}
		pairs = append(pairs, matched...)
		delete(planned, id)
		delete(current, id)
	}
	if len(found) == 0 {
		found = compareOrder(pairs)
	}
	if len(found) == 0 && p.Options != now.Options {
		return []excess{{text: "it was made with other labels, owners, policies or take-overs, or for another heir"}}
	}
	return found
}

func describeSet(name string) string {
	if name == "" {
		return "no set"
	}
	return "set " + name
}

// byID groups the entries of each object. A replaced object has two, and so may a hook.
func byID(objects []PlannedObject) map[resources.ID][]PlannedObject {
	grouped := make(map[resources.ID][]PlannedObject, len(objects))
	for _, o := range objects {
		grouped[o.ID()] = append(grouped[o.ID()], o)
	}
	return grouped
}

// writePair is a write as it was planned, and as it would be now.
type writePair struct{ planned, now PlannedObject }

// matchWrites finds for each write of one object the planned write that covers it, or says what is not covered.
func matchWrites(planned, current []PlannedObject) (pairs []writePair, excess string) {
	unused := slices.Clone(planned)
	for _, now := range current {
		if !now.isWritten() {
			continue
		}
		if now.Action == unknownAction {
			return nil, "it does not support a dry run, so no plan can show what it does"
		}
		if len(unused) == 0 {
			return nil, "it would be " + string(now.Action) + now.firstField() + ", and the plan does not have it"
		}
		at := slices.IndexFunc(unused, func(o PlannedObject) bool { return o.uncovered(now) == "" })
		if at < 0 {
			closest := max(slices.IndexFunc(unused, func(o PlannedObject) bool { return o.Action == now.Action }), 0)
			return nil, unused[closest].uncovered(now)
		}
		pairs, unused = append(pairs, writePair{unused[at], now}), slices.Delete(unused, at, at+1)
	}
	return pairs, ""
}

// uncovered says what a write would do beyond this planned one, or is "".
func (o PlannedObject) uncovered(now PlannedObject) string {
	// Someone has made the object, as Kubernetes makes an account in a new Namespace. The fields tell whether the run only adds to it.
	isBegun := o.Action == resources.Created && now.Action == resources.Configured
	switch {
	case o.Action == resources.Recreated && now.Action == resources.Created: // The old object has gone by itself, as a Job may.
		return ""
	case o.Action != now.Action && !isBegun:
		return fmt.Sprintf("it would be %s%s, and the plan has it %s", now.Action, now.firstField(), o.Action)
	case o.UID != now.UID:
		return "it is a newer object than the one that the plan deletes"
	case o.Cascade != now.Cascade:
		return fmt.Sprintf("it would be %s with the cascade %s, and the plan has %s", now.Action, now.Cascade, o.Cascade)
	case !containsAll(o.TakesOver, now.TakesOver):
		return fmt.Sprintf("it would be taken over from %s, which the plan does not show", strings.Join(now.TakesOver, " and "))
	}
	planned := make(map[string]PlannedField, len(o.Fields))
	for _, field := range o.Fields {
		planned[field.Path] = field
	}
	for _, field := range now.Fields {
		switch shown, isShown := planned[field.Path]; {
		case !isShown:
			return fmt.Sprintf("%s would change %s, which the plan does not show", field.Path, field.describe())
		case !isSameJSON(shown.Old, field.Old) || !isSameJSON(shown.New, field.New):
			return fmt.Sprintf("%s would change %s, and the plan changes it %s", field.Path, field.describe(), shown.describe())
		}
	}
	return ""
}

// compareDeclarations is what makes it safe for a run to do less than its plan: the rest has then been done by someone else.
func compareDeclarations(planned, current []PlannedObject) string {
	declarationOf := func(entries []PlannedObject) (digest string) {
		for _, o := range entries {
			digest = cmp.Or(o.Declaration, digest)
		}
		return digest
	}
	switch was, is := declarationOf(planned), declarationOf(current); {
	case was == is:
		return ""
	case is == "":
		return "the plan has it, and it is no longer declared"
	case was == "":
		return "it is declared, and was not when the plan was made"
	}
	return "it is declared otherwise than when the plan was made" + firstDroppedField(planned, current)
}

// firstDroppedField names a planned change that the run would not make, as the end of a sentence, or is "".
func firstDroppedField(planned, current []PlannedObject) string {
	isChanged := map[string]bool{}
	for _, o := range current {
		for _, field := range o.Fields {
			isChanged[field.Path] = true
		}
	}
	for _, o := range planned {
		if at := slices.IndexFunc(o.Fields, func(field PlannedField) bool { return !isChanged[field.Path] }); at >= 0 {
			return ", and " + o.Fields[at].Path + " would not change as planned"
		}
	}
	return ""
}

// compareOrder finds a write that would no longer follow one that it follows in the plan.
func compareOrder(pairs []writePair) []excess {
	slices.SortStableFunc(pairs, func(a, b writePair) int { return cmp.Compare(a.planned.Order, b.planned.Order) })
	var latest, latestOfEarlier PlannedObject // by their order now
	for i, pair := range pairs {
		if i > 0 && pair.planned.Order > pairs[i-1].planned.Order {
			latestOfEarlier = latest
		}
		if pair.now.Order <= latestOfEarlier.Order {
			return []excess{{pair.now.ID(), "it would not be written after " + latestOfEarlier.ID().String() + ", as it is in the plan"}}
		}
		if pair.now.Order > latest.Order {
			latest = pair.now
		}
	}
	return nil
}

// firstField names a field that the write changes in place, as a part of a sentence, or is "".
func (o PlannedObject) firstField() string {
	if len(o.Fields) == 0 || o.Action == resources.Created {
		return ""
	}
	return " to change " + o.Fields[0].Path + " " + o.Fields[0].describe()
}

func (f PlannedField) describe() string { return "from " + brief(f.Old) + " to " + brief(f.New) }

func brief(value json.RawMessage) string {
	const longest = 60
	text := []rune(canonical(value))
	switch {
	case len(text) == 0:
		return "nothing"
	case len(text) > longest:
		return string(text[:longest]) + "..."
	}
	return string(text)
}

func isSameJSON(a, b json.RawMessage) bool { return bytes.Equal(a, b) || canonical(a) == canonical(b) }

// canonical returns a value as Go encodes it, however a formatter or an editor has laid it out since.
func canonical(value json.RawMessage) string {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var decoded any
	if decoder.Decode(&decoded) != nil {
		return string(value)
	}
	return string(encodeValue(decoded))
}
