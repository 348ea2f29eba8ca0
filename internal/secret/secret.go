// Package secret keeps the values of Secrets out of results and messages.
package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	mask = "***"
	// shortest is the least length of a value that is told from ordinary text.
	shortest = 4
	// cutMark is what package status puts in place of the middle of a long text.
	cutMark = " ... "
)

func is(obj tree.Object) bool { return obj["kind"] == "Secret" && obj["apiVersion"] == "v1" }

// Among returns those of some objects that are Secrets.
func Among(objects ...tree.Object) []tree.Object {
	var secrets []tree.Object
	for _, obj := range objects {
		if is(obj) {
			secrets = append(secrets, obj)
		}
	}
	return secrets
}

// Mask hides the values in two versions of an object, if it is a Secret, and
// still shows which of them differ. Either version may be nil.
func Mask(before, after tree.Object) (tree.Object, tree.Object) {
	return masked(before, after, mask+" (before)"), masked(after, before, mask+" (after)")
}

func masked(obj, other tree.Object, changed string) tree.Object {
	if !is(obj) {
		return obj
	}
	// kubectl's annotation is a copy of the whole manifest.
	obj = tree.Without(obj, "metadata", "annotations", schema.LastApplied)
	// Other tools keep a copy or a checksum of the data in annotations of their own, also of data that has since changed.
	mayHoldValue := func(key, text string) bool {
		const shortestChecksum = 32
		isKnown := strings.Contains(key, stored.Domain+"/") || strings.HasPrefix(key, "kubernetes.io/") || strings.HasPrefix(key, "meta.helm.sh/")
		return !isKnown && (len(text) >= shortestChecksum || Scrubber(obj, other)(text) != text)
	}
	hidden := withHidden(obj, other, changed, mayHoldValue, "metadata", "annotations")
	return withHidden(hidden, other, changed, func(string, string) bool { return true }, "data")
}

// withHidden masks the entries of one map that match. changed is the mask of those that other has with another value.
func withHidden(obj, other tree.Object, changed string, match func(key, text string) bool, path ...string) tree.Object {
	entries := maps.Clone(tree.Map(obj, path...))
	if len(entries) == 0 {
		return obj
	}
	for key, value := range entries {
		if !match(key, tree.String(entries, key)) {
			continue
		}
		entries[key] = mask
		if was, ok := tree.Map(other, path...)[key]; ok && was != value {
			entries[key] = changed
		}
	}
	return tree.With(obj, entries, path...)
}

// Scrubber returns a function that hides, in a text, the values of those
// objects that are Secrets: plain, in base64, quoted, as in a URL, and line by line.
// Where a message has lost its middle, it also hides the ends of a value that was cut.
func Scrubber(objects ...tree.Object) func(string) string {
	var forms []string
	for _, obj := range objects {
		if is(obj) {
			for _, value := range tree.Map(obj, "data") {
				encoded, _ := value.(string)
				forms = append(forms, formsOf(encoded)...)
			}
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return func(text string) string {
		for _, form := range forms {
			if len(form) >= shortest {
				text = strings.ReplaceAll(text, form, mask)
			}
		}
		return withoutCutValues(text, forms)
	}
}

func withoutCutValues(text string, forms []string) string {
	before, after, wasCut := strings.Cut(text, cutMark)
	if !wasCut {
		return text
	}
	head, tail := 0, 0 // the lengths of the longest parts of a value before and after the cut
	for _, form := range forms {
		for n := shortest; n < len(form) && n <= max(len(before), len(after)); n++ {
			if strings.HasSuffix(before, form[:n]) {
				head = max(head, n)
			}
			if strings.HasPrefix(after, form[len(form)-n:]) {
				tail = max(tail, n)
			}
		}
	}
	if head > 0 {
		before = before[:len(before)-head] + mask
	}
	if tail > 0 {
		after = mask + after[tail:]
	}
	return before + cutMark + withoutCutValues(after, forms)
}

func formsOf(encoded string) []string {
	data, _ := base64.StdEncoding.DecodeString(encoded)
	plain := string(data)
	quoted := strconv.Quote(plain)
	escaped, _ := json.Marshal(plain)
	forms := []string{encoded, plain, quoted[1 : len(quoted)-1], string(escaped[1 : len(escaped)-1])}
	for line := range strings.Lines(plain) {
		forms = append(forms, strings.TrimSpace(line), strings.Join(strings.Fields(line), " "))
	}
	forms = append(forms, url.QueryEscape(plain), strings.TrimPrefix(url.UserPassword("", plain).String(), ":"))
	slices.Sort(forms)
	return slices.Compact(forms)
}
