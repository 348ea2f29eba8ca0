package manifest

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/builtin"
	"github.com/davit-k8s/davit/internal/document"
)

// itemPath matches the start of a path that leads to an item of a list.
var itemPath = regexp.MustCompile(`^(items\[\d+\]\.)*`)

// decode finds the objects and the problems of the part's document.
func (p *part) decode() {
	outline := p.doc.Outline()
	tree, faults := outline.Decode()
	// Documents of "null" and "{}" are what templates render for nothing.
	if fields, isMap := tree.(map[string]any); tree != nil && (!isMap || len(fields) > 0) {
		p.collect(tree, "", typeMeta{})
	}
	if len(faults) > 0 {
		p.addFaults(faults)
	}
	// This spares parsing the document again to list its problems.
	for _, list := range [][]problem{p.problems, p.unknown} {
		for i, found := range list {
			if found.line == 0 && len(p.problems) > 0 {
				list[i].line = outline.Line(found.prefix + found.field)
			}
		}
	}
}

// addFaults records the problems of decoding, each under the object it is in.
// They displace other problems of the same field, which only follow from them.
func (p *part) addFaults(faults []document.Problem) {
	subjects, secrets := map[string]string{}, map[string]bool{}
	for _, o := range p.objects {
		subjects[o.source.prefix], secrets[o.source.prefix] = o.subject(), o.id().Kind == "Secret"
	}
	faulty := map[string]bool{}
	var problems []problem
	for _, f := range faults {
		prefix := itemPath.FindString(f.Field)
		if _, isItem := subjects[prefix]; !isItem {
			prefix = ""
		}
		faulty[dotted(f.Field)] = true
		field := f.Field[len(prefix):]
		if secrets[prefix] {
			field = withoutBadKey(field)
		}
		problems = append(problems, problem{
			line: f.Line, subject: subjects[prefix], prefix: prefix, field: field, message: f.Message,
		})
	}
	for _, other := range p.problems {
		if other.field == "" || !faulty[dotted(other.prefix+other.field)] {
			problems = append(problems, other)
		}
	}
	p.problems = problems
}

// withoutBadKey cuts a path in a Secret before a key that cannot be one, and so
// may be a value that lacks the space after its colon.
func withoutBadKey(field string) string {
	bad := strings.IndexFunc(field, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./[]", r)
	})
	if bad < 0 {
		return field
	}
	return field[:max(strings.IndexAny(field[:bad], ".["), 0)]
}

// dotted spells "data[k]" as "data.k", so that paths can be compared.
func dotted(field string) string {
	return strings.ReplaceAll(strings.ReplaceAll(field, "[", "."), "]", "")
}

// collect adds the object, or the objects of the list, that value is. prefix is
// its path in the document, ending in a dot unless it is the root. implied is
// the type that the list around it gives to its items.
func (p *part) collect(value any, prefix string, implied typeMeta) {
	fields, ok := value.(map[string]any)
	if !ok {
		p.refuse(problem{field: strings.TrimSuffix(prefix, "."), message: notAnObject(value)})
		return
	}
	implied.fill(fields)
	if isList(fields) {
		p.collectItems(fields, prefix)
		return
	}
	if isLocalConfig(fields) {
		return
	}
	o := &object{fields: fields, source: &source{file: p.file, doc: p.doc, prefix: prefix}}
	p.objects = append(p.objects, o)
	for _, found := range o.check() {
		found.subject, found.prefix = o.subject(), prefix
		p.refuse(found)
	}
}

func (p *part) collectItems(list map[string]any, prefix string) {
	t := typeOf(list)
	value, present := list["items"]
	items, ok := value.([]any)
	if !ok && (value != nil || !present && hasContent(list)) {
		p.refuse(problem{subject: t.kind, prefix: prefix, field: "items", message: "must be a list of objects"})
	}
	implied := typeMeta{apiVersion: t.apiVersion, kind: strings.TrimSuffix(t.kind, "List")}
	for i, item := range items {
		p.collect(item, fmt.Sprintf("%sitems[%d].", prefix, i), implied)
	}
}

// refuse records a problem, unless there are more than can be listed. Unknown
// fields may turn out to be harmless, so they never crowd out the rest.
func (p *part) refuse(found problem) {
	list := &p.problems
	if found.unknown {
		list = &p.unknown
	}
	if len(*list) <= document.MaxProblems {
		*list = append(*list, found)
	}
}

func notAnObject(value any) string {
	if _, isList := value.([]any); isList {
		return `found a list where an object belongs; separate objects with ---, or make them the items of a "kind: List"`
	}
	if text, _ := value.(string); strings.HasPrefix(text, "//") || strings.HasPrefix(text, "/*") { // YAML reads it and compact JSON as one text.
		return document.StartsWithComment
	}
	return "not an object; it must be a mapping with apiVersion, kind and metadata"
}

// isList tells a list from an object. A custom kind may end in "List" and have
// items, but it has a name, which a list has not.
func isList(fields map[string]any) bool {
	t := typeOf(fields)
	if !strings.HasSuffix(t.kind, "List") {
		return false
	}
	if t.kind == "List" && !strings.Contains(t.apiVersion, "/") || builtin.Scheme().Recognizes(schema.FromAPIVersionAndKind(t.apiVersion, t.kind)) {
		return true
	}
	_, hasItems := fields["items"]
	meta := metadataOf(fields)
	return hasItems && !hasContent(fields) && meta["name"] == nil && meta["generateName"] == nil
}

// hasContent reports whether fields holds anything that a list does not.
func hasContent(fields map[string]any) bool {
	for key := range fields {
		if key != "apiVersion" && key != "kind" && key != "metadata" && key != "items" {
			return true
		}
	}
	return false
}

type typeMeta struct{ apiVersion, kind string }

func typeOf(fields map[string]any) typeMeta {
	return typeMeta{apiVersion: text(fields, "apiVersion"), kind: text(fields, "kind")}
}

// fill gives its type to an item of a typed list, as the server leaves it out.
func (t typeMeta) fill(item map[string]any) {
	if t.kind == "" {
		return
	}
	if isUnset(item["kind"]) {
		item["kind"] = t.kind
	}
	if isUnset(item["apiVersion"]) && text(item, "kind") == t.kind {
		item["apiVersion"] = t.apiVersion
	}
}
