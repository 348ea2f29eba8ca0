package status

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/davit-k8s/davit/internal/printable"
)

const (
	// namesShown bounds a list of pods or nodes in a message.
	namesShown = 3
	// detailLimit bounds, in runes, one quotation of the cluster's words.
	detailLimit = 400
)

// oneLine makes text from the cluster safe to print: white space becomes
// single spaces, and whatever else a terminal might act on is escaped.
func oneLine(text string) string {
	return printable.Escape(strings.Join(strings.Fields(text), " "))
}

// shorten cuts the middle out of a long text: a chain of errors ends with its
// root, and a panic starts with it.
func shorten(text string) string {
	runes := []rune(text)
	if len(runes) <= detailLimit {
		return text
	}
	return string(runes[:detailLimit/2]) + " ... " + string(runes[len(runes)-detailLimit/2:])
}

// withoutNumbers drops each word that holds a digit, and so the addresses,
// times and IDs by which equal failures differ.
func withoutNumbers(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-'
	})
	return strings.Join(filter(words, func(w string) bool { return !strings.ContainsFunc(w, unicode.IsDigit) }), " ")
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(filter(parts, func(p string) bool { return p != "" }), separator)
}

// some lists the first few names.
func some(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}

func plural[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func containsAny(text string, words ...string) bool {
	for _, w := range words {
		if strings.Contains(text, w) {
			return true
		}
	}
	return false
}
