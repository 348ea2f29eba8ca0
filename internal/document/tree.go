package document

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxProblems is the number of problems that are worth listing. Decode returns
// at most one more, so that a caller can tell that there are others.
const MaxProblems = 1000

// builder turns measured nodes into a JSON tree. The library's own decoder
// will not do: it resolves keys and scalars unlike kubectl, quotes values in
// errors, and compares every key of a mapping with every other.
type builder struct {
	path     []step
	problems []Problem
}

// step is a key, or a list index if that is not negative.
type step struct {
	key   string
	index int
}

func (b *builder) enter(key string, index int) { b.path = append(b.path, step{key, index}) }

func (b *builder) leave() { b.path = b.path[:len(b.path)-1] }

func (b *builder) report(n *yaml.Node, message string) {
	if len(b.problems) <= MaxProblems {
		b.problems = append(b.problems, Problem{Line: n.Line, Field: b.field(), Message: message})
	}
}

// field writes the current path as the API server would.
func (b *builder) field() string {
	const longestKey = 320 // a little more than the longest label key
	var field strings.Builder
	for _, s := range b.path {
		key := s.key[:min(len(s.key), longestKey)]
		switch {
		case s.index >= 0:
			field.WriteString("[" + strconv.Itoa(s.index) + "]")
		case key == "" || strings.ContainsAny(key, "./[] "):
			field.WriteString("[" + key + "]")
		default:
			field.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(field.String(), ".")
}

func (b *builder) value(n *yaml.Node) any {
	n = target(n)
	if n.Kind == yaml.ScalarNode {
		return b.scalar(n)
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!map" && n.Tag != "!!seq" {
		b.report(n, errTag.Error())
	}
	if n.Kind == yaml.SequenceNode {
		return b.sequence(n)
	}
	if isTemplateAction(n) {
		b.report(n, templateAdvice)
		return nil
	}
	return b.mapping(n)
}

func (b *builder) scalar(n *yaml.Node) any {
	value, err := scalar(n)
	if err == nil || errors.Is(err, errRounded) && b.atSchemaBound() {
		return value
	}
	b.report(n, err.Error())
	return nil
}

// atSchemaBound reports whether the current field is a bound of a JSON schema.
// Those are floats, and generated CRDs set them to the largest uint64.
func (b *builder) atSchemaBound() bool {
	if len(b.path) == 0 {
		return false
	}
	key := b.path[len(b.path)-1].key
	return key == "maximum" || key == "minimum"
}

func (b *builder) sequence(n *yaml.Node) []any {
	items := make([]any, len(n.Content))
	for i, item := range n.Content {
		b.enter("", i)
		items[i] = b.value(item)
		b.leave()
	}
	return items
}

// isTemplateAction recognises "{{ x }}", which to YAML is a mapping whose key
// is a mapping.
func isTemplateAction(n *yaml.Node) bool {
	return n.Style&yaml.FlowStyle != 0 && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode
}

func (b *builder) mapping(n *yaml.Node) map[string]any {
	fields := make(map[string]any, len(n.Content)/2)
	var merges []*yaml.Node
	var firstLines map[string]int // made at the first duplicate
	for key, value := range entries(n) {
		if isMergeKey(key) {
			merges = append(merges, value)
			continue
		}
		name, ok := b.key(key)
		if !ok {
			continue
		}
		b.enter(name, -1)
		if _, duplicate := fields[name]; duplicate {
			if firstLines == nil {
				firstLines = keyLines(n)
			}
			b.reportDuplicate(key, firstLines[name])
		} else {
			fields[name] = b.value(value)
		}
		b.leave()
	}
	if len(merges) > 0 {
		b.merge(fields, merges)
	}
	return fields
}

func (b *builder) reportDuplicate(key *yaml.Node, firstLine int) {
	message := fmt.Sprintf("duplicate key, first on line %d", firstLine)
	if len(b.path) == 1 && key.Value == "apiVersion" {
		message += "; is a --- missing between two objects?"
	}
	b.report(key, message)
}

// key returns a key's own text: "on" and "010" are not resolved.
func (b *builder) key(n *yaml.Node) (string, bool) {
	key := target(n)
	switch {
	case key.Kind != yaml.ScalarNode:
		b.report(n, "a key must be a string")
	case key.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(key.Tag, "!!"):
		b.report(n, errTag.Error())
	case key.Style == 0 && startsInvisibly(key.Value):
		b.report(n, "a key starts with a no-break or invisible space; indent with plain spaces")
	default:
		return key.Value, true
	}
	return "", false
}

// startsInvisibly finds the indentation that text copied from a web page has.
// YAML takes it for part of the key, which so lands at the wrong level.
func startsInvisibly(key string) bool {
	return key != "" && key[0] >= 0x80 && strings.IndexAny(key, "\u00A0\u2002\u2003\u200B\u202F\u3000\uFEFF") == 0
}

func keyLines(mapping *yaml.Node) map[string]int {
	lines := map[string]int{}
	for key := range entries(mapping) {
		if name := target(key).Value; lines[name] == 0 {
			lines[name] = key.Line
		}
	}
	return lines
}

// merge adds to fields what the values of its "<<" keys have and it lacks.
// Parsers differ on which of several "<<" keys wins, so they must agree.
func (b *builder) merge(fields map[string]any, merges []*yaml.Node) {
	inherited := map[string]any{}
	for _, n := range merges {
		offered := b.merged(n)
		for _, name := range slices.Sorted(maps.Keys(offered)) {
			if _, own := fields[name]; own {
				continue
			}
			if earlier, ok := inherited[name]; ok && !reflect.DeepEqual(earlier, offered[name]) {
				b.enter(name, -1)
				b.report(n, "duplicate key: two << keys give it different values; write <<: [*first, *second]")
				b.leave()
			}
			inherited[name] = offered[name]
		}
	}
	maps.Copy(fields, inherited)
}

// merged returns the fields that one "<<" key offers. Of a list of mappings,
// the earlier wins.
func (b *builder) merged(n *yaml.Node) map[string]any {
	offered := map[string]any{}
	for _, source := range slices.Backward(mergeSources(n)) {
		if target(source).Kind != yaml.MappingNode {
			b.report(source, "the value of << must be a mapping or a list of mappings")
			continue
		}
		maps.Copy(offered, b.mapping(target(source)))
	}
	return offered
}
