package document

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// admitted is a document that is within the limits that need no parsing.
type admitted struct {
	*Document
	entries int
	suspect bool // it has aliases or looks deep
}

// Vet checks nesting and alias expansion, and returns a document that is past a
// limit. Call it after the last Split and before any Decode. It parses only
// documents that have aliases or look deep, one at a time, and expands nothing.
func (s *Splitter) Vet() (*Document, *Problem) {
	if s.entries > quickEntries || s.bytes > quickBytes {
		if doc, problem := s.vetBySkimming(); problem != nil {
			return doc, problem
		}
	}
	var added size
	for _, a := range s.admitted {
		if !a.suspect {
			continue
		}
		if problem := a.vet(&added); problem != nil {
			return a.Document, problem
		}
	}
	return nil, nil
}

// vetBySkimming looks for the document at fault without parsing those before it.
// A skim only points at it: the library must then find the same.
func (s *Splitter) vetBySkimming() (*Document, *Problem) {
	var total size
	for _, a := range s.admitted {
		if !a.suspect && a.entries <= maxDepth || !a.isSkimmable() {
			continue // each level takes an entry
		}
		depth, added := skim(a.text)
		withThis := size{nodes: total.nodes + added.nodes, bytes: total.bytes + added.bytes}
		if depth <= maxDepth && !withThis.isPastLimit() {
			total = withThis
			continue
		}
		if a.entries > maxSuspectEntries {
			return a.Document, tooLargeToMeasure(a.Document)
		}
		if problem := a.vet(&total); problem != nil {
			return a.Document, problem
		}
	}
	return nil, nil
}

// isSkimmable is false for text with the Unicode separators at which only the
// library ends a line, or a byte order mark, which it counts as no column.
func (d *Document) isSkimmable() bool {
	return !hasUnicodeLineEnds(d.text) && !bytes.Contains(d.text, []byte(byteOrderMark))
}

// vet parses the document, and returns the limit that it is past, if any. It adds
// what the document's aliases expand to. Other problems are left to Decode.
func (d *Document) vet(added *size) *Problem {
	root, problem := d.parse()
	if problem == nil {
		m := measurer{anchors: map[*yaml.Node]size{}, added: *added}
		m.node(root, 0)
		*added, problem = m.added, m.problem
	}
	if problem != nil && problem.Limit {
		return problem
	}
	return nil
}
