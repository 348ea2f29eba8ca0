package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// StartsWithComment is the cause given for a document that begins as JSON with comments does.
const StartsWithComment = "the document starts with a // or /* comment; use #"

const templateAdvice = "this looks like a template that was not rendered; run it through helm template, or quote a value that starts with {{"

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	templateLine  = regexp.MustCompile(`(?m)^ *\{\{`)
	jsonStart     = regexp.MustCompile(`^(\[\s*)?\{\s*["/]`)
)

// fault is a syntax error and the line of text that causes it.
type fault struct {
	err        error
	text       []byte
	start, end int // of the line
}

// findFault finds the first line with which text fails as it does in full. The
// library's own line is often that of the enclosing block, far above. The
// fault is just before the point where the library stopped reading, so the
// search goes back from there in growing steps.
func findFault(text []byte, err error) fault {
	reader := &lineReader{rest: text}
	if _, again := decodeNode(reader); again != nil {
		err = again // read in larger pieces, a later control character comes first
	}
	ends := []int{0}
	for line := range bytes.Lines(text) {
		if last := ends[len(ends)-1]; last < max(1, len(text)-len(reader.rest)) {
			ends = append(ends, last+len(line))
		}
	}
	fails := func(lines int) bool {
		_, e := decodeNode(&lineReader{rest: text[:ends[lines]]})
		return e != nil && e.Error() == err.Error()
	}
	bad, step := len(ends)-1, 1
	for bad > step && fails(bad-step) {
		bad, step = bad-step, step*2
	}
	low := max(bad-step, 0) + 1
	line := low + sort.Search(bad-low, func(i int) bool { return fails(low + i) })
	return fault{err: err, text: text, start: ends[line-1], end: ends[line]}
}

// lineReader gives at most one line for each Read.
type lineReader struct{ rest []byte }

func (r *lineReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	next := r.rest[:min(len(p), len(r.rest))]
	n := copy(p, next[:lineLength(next)])
	r.rest = r.rest[n:]
	return n, nil
}

// reportedLine returns the line that an error of the library names, or 0.
func reportedLine(err error) int {
	match := libraryPrefix.FindStringSubmatch(err.Error())
	if match == nil {
		return 0
	}
	line, _ := strconv.Atoi(match[1]) // 0 if there is none
	return line
}

func (f fault) line() []byte { return f.text[f.start:f.end] }

func (f fault) says(words string) bool { return strings.Contains(f.err.Error(), words) }

func (f fault) isIndentedWithTab() bool {
	return hasPrefix(bytes.TrimLeft(f.line(), " "), "\t") && (f.says("tab character") || f.says("cannot start any token"))
}

// isStrayTab reports whether the fault is only a tab on a line that is blank
// or a comment. In a block scalar, what looks like a comment may be content.
func (f fault) isStrayTab() bool {
	if !f.isIndentedWithTab() {
		return false
	}
	if f.says("where an indentation space is expected") {
		return len(bytes.Trim(f.line(), " \t\n")) == 0
	}
	return len(skipComments(f.line())) == 0
}

// problem words the fault for a text whose first line has the given number.
func (f fault) problem(firstLine int) *Problem {
	if problem, _ := jsonProblem(f.text, firstLine); problem != nil {
		return problem
	}
	line := firstLine + countLines(f.text[:f.start])
	if bytes.Contains(f.line(), []byte("{{")) || templateLine.Match(f.text[:f.end]) {
		return &Problem{Line: line, Message: "invalid YAML: " + templateAdvice}
	}
	return &Problem{Line: line, Message: "invalid YAML: " + f.cause()}
}

// cause is the library's message, with advice where it is cryptic. The library
// tells its errors apart by text alone. Only the one for an unknown anchor
// quotes the input, which may be a password that starts with a star.
func (f fault) cause() string {
	message := libraryPrefix.ReplaceAllString(f.err.Error(), "")
	switch {
	case f.says("unknown anchor"):
		return "an alias has no anchor earlier in its document; quote a value that starts with *"
	case f.isIndentedWithTab():
		return "a tab is used for indentation; use spaces"
	case hasPrefix(f.line(), "<<<<<<<"):
		return "a merge conflict is not resolved"
	case hasPrefix(f.line(), "```"):
		return "a Markdown code fence was copied along; remove it"
	case hasPrefix(skipComments(f.text), "//"), hasPrefix(skipComments(f.text), "/*"):
		return StartsWithComment
	case bytes.Contains(f.text[:f.end], []byte(":\u00A0")):
		return "a no-break space follows a colon, on this line or above; use a plain space"
	case f.says("did not find expected key"), f.says("expected '-' indicator"), f.says("expected <document start>"):
		return "this does not continue what is above it; check the indentation, the quotes and the --- between documents"
	case f.says("mapping values are not allowed"):
		return message + `; check the indentation, or quote a value that holds ": "`
	case f.says("unexpected end of stream"):
		return "a quote is not closed"
	case f.says("cannot start any token"):
		return message + "; quote a value that starts with @, ` or %"
	}
	return message
}

// jsonProblem returns the JSON syntax error of a text that was meant as JSON,
// and whether it is a comment. encoding/json's own message quotes the input.
func jsonProblem(text []byte, firstLine int) (problem *Problem, isComment bool) {
	content := skipComments(text)
	if !jsonStart.Match(content) {
		return nil, false
	}
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(content, new(json.RawMessage)), &syntax) {
		return nil, false
	}
	at := len(text) - len(content) + int(syntax.Offset) - 1
	message := "unexpected character; check the commas, quotes and brackets"
	isComment = hasPrefix(text[at:], "//") || hasPrefix(text[at:], "/*")
	if isComment {
		message = "comments are not allowed"
	} else if strings.Contains(syntax.Error(), "unexpected end") {
		message = "the document ends too early"
	}
	return &Problem{Line: firstLine + countLines(text[:at]), Message: "invalid JSON: " + message}, isComment
}

// commentInJSON refuses JSON with // or /* comments, which YAML would take for
// part of a key or a value.
func commentInJSON(text []byte, firstLine int) *Problem {
	if problem, isComment := jsonProblem(text, firstLine); isComment {
		return problem
	}
	return nil
}
