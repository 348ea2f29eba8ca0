package manifest

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/document"
	"github.com/davit-k8s/davit/internal/printable"
)

// problem is one line of an error. Finding a field's line after decoding means
// parsing again, so that is left until the problem is known to be listed.
type problem struct {
	line    int    // 0 if it is yet to be found from prefix and field
	subject string // the object
	prefix  string // the object's path in its document
	field   string // from the object's root
	message string
	earlier *source // a place that ends the message
	cause   error   // of a file that could not be read
	unknown bool    // the field is unknown
}

// readError lists problems, one on a line.
type readError struct {
	lines  []string
	causes []error
}

func (e *readError) Error() string   { return strings.Join(e.lines, "\n") }
func (e *readError) Unwrap() []error { return e.causes }

func noObjects(where string) error {
	line := ErrNoObjects.Error() + ": no path was given"
	if where != "" {
		line = ErrNoObjects.Error() + " in " + shown(where)
	}
	return &readError{lines: []string{line}, causes: []error{ErrNoObjects, errors.NotValid}}
}

// report returns the error that lists the problems of parts, or nil if they
// have none but unknown fields. Those are the first to be left out of a list
// that is too long.
func report(parts []*part) error {
	e := &readError{}
	count := 0
	for _, p := range parts {
		count += len(p.problems)
		for _, found := range p.problems {
			e.addCause(found.cause)
		}
	}
	if count == 0 {
		return nil
	}
	room := max(document.MaxProblems-count, 0) // for unknown fields
	complete := true
	for _, p := range parts {
		known := p.problems[:min(len(p.problems), document.MaxProblems-len(e.lines))]
		unknown := p.unknown[:min(len(p.unknown), room)]
		room -= len(unknown)
		complete = complete && len(known) == len(p.problems) && len(unknown) == len(p.unknown)
		e.lines = append(e.lines, p.describe(slices.Concat(known, unknown))...)
	}
	if !complete {
		e.lines = append(e.lines, fmt.Sprintf("only %d problems are listed; there are more", document.MaxProblems))
	}
	return e
}

// addCause makes the error answer for the kind of one problem, and for the
// error behind it if there is one.
func (e *readError) addCause(cause error) {
	kind := errors.NotValid
	if errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, errors.NotFound) {
		kind = errors.NotFound
	}
	if !errors.Is(e, kind) {
		e.causes = slices.Insert(e.causes, 0, error(kind))
	}
	if cause != nil {
		e.causes = append(e.causes, cause)
	}
}

// describe words the given problems of the part, in the order of their lines.
func (p *part) describe(problems []problem) []string {
	for i, found := range problems {
		if found.line == 0 && p.doc != nil {
			problems[i].line = p.doc.Line(found.prefix + found.field)
		}
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, found := range problems {
		lines = append(lines, found.describe(p.file))
	}
	return lines
}

func (p problem) describe(file string) string {
	if p.line > 0 {
		file += ":" + strconv.Itoa(p.line)
	}
	if p.earlier != nil {
		p.message += " " + p.earlier.Locate("")
	}
	var pieces []string
	for _, piece := range []string{file, p.subject, p.field, p.message} {
		if piece != "" {
			pieces = append(pieces, shown(piece))
		}
	}
	return strings.Join(pieces, ": ")
}

// shown shortens s and escapes its control characters, so that a name from the
// input can neither break a line nor command a terminal.
func shown(s string) string {
	const longest = 1000
	if len(s) > longest {
		s = strings.ToValidUTF8(s[:longest], "") + "..."
	}
	return printable.Escape(s)
}
