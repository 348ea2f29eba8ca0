package document

import (
	"strconv"
	"strings"
	"weak"

	"go.yaml.in/yaml/v3"
)

// Line returns the line of a field, or of its nearest parent that exists. The
// path is written as the API server writes it, as in "spec.ports[0].name", and
// a key may be in brackets or dotted even if it has dots itself. For "" it is
// the document's first line of content. What an alias brings is found at its
// anchor. Line parses the document again.
func (d *Document) Line(field string) int {
	n := d.root()
	if n == nil {
		return d.firstLine()
	}
	line := n.Line
	for field != "" {
		next, ok := child(target(n), field)
		if !ok {
			break
		}
		n, line, field = next.node, next.line, next.rest
	}
	return line
}

func (d *Document) firstLine() int {
	return d.line + countLines(d.text[:len(d.text)-len(skipComments(d.text))])
}

// root returns the document's nodes, or nil if it has none that are safe to
// follow.
func (d *Document) root() *yaml.Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	if root := d.parsed.Value(); root != nil {
		return root
	}
	root, problem := d.parse()
	if problem != nil || measure(root) != nil {
		return nil
	}
	d.parsed = weak.Make(root)
	return root
}

// match is the node that the start of a path names.
type match struct {
	node *yaml.Node
	line int
	rest string // of the path
}

func child(n *yaml.Node, field string) (match, bool) {
	if n.Kind == yaml.MappingNode {
		best := longestKey(n, field, match{rest: field})
		return best, best.node != nil
	}
	index, rest, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(n.Content) {
		return match{}, false
	}
	return match{n.Content[i], n.Content[i].Line, rest}, true
}

// longestKey returns the entry of a mapping, own or else merged, whose key
// takes up more of field than best does.
func longestKey(mapping *yaml.Node, field string, best match) match {
	var merged []*yaml.Node
	for key, value := range entries(mapping) {
		if isMergeKey(key) {
			merged = append(merged, mergeSources(value)...)
		} else if rest, ok := cutKey(field, target(key).Value); ok && len(rest) < len(best.rest) {
			best = match{value, key.Line, rest}
		}
	}
	for _, source := range merged {
		best = longestKey(target(source), field, best)
	}
	return best
}

// cutKey takes "key", ".key" or "[key]" off the start of field.
func cutKey(field, key string) (string, bool) {
	if inner, ok := strings.CutPrefix(field, "["); ok {
		rest, ok := strings.CutPrefix(inner, key)
		rest, closed := strings.CutPrefix(rest, "]")
		return rest, ok && closed
	}
	rest, ok := strings.CutPrefix(strings.TrimPrefix(field, "."), key)
	return rest, ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
