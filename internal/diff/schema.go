package diff

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// FoldSchemas returns two versions of a CRD in which each schema is a text, with a line for each way in which it differs from
// its counterpart. Schemas that differ never give the same text. Any other kind is returned as it is, and either version may be nil.
func FoldSchemas(before, after tree.Object) (tree.Object, tree.Object) {
	oldSchemas, newSchemas := schemasOf(before), schemasOf(after)
	oldTexts, newTexts := map[string]string{}, map[string]string{}
	for _, version := range keysOfBoth(oldSchemas, newSchemas) {
		var f folding
		f.compare(version, oldSchemas[version], newSchemas[version])
		if f.descriptions > 0 {
			f.after = append(f.after, fmt.Sprintf("%s: %s changed\n", version, counted(f.descriptions, "description")))
		}
		const heading = "(folded)\n"
		oldTexts[version], newTexts[version] = heading+strings.Join(f.before, ""), heading+strings.Join(f.after, "")
	}
	return withSchemas(before, oldTexts), withSchemas(after, newTexts)
}

// schemasOf returns the schemas of a CRD by the names of their versions.
func schemasOf(obj tree.Object) map[string]tree.Object {
	schemas := map[string]tree.Object{}
	for _, version := range tree.Maps(obj, "spec", "versions") {
		if schema := tree.Map(version, "schema", "openAPIV3Schema"); schema != nil && meta.IDOf(obj).Is(meta.CRDKind) {
			schemas[tree.String(version, "name")] = schema
		}
	}
	return schemas
}

func withSchemas(obj tree.Object, texts map[string]string) tree.Object {
	if len(schemasOf(obj)) == 0 {
		return obj
	}
	var versions []any
	for _, version := range tree.Maps(obj, "spec", "versions") {
		if tree.Map(version, "schema", "openAPIV3Schema") != nil {
			version = tree.With(version, texts[tree.String(version, "name")], "schema", "openAPIV3Schema")
		}
		versions = append(versions, version)
	}
	return tree.With(obj, versions, "spec", "versions")
}

// folding holds the lines that stand for two schemas.
type folding struct {
	before, after []string
	// descriptions counts those that differ.
	descriptions int
}

// compare adds the lines for one path and all below it. Either schema is nil where the path is absent.
func (f *folding) compare(path string, before, after tree.Object) {
	switch {
	case before == nil:
		f.after = append(f.after, path+": added, "+outline(after)+"\n")
		if isInVersion := strings.ContainsAny(path, ".["); isInVersion {
			f.after = append(f.after, effectsOf(path, after)...)
		}
		return
	case after == nil:
		f.before = append(f.before, path+": removed, "+outline(before)+"\n")
		return
	}
	oldRules, oldChildren := split(before)
	newRules, newChildren := split(after)
	for _, keyword := range keysOfBoth(oldRules, newRules) {
		switch was, is := oldRules[keyword], newRules[keyword]; {
		case tree.Equal(was, is):
		case keyword == "description":
			f.descriptions++
		default:
			f.before, f.after = append(f.before, ruleLines(path, keyword, was)...), append(f.after, ruleLines(path, keyword, is)...)
		}
	}
	for _, step := range keysOfBoth(oldChildren, newChildren) {
		f.compare(path+step, oldChildren[step], newChildren[step])
	}
}

var plainName = regexp.MustCompile(`^[\w$-]+$`)

// split parts a schema into what it says of its own value, and the schemas below it by their steps in a path.
func split(schema tree.Object) (rules tree.Object, children map[string]tree.Object) {
	rules, children = maps.Clone(schema), map[string]tree.Object{}
	for keyword, step := range map[string]string{"items": "[]", "additionalProperties": ".*"} {
		if child := tree.Map(schema, keyword); child != nil {
			children[step] = child
			delete(rules, keyword)
		}
	}
	for name := range tree.Map(schema, "properties") {
		child := tree.Object{}
		maps.Copy(child, tree.Map(schema, "properties", name))
		if !plainName.MatchString(name) {
			name = strconv.QuoteToASCII(name)
		}
		children["."+name] = child
	}
	delete(rules, "properties")
	return rules, children
}

// ruleLines gives each entry of a list a line of its own, so that only those which differ are marked.
func ruleLines(path, keyword string, value any) (lines []string) {
	line := func(verb string, value any) string {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // It is part of a tree.
		return path + ": " + keyword + verb + text.String()
	}
	entries, _ := value.([]any)
	if len(entries) == 0 && value != nil {
		return []string{line(" is ", value)}
	}
	for _, entry := range entries {
		lines = append(lines, line(" has ", entry))
	}
	return lines
}

// effectsOf returns the defaults and the CEL rules at and below a new path, which can change or refuse objects that exist.
func effectsOf(path string, schema tree.Object) []string {
	rules, children := split(schema)
	lines := slices.Concat(ruleLines(path, "default", rules["default"]), ruleLines(path, "x-kubernetes-validations", rules["x-kubernetes-validations"]))
	for _, step := range slices.Sorted(maps.Keys(children)) {
		lines = append(lines, effectsOf(path+step, children[step])...)
	}
	return lines
}

// outline describes a path that only one side has.
func outline(schema tree.Object) string {
	kind := tree.String(schema, "type")
	if kind == "" {
		kind = "untyped"
	}
	if n := pathsBelow(schema); n > 0 {
		return kind + " with " + counted(n, "path") + " below"
	}
	return kind
}

func pathsBelow(schema tree.Object) (n int) {
	_, children := split(schema)
	for _, child := range children {
		n += 1 + pathsBelow(child)
	}
	return n
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
