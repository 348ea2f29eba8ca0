package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/schema"
)

// Path leads to the fields that an apply leaves to others, such as webhooks[name=a].failurePolicy.
type Path []segment

// segment is one field, or else some entries of a list.
type segment struct {
	Field string
	// Keys are the values by which an entry is picked.
	Keys map[string]string
	// Index is the place of an entry, or else everyEntry. It counts only without a field and keys.
	Index int
}

const everyEntry = -1

// ParsePaths reads a list of paths into an object, separated by commas.
func ParsePaths(text string, id meta.ID) ([]Path, error) {
	var paths []Path
	for _, item := range splitList(text) {
		path, err := parsePath(strings.TrimPrefix(item, "."))
		if err == nil && id.Is("Secret") && path[0].Field == "stringData" { // which an intent has folded into data
			path[0].Field = "data"
		}
		if err == nil {
			err = path.check(id)
		}
		if err != nil {
			return nil, fmt.Errorf("the path %q %w", item, err)
		}
		paths = append(paths, path)
	}
	if len(paths) == 0 {
		return nil, errors.New("it names no field")
	}
	return paths, nil
}

var errNotAPath = errors.New("is not a path such as spec.replicas, webhooks[name=a].failurePolicy or data[tls.crt]")

func parsePath(text string) (path Path, err error) {
	for rest := "." + text; rest != ""; {
		var s segment
		switch rest[0] {
		case '.':
			s.Field, rest = cutField(rest[1:])
			if s.Field == "" || strings.ContainsAny(s.Field, " \t]=*{}$") {
				return nil, errNotAPath
			}
		case '[':
			inside, after, closed := strings.Cut(rest[1:], "]")
			if s, err = parseBrackets(strings.TrimSpace(inside)); err != nil || !closed {
				return nil, errNotAPath
			}
			rest = after
		default:
			return nil, errNotAPath
		}
		path = append(path, s)
	}
	return path, nil
}

// cutField returns the name that text starts with, in which a backslash escapes a dot.
func cutField(text string) (field, rest string) {
	end := 0
	for end < len(text) && text[end] != '[' && (text[end] != '.' || end > 0 && text[end-1] == '\\') {
		end++
	}
	return strings.ReplaceAll(text[:end], `\.`, "."), text[end:]
}

func parseBrackets(inside string) (segment, error) {
	index, err := strconv.ParseUint(inside, 10, 31)
	switch unquoted := unquote(inside); {
	case inside == "*":
		return segment{Index: everyEntry}, nil
	case err == nil:
		return segment{Index: int(index)}, nil
	case unquoted == "" || strings.ContainsAny(inside, "?@["):
		return segment{}, errNotAPath
	case unquoted != inside || !strings.Contains(inside, "="):
		return segment{Field: unquoted}, nil
	}
	keys := map[string]string{}
	for term := range strings.SplitSeq(inside, ",") {
		key, value, isPair := strings.Cut(term, "=")
		if key = strings.TrimSpace(key); !isPair || key == "" {
			return segment{}, errNotAPath
		}
		keys[key] = unquote(strings.TrimSpace(value))
	}
	return segment{Keys: keys}, nil
}

func unquote(text string) string {
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : len(text)-1]
	}
	return text
}

// check refuses a path to what identifies an object or a list entry, and one that a built-in kind does not have.
func (p Path) check(id meta.ID) error {
	last := p[len(p)-1]
	switch {
	case slices.Contains([]string{"apiVersion", "kind"}, p[0].Field),
		p[0].Field == "metadata" && (len(p) == 1 || slices.Contains([]string{"name", "namespace"}, p[1].Field)):
		return errors.New("holds the object's identity")
	case len(p) > 1 && p[len(p)-2].Keys[last.Field] != "":
		return errors.New("holds the key by which it picks an entry")
	case last.Field == "" && last.Keys == nil && last.Index != everyEntry:
		return errors.New("ends in an index, which does not tell one entry from the next; pick it by a key")
	}
	kind, isBuiltin := meta.Builtin(id.GroupKind().WithVersion(""))
	if !isBuiltin {
		return nil
	}
	return p.checkAgainst(schema.For(kind.GroupVersionKind))
}

func (p Path) checkAgainst(f *schema.Field) error {
	for _, s := range p {
		switch isList := f.Shape == schema.List; {
		case f.Shape == schema.Any:
			return nil
		case isList != (s.Field == ""):
			return errors.New("needs brackets that pick entries after each list, and after nothing else")
		case isList || f.Shape == schema.Map:
			f = f.Elem
		case f.Shape != schema.Struct || f.Fields[s.Field] == nil:
			return fmt.Errorf("names the field %s, which this kind does not have there", s.Field)
		default:
			f = f.Fields[s.Field]
		}
	}
	return nil
}
