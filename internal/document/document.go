// Package document turns the bytes of YAML and JSON files into plain JSON
// trees, and tells on which line a field of such a tree was written.
//
// A [Splitter] cuts files into documents and holds them to the limits. Each
// [Document] can then be decoded on a goroutine of its own. No message of this
// package quotes a value from the input, because it may be a secret.
package document

import (
	"sync"
	"weak"

	"go.yaml.in/yaml/v3"
)

// Problem is a fault at one place in a file.
type Problem struct {
	Line    int    // counted from 1; 0 if the whole file is at fault
	Field   string // path from the document's root, if there is one
	Message string
	Limit   bool // the input is past a limit, so reading should stop
}

// Document is one YAML document or one top-level JSON value. It keeps only its
// text, and is safe for concurrent use.
type Document struct {
	text   []byte
	line   int  // of the text's first byte
	isJSON bool // the text is known to be valid JSON

	mu     sync.Mutex
	parsed weak.Pointer[Outline] // spares a run of Line calls from parsing each time
}

// Size returns the length of the document's text.
func (d *Document) Size() int { return len(d.text) }

// Decode returns the document as a tree of map[string]any, []any, string,
// bool, int64, float64 and nil, in which no two branches share memory. After a
// syntax error the tree is nil. After other problems it holds what could be
// read, so that the caller can name the object and go on checking it.
func (d *Document) Decode() (any, []Problem) { return d.Outline().Decode() }

// Outline is a parsed document. It takes many times the memory of the text, so
// keep it only as long as a run of calls takes. It is not safe for concurrent use.
type Outline struct {
	doc     *Document
	root    *yaml.Node // nil if there is a problem
	problem *Problem
	indexes map[*yaml.Node]*keyIndex
}

// Outline parses the document.
func (d *Document) Outline() *Outline {
	root, problem := d.parse()
	if problem == nil {
		problem = measure(root)
	}
	if problem != nil {
		return &Outline{doc: d, problem: problem}
	}
	return &Outline{doc: d, root: root}
}

// Decode is [Document.Decode].
func (o *Outline) Decode() (any, []Problem) {
	if o.problem != nil {
		return nil, []Problem{*o.problem}
	}
	var b builder
	tree := b.value(o.root)
	return tree, b.problems
}

// parse returns the document's root node, with line numbers that count from
// the start of the file.
func (d *Document) parse() (*yaml.Node, *Problem) {
	if d.isJSON {
		return parseJSON(d.text, d.line), nil
	}
	return parseYAML(d.text, d.line)
}
