// Package health reads the annotations ready and failed, which say in the syntax
// of "kubectl wait --for" when an object is ready and when it has failed.
package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"github.com/davit-k8s/davit/internal/stored"
)

const (
	// ReadyAnnotation holds the tests that an object passes, all of them, when it is ready.
	ReadyAnnotation = stored.Domain + "/ready"
	// FailedAnnotation holds the tests of which an object passes at least one when it has failed.
	FailedAnnotation = stored.Domain + "/failed"
)

// Test is one parsed expression. The zero value stands for "create", which
// every object that exists passes.
type Test struct {
	// Condition is the type of a condition, or else Path is a JSONPath in braces.
	Condition, Path string
	// Value is what the condition's status or the path must equal. It is empty
	// for a path that only has to exist.
	Value string
}

// CheckAnnotations refuses a bad value of either annotation. Its error names
// the annotation, and leaves naming the object to the caller.
func CheckAnnotations(annotations map[string]string) error {
	for _, key := range []string{ReadyAnnotation, FailedAnnotation} {
		if text, has := annotations[key]; has {
			if _, err := parseList(text, key == FailedAnnotation); err != nil {
				return fmt.Errorf("the annotation %s: %w", key, err)
			}
		}
	}
	return nil
}

// Parse reads a pair of lists of expressions. An empty text has no tests.
func Parse(readyText, failedText string) (ready, failed []Test, err error) {
	if readyText != "" {
		if ready, err = parseList(readyText, false); err != nil {
			return nil, nil, fmt.Errorf("the test for ready: %w", err)
		}
	}
	if failedText != "" {
		if failed, err = parseList(failedText, true); err != nil {
			return nil, nil, fmt.Errorf("the test for failed: %w", err)
		}
	}
	return ready, failed, nil
}

// parse quotes none of the text in its errors, since a test of a Secret may hold a value.
func parse(text string, forFailure bool) (*Test, error) {
	form, rest, _ := strings.Cut(strings.TrimSpace(text), "=")
	switch form = strings.ToLower(form); {
	case form == "condition":
		return parseCondition(rest)
	case form == "jsonpath":
		return parsePath(rest)
	case form == "create" && rest == "" && !forFailure:
		return &Test{}, nil
	}
	return nil, errors.New("it is neither condition=TYPE[=STATUS] nor jsonpath={PATH}[=VALUE]")
}

func parseCondition(text string) (*Test, error) {
	kind, value, hasValue := strings.Cut(text, "=")
	if !hasValue {
		value = "True"
	}
	const separators = " \t\n,=\"'{}"
	if kind == "" || value == "" || strings.ContainsAny(kind+value, separators) {
		return nil, errors.New("each test must name one condition, as in condition=Synced, condition=Degraded=False")
	}
	return &Test{Condition: kind, Value: value}, nil
}

func parsePath(text string) (*Test, error) {
	path, value, hasValue := cutValue(text)
	if value == unquoted(value) && holdsTest.MatchString(value) {
		return nil, errors.New("a comma or a new line must come between two tests")
	}
	path, value = unquoted(path), unquoted(value)
	if hasValue && (value == "" || strings.HasPrefix(value, "=")) {
		return nil, errors.New("a JSONPath is followed by one = and a value, or by nothing")
	}
	// Like kubectl, take a path without its braces or its first dot.
	if strings.HasPrefix(path, "{") && strings.HasSuffix(path, "}") {
		path = path[1 : len(path)-1]
	}
	if path = strings.TrimPrefix(strings.TrimPrefix(path, "$"), "."); path == "" {
		return nil, errors.New("the JSONPath is empty")
	}
	if first, _, _ := strings.Cut(path, "["); strings.Contains(first, " ") {
		return nil, errors.New("the JSONPath may hold only fields, indexes and filters")
	}
	path = "{." + path + "}"
	if err := checkPath(path); err != nil {
		return nil, err
	}
	return &Test{Path: path, Value: value}, nil
}

// cutValue splits at the first = that is outside the brackets of a path's filter.
func cutValue(text string) (path, value string, found bool) {
	depth := 0
	for i, r := range text {
		switch {
		case r == '[':
			depth++
		case r == ']':
			depth--
		case r == '=' && depth == 0:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

func unquoted(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '\'' || text[0] == '"') {
		return text[1 : n-1]
	}
	return text
}

// checkPath accepts one path, and none of the loops and text that a template may have too.
func checkPath(path string) error {
	parsed, err := jsonpath.Parse("", path)
	if err != nil {
		return errors.New("the JSONPath is malformed; write it as in jsonpath={.status.phase}=Running")
	}
	steps, isPath := parsed.Root.Nodes[0].(*jsonpath.ListNode)
	if len(parsed.Root.Nodes) != 1 || !isPath {
		return errors.New("it must hold exactly one JSONPath in one pair of braces")
	}
	for _, step := range steps.Nodes {
		switch step := step.(type) {
		case *jsonpath.FieldNode, *jsonpath.ArrayNode, *jsonpath.WildcardNode, *jsonpath.UnionNode, *jsonpath.RecursiveNode:
		case *jsonpath.FilterNode:
			if !slices.Contains([]string{"exists", "==", "!=", "<", "<=", ">", ">="}, step.Operator) {
				return errors.New("the JSONPath's filter has an unknown operator; to compare, write ==")
			}
		default:
			return errors.New("the JSONPath may hold only fields, indexes and filters")
		}
	}
	// Each descent multiplies the work by the size of the object.
	if strings.Count(path, "..") > 1 {
		return errors.New("the JSONPath may descend with .. only once")
	}
	return nil
}

// Find returns the values at the test's path that are not null.
func (t Test) Find(obj map[string]any) ([]any, error) {
	path := jsonpath.New("").AllowMissingKeys(true)
	if err := path.Parse(t.Path); err != nil {
		return nil, err
	}
	results, err := path.FindResults(obj)
	var values []any
	for _, result := range results {
		for _, value := range result {
			if value.IsValid() && value.Interface() != nil {
				values = append(values, value.Interface())
			}
		}
	}
	return values, err
}
