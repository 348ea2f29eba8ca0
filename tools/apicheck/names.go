package main

import (
	"fmt"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
)

// imports gives the import path behind each name that a file uses.
type imports map[string]string

var (
	versionName = regexp.MustCompile(`^v\d`)
	notLetters  = regexp.MustCompile(`[^a-z]`)
	// bareName is an identifier that no package qualifies.
	bareName = regexp.MustCompile(`[^.\w](\w+)`)
)

// nameOf returns a name that no other import has, such as corev1.
func (im imports) nameOf(pkg *types.Package) string {
	name := pkg.Name()
	if versionName.MatchString(name) {
		name = notLetters.ReplaceAllString(path.Base(path.Dir(pkg.Path())), "") + name
	}
	for im[name] != "" && im[name] != pkg.Path() {
		name += "_"
	}
	im[name] = pkg.Path()
	return name
}

// block refuses an internal package, whose changes would reach embedders unchecked.
func (im imports) block() (string, error) {
	text := "import (\n"
	for _, name := range slices.Sorted(maps.Keys(im)) {
		if isInternal(im[name]) {
			return "", fmt.Errorf("its API shows a type of %s", im[name])
		}
		if name != path.Base(im[name]) {
			text += name + " "
		}
		text += strconv.Quote(im[name]) + "\n"
	}
	return text + ")\n", nil
}

// identifiers returns the unqualified names in some declarations.
func identifiers(declarations map[string]string) map[string]bool {
	names := map[string]bool{}
	for _, text := range declarations {
		for _, match := range bareName.FindAllStringSubmatch(text, -1) {
			names[match[1]] = true
		}
	}
	return names
}
