package document

import "go.yaml.in/yaml/v3"

// Vet checks nesting and alias expansion, and returns a document that is past a
// limit. Call it after the last Split and before any Decode. It parses only
// documents that have aliases or look deep, one at a time, and expands nothing.
// Nesting that brackets in strings disguise is left for Decode to refuse.
func (s *Splitter) Vet() (*Document, *Problem) {
	var added size
	for _, doc := range s.suspects {
		if problem := doc.vet(&added); problem != nil {
			return doc, problem
		}
	}
	return nil, nil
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
