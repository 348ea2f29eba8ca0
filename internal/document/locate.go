package document

import (
	"slices"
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
	d.mu.Lock()
	defer d.mu.Unlock()
	outline := d.parsed.Value()
	if outline == nil {
		outline = d.Outline()
		d.parsed = weak.Make(outline)
	}
	return outline.Line(field)
}

// Line is [Document.Line].
func (o *Outline) Line(field string) int {
	n := o.root
	if n == nil {
		return o.doc.firstLine()
	}
	line := n.Line
	for field != "" {
		next, ok := o.child(target(n), field)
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

// match is the node that the start of a path names.
type match struct {
	node *yaml.Node
	line int
	rest string // of the path
}

func (o *Outline) child(n *yaml.Node, field string) (match, bool) {
	if n.Kind == yaml.MappingNode {
		best := o.longestKey(n, field, match{rest: field})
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
func (o *Outline) longestKey(mapping *yaml.Node, field string, best match) match {
	index := o.indexOf(mapping)
	for _, length := range index.lengths {
		key, rest, ok := cutKey(field, length)
		if !ok || len(rest) >= len(best.rest) {
			continue
		}
		if at, found := index.places[key]; found {
			best = match{mapping.Content[at+1], mapping.Content[at].Line, rest}
		}
	}
	for _, source := range index.merged {
		best = o.longestKey(target(source), field, best)
	}
	return best
}

// keyIndex finds the keys of one mapping, so that locating a thousand fields
// does not go through a large mapping a thousand times.
type keyIndex struct {
	places  map[string]int // of each key's first node in the mapping's content
	lengths []int          // that its keys have
	merged  []*yaml.Node
}

func (o *Outline) indexOf(mapping *yaml.Node) *keyIndex {
	if index := o.indexes[mapping]; index != nil {
		return index
	}
	index := &keyIndex{places: make(map[string]int, len(mapping.Content)/2)}
	for at := 0; at+1 < len(mapping.Content); at += 2 {
		key := mapping.Content[at]
		if isMergeKey(key) {
			index.merged = append(index.merged, mergeSources(mapping.Content[at+1])...)
		} else if name := target(key).Value; !has(index.places, name) {
			index.places[name] = at
			index.lengths = append(index.lengths, len(name))
		}
	}
	slices.Sort(index.lengths)
	index.lengths = slices.Compact(index.lengths)
	if o.indexes == nil {
		o.indexes = map[*yaml.Node]*keyIndex{}
	}
	o.indexes[mapping] = index
	return index
}

func has(places map[string]int, key string) bool {
	_, found := places[key]
	return found
}

// cutKey takes "key", ".key" or "[key]" off the start of field, if a key of
// the given length can stand there.
func cutKey(field string, length int) (key, rest string, ok bool) {
	inner, bracketed := strings.CutPrefix(field, "[")
	if !bracketed {
		inner = strings.TrimPrefix(field, ".")
	}
	if len(inner) < length {
		return "", "", false
	}
	key, rest = inner[:length], inner[length:]
	if bracketed {
		rest, ok = strings.CutPrefix(rest, "]")
		return key, rest, ok
	}
	return key, rest, rest == "" || rest[0] == '.' || rest[0] == '['
}
