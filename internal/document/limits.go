package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits. docs/manifests.md states them, and must change with them.
const (
	maxDocuments       = 200_000
	maxDocumentSize    = 16 << 20
	maxDocumentEntries = 600_000
	maxInputEntries    = 5_000_000
	maxDepth           = 200
	maxAliasNodes      = 1_000_000
	maxAliasBytes      = 64 << 20

	// Nesting and aliases are known only once a document is parsed, and that
	// too must be cheap.
	maxSuspectEntries = 300_000

	// For each level that it closes, the YAML library looks through all the
	// comments before that point. This bounds depth times comments.
	maxCommentWork = 100_000_000
)

func pastLimit(line int, format string, limit int) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, limit), Limit: true}
}

func tooDeep(line int) *Problem {
	return pastLimit(line, "nesting is deeper than the limit of %d levels", maxDepth)
}

// admit counts doc against the limits that need no parsing.
func (s *Splitter) admit(doc *Document, c census) *Problem {
	s.documents++
	s.entries += c.entries
	suspect := c.aliased || c.depth > maxDepth
	if suspect {
		s.suspects = append(s.suspects, doc)
	}
	switch {
	case len(doc.text) > maxDocumentSize:
		return pastLimit(doc.firstLine(), "document is larger than the limit of %d MiB", maxDocumentSize>>20)
	case c.entries > maxDocumentEntries:
		return pastLimit(doc.firstLine(), "document has more than the limit of %d entries", maxDocumentEntries)
	case suspect && c.entries > maxSuspectEntries:
		return pastLimit(doc.firstLine(), "document with aliases or deep nesting has more than the limit of %d entries", maxSuspectEntries)
	case c.comments > 0 && c.depth > maxCommentWork/c.comments:
		return pastLimit(doc.firstLine(), "nesting times comments is past the limit of %d", maxCommentWork)
	case s.documents > maxDocuments:
		return pastLimit(doc.firstLine(), "input has more than the limit of %d documents", maxDocuments)
	case s.entries > maxInputEntries:
		return pastLimit(doc.firstLine(), "input has more than the limit of %d entries", maxInputEntries)
	}
	return nil
}

// size is the size of a tree with its aliases expanded.
type size struct{ nodes, bytes, height int }

// with returns the size of a collection that has gained a child.
func (s size) with(child size) size {
	return size{s.nodes + child.nodes, s.bytes + child.bytes, max(s.height, child.height+1)}
}

// measure checks one tree against the limits, and for an alias inside its own
// anchor. A tree that passes can be walked through its aliases safely.
func measure(root *yaml.Node) *Problem {
	m := measurer{anchors: map[*yaml.Node]size{}}
	m.node(root, 0)
	return m.problem
}

// measurer visits each written node once, however often it is aliased.
type measurer struct {
	anchors map[*yaml.Node]size // those that are complete
	added   size                // by aliases
	problem *Problem
}

// node measures n, which has depth collections around it.
func (m *measurer) node(n *yaml.Node, depth int) size {
	if n.Kind == yaml.AliasNode {
		return m.alias(n, depth)
	}
	total := size{nodes: 1, bytes: len(n.Value)}
	if n.Kind != yaml.ScalarNode {
		total.height = 1
		if depth >= maxDepth {
			m.problem = tooDeep(n.Line)
		}
	}
	for i := 0; i < len(n.Content) && m.problem == nil; i++ {
		total = total.with(m.node(n.Content[i], depth+1))
	}
	if n.Anchor != "" {
		m.anchors[n] = total
	}
	return total
}

func (m *measurer) alias(n *yaml.Node, depth int) size {
	anchor, complete := m.anchors[n.Alias]
	m.added.nodes += anchor.nodes
	m.added.bytes += anchor.bytes
	switch {
	case !complete:
		m.problem = &Problem{Line: n.Line, Message: "an alias refers to the anchor that contains it"}
	case depth+anchor.height > maxDepth:
		m.problem = tooDeep(n.Line)
	case m.added.nodes > maxAliasNodes:
		m.problem = pastLimit(n.Line, "aliases expand to more than the limit of %d keys and values", maxAliasNodes)
	case m.added.bytes > maxAliasBytes:
		m.problem = pastLimit(n.Line, "aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)
	}
	return anchor
}
