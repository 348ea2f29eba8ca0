package schema

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/davit-k8s/davit/internal/tree"
)

// rule is a keyword of a CRD's schema that narrows the values of one field. Rules in CEL are left to the server.
type rule struct {
	keyword string
	// isTighter compares the keyword's argument with its earlier one, which may be nil.
	isTighter func(now, earlier any) bool
	isBroken  func(argument, value any) bool
}

var validationRules = []rule{
	{"type", differs, func(name, value any) bool { return !hasType(name, value) }},
	{"enum", func(now, earlier any) bool { return earlier == nil || !holdsAll(now, earlier) }, func(allowed, value any) bool { return !holdsAll(allowed, []any{value}) }},
	{"required", func(now, earlier any) bool { return !holdsAll(earlier, now) }, lacksOneOf},
	{"pattern", differs, missesPattern},
	{"minimum", differs, beyond(-1, numberOf)},
	{"maximum", differs, beyond(1, numberOf)},
	{"minLength", differs, beyond(-1, lengthOf)},
	{"maxLength", differs, beyond(1, lengthOf)},
	{"minItems", differs, beyond(-1, lengthOf)},
	{"maxItems", differs, beyond(1, lengthOf)},
	{"minProperties", differs, beyond(-1, lengthOf)},
	{"maxProperties", differs, beyond(1, lengthOf)},
}

func differs(a, b any) bool { return !tree.Equal(a, b) }

func holdsAll(all, some any) bool {
	allEntries, _ := all.([]any)
	someEntries, _ := some.([]any)
	return !slices.ContainsFunc(someEntries, func(entry any) bool {
		return !slices.ContainsFunc(allEntries, func(other any) bool { return tree.Equal(entry, other) })
	})
}

func hasType(name, value any) bool {
	switch value.(type) {
	case string:
		return name == "string"
	case bool:
		return name == "boolean"
	case int64:
		return name == "integer" || name == "number"
	case float64:
		return name == "number"
	case []any:
		return name == "array"
	}
	return name == "object"
}

func lacksOneOf(required, value any) bool {
	names, _ := required.([]any)
	fields, isObject := value.(tree.Object)
	return isObject && slices.ContainsFunc(names, func(name any) bool { return fields[fmt.Sprint(name)] == nil })
}

func missesPattern(pattern, value any) bool {
	text, isText := value.(string)
	matches, err := regexp.MatchString(fmt.Sprint(pattern), text)
	return isText && err == nil && !matches
}

// beyond returns the test for a bound. side is -1 for a lower one, and 1 for an upper.
func beyond(side int, measure func(any) (float64, bool)) func(bound, value any) bool {
	return func(bound, value any) bool {
		limit, _ := numberOf(bound)
		size, isMeasured := measure(value)
		return isMeasured && cmp.Compare(size, limit) == side
	}
}

func numberOf(value any) (float64, bool) {
	if whole, isWhole := value.(int64); isWhole {
		return float64(whole), true
	}
	number, isNumber := value.(float64)
	return number, isNumber
}

func lengthOf(value any) (float64, bool) {
	switch value := value.(type) {
	case string:
		return float64(utf8.RuneCountInString(value)), true
	case []any:
		return float64(len(value)), true
	case tree.Object:
		return float64(len(value)), true
	}
	return 0, false
}

func (r rule) tightens(spec, earlier tree.Object) bool {
	return spec[r.keyword] != nil && r.isTighter(spec[r.keyword], earlier[r.keyword])
}

// isTighter reports whether a schema may refuse a value that an earlier one has allowed.
func isTighter(spec, earlier tree.Object) bool {
	if spec == nil || earlier == nil {
		return false
	}
	if slices.ContainsFunc(validationRules, func(r rule) bool { return r.tightens(spec, earlier) }) {
		return true
	}
	for name := range tree.Map(spec, "properties") {
		isNewlyDescribed := earlier[preserves] == true && memberSchema(earlier, name) == nil
		if isNewlyDescribed || isTighter(memberSchema(spec, name), memberSchema(earlier, name)) {
			return true
		}
	}
	return slices.ContainsFunc([]string{"items", "additionalProperties"}, func(part string) bool {
		return isTighter(tree.Map(spec, part), tree.Map(earlier, part))
	})
}

// brokenRules names each rule that a value breaks and that the earlier schema did not have, as in "spec.size (maximum)".
func brokenRules(spec, earlier tree.Object, path string, value any) (broken []string) {
	if spec == nil || value == nil {
		return nil
	}
	for _, r := range validationRules {
		if r.tightens(spec, earlier) && r.isBroken(spec[r.keyword], value) {
			broken = append(broken, cmp.Or(strings.TrimPrefix(path, "."), "the object")+" ("+r.keyword+")")
		}
	}
	switch value := value.(type) {
	case tree.Object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			broken = append(broken, brokenRules(memberSchema(spec, name), memberSchema(earlier, name), path+"."+name, value[name])...)
		}
	case []any:
		for i, entry := range value {
			broken = append(broken, brokenRules(tree.Map(spec, "items"), tree.Map(earlier, "items"), fmt.Sprintf("%s[%d]", path, i), entry)...)
		}
	}
	return broken
}
