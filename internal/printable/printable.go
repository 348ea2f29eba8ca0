// Package printable keeps text from a user or a cluster from breaking a line or
// commanding a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape writes each character that is not printable as Go would in a string.
func Escape(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
