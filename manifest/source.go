package manifest

import (
	"strconv"

	"github.com/davit-k8s/davit/internal/document"
)

// source is the resources.Source of an object. It holds the document's text
// and no index, because few objects are ever asked for a line.
type source struct {
	file   string
	doc    *document.Document
	prefix string // the object's path in the document, such as "items[2]."
}

// Locate returns "file:line" for a field, or for its nearest parent that was
// written. For "" it is the object's first line.
func (s *source) Locate(field string) string {
	return s.file + ":" + strconv.Itoa(s.doc.Line(s.prefix+field))
}
