package health

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	startsWithTest = regexp.MustCompile(`(?i)^\s*(condition=|jsonpath=|create\s*(,|$))|^\s+[a-z]+=`) // The last is a test that is mistyped.
	holdsTest      = regexp.MustCompile(`(?i)\b(condition|jsonpath)=`)
)

// parseList reads one or more tests, with a comma or a new line between them.
func parseList(text string, forFailure bool) ([]Test, error) {
	expressions := split(text)
	if len(expressions) == 0 {
		return nil, errors.New("it is empty, and must be condition=TYPE[=STATUS] or jsonpath={PATH}[=VALUE]")
	}
	var tests []Test
	for i, expression := range expressions {
		test, err := parse(expression, forFailure)
		if err != nil && len(expressions) > 1 {
			return nil, fmt.Errorf("test %d: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
		if other := slices.IndexFunc(tests, test.excludes); other >= 0 && !forFailure {
			return nil, fmt.Errorf("all its tests must hold at once, and tests %d and %d cannot", other+1, i+1)
		}
		tests = append(tests, *test)
	}
	return tests, nil
}

// excludes reports whether two tests want different values of the same thing.
func (t Test) excludes(other Test) bool {
	if t.Condition != "" {
		return strings.EqualFold(t.Condition, other.Condition) && !strings.EqualFold(t.Value, other.Value)
	}
	return t.Path == other.Path && t.Value != "" && other.Value != "" && t.Value != other.Value
}

func split(text string) []string {
	var expressions []string
	for line := range strings.Lines(text) {
		for rest := strings.TrimSuffix(strings.TrimSpace(line), ","); rest != ""; {
			var first string
			first, rest = cutTest(rest)
			expressions = append(expressions, strings.TrimSpace(first))
		}
	}
	return expressions
}

// cutTest splits at the first comma that is outside quotes and has a test after it. Any other comma is part of a path or a value.
func cutTest(line string) (first, rest string) {
	var quote rune
	for i, r := range line {
		switch {
		case quote != 0:
			if r == quote {
				quote = 0
			}
		case (r == '"' || r == '\'') && strings.HasSuffix(line[:i], "="):
			quote = r
		case r == ',' && startsWithTest.MatchString(line[i+1:]):
			return line[:i], line[i+1:]
		}
	}
	return line, ""
}
