package document

import (
	"bytes"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maskedBackslash hides an escape from the YAML library. It is a noncharacter,
// which Unicode sets aside for such internal use.
const maskedBackslash = "\uFDD1"

// jsonEscape matches the two escapes that JSON writers produce and the YAML
// library refuses, "\/" and a surrogate pair, and an escaped backslash so that
// its second half is not taken for the start of one.
var jsonEscape = regexp.MustCompile(`\\\\|\\/|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

var maskedEscape = regexp.MustCompile(maskedBackslash + `(/|u.{4}` + maskedBackslash + `u.{4})`)

// maskEscapes hides those escapes wherever they are, because only the parser
// knows which are inside double quotes. It reports whether it could.
func maskEscapes(text []byte) ([]byte, bool) {
	if bytes.Contains(text, []byte(maskedBackslash)) {
		return text, false
	}
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		if escape[1] == '\\' {
			return escape
		}
		return bytes.ReplaceAll(escape, []byte(`\`), []byte(maskedBackslash))
	}), true
}

// unmaskEscapes decodes the hidden escapes of a double-quoted scalar, and puts
// back the text of any other.
func unmaskEscapes(n *yaml.Node) {
	n.Value = maskedEscape.ReplaceAllStringFunc(n.Value, func(masked string) string {
		escape := strings.ReplaceAll(masked, maskedBackslash, `\`)
		if n.Style&yaml.DoubleQuotedStyle == 0 || !jsonEscape.MatchString(escape) {
			return escape
		}
		return unquote([]byte(`"` + escape + `"`))
	})
}
