package document

import (
	"encoding/base64"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	floatTag = "!!float"
	mergeTag = "!!merge"
)

var (
	errNotFinite = errors.New("infinity and NaN are not JSON numbers; quote the value if it is a string")
	errRounded   = errors.New("the integer does not fit in 64 bits and would be rounded; quote it if it is a string")
	errTag       = errors.New("unsupported YAML tag; a value that starts with ! needs quotes")
	errTagValue  = errors.New("the value does not fit its type")
	errBinary    = errors.New("a !!binary value must be base64 of UTF-8 text")

	floatSyntax = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)
)

// scalar returns the value of a scalar node. With errRounded, it also returns
// the nearest float64.
func scalar(n *yaml.Node) (any, error) {
	switch {
	case n.Style&yaml.TaggedStyle != 0:
		return tagged(n.Tag, n.Value)
	case n.Style != 0:
		return n.Value, nil
	}
	return plain(n.Value)
}

// plain resolves an unquoted scalar as kubectl does: by YAML 1.1, without
// timestamps and base 60.
func plain(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, errNotFinite
	}
	switch c := text[0]; {
	case c == '.':
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return narrow(f), nil
		}
	case c == '+', c == '-', '0' <= c && c <= '9':
		return number(text)
	}
	return text, nil
}

// number returns the number that text spells, or else text.
func number(text string) (any, error) {
	digits := strings.ReplaceAll(text, "_", "")
	if i, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return i, nil
	}
	if u, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return wideInteger(float64(u), digits)
	}
	if !floatSyntax.MatchString(digits) {
		return text, nil
	}
	f, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil:
		return text, nil //nolint:nilerr // Out of range, as the commit hash 1234e567 is: a string to kubectl.
	case strings.ContainsAny(digits, ".eE"):
		return narrow(f), nil
	}
	if i, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return i, nil // a leading zero, but not octal
	}
	return wideInteger(f, digits)
}

// wideInteger accepts an integer beyond int64 if it will be sent as written.
func wideInteger(f float64, digits string) (any, error) {
	if strconv.FormatFloat(f, 'f', -1, 64) != digits {
		return f, errRounded
	}
	return f, nil
}

// narrow makes a whole number an int64, as it will be once it has been sent.
func narrow(f float64) any {
	if i, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
		return i
	}
	return f
}

// tagged resolves a scalar with an explicit tag. An unknown tag is refused:
// dropping it would apply "!vault x" as "x", and the password "!abc" as "".
func tagged(tag, text string) (any, error) {
	switch tag {
	case "!!str", "!!timestamp", "!!value", mergeTag:
		return text, nil
	case "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil || !utf8.Valid(decoded) {
			return nil, errBinary
		}
		return string(decoded), nil
	case "!!null", "!!bool", "!!int", floatTag:
		value, err := plain(text)
		if err == nil && !hasTag(value, tag) {
			return nil, errTagValue
		}
		return value, err
	}
	return nil, errTag
}

func hasTag(value any, tag string) bool {
	switch value.(type) {
	case nil:
		return tag == "!!null"
	case bool:
		return tag == "!!bool"
	case int64:
		return tag == "!!int" || tag == floatTag
	case float64:
		return tag == floatTag
	}
	return false
}
