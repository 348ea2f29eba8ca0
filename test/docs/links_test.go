package docs_test

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)|^\[[^^\]][^\]]*\]:\s+(\S+)`)
	heading     = regexp.MustCompile(`^#{1,6} +(.*\S)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func (p page) brokenLinks() []error {
	var broken []error
	for _, line := range p.prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.content, ""), -1) {
			if err := p.follow(cmp.Or(match[1], match[2])); err != nil {
				broken = append(broken, fmt.Errorf("%s:%d: %w", p.path, line.line, err))
			}
		}
	}
	return broken
}

// follow checks a relative link. It leaves any other alone.
func (p page) follow(target string) error {
	to, err := url.Parse(target)
	if err != nil || to.IsAbs() {
		return err
	}
	path := p.path
	if to.Path != "" {
		path = filepath.Join(filepath.Dir(p.path), to.Path)
	}
	if _, err := os.Stat(path); err != nil || to.Fragment == "" || filepath.Ext(path) != ".md" {
		return err
	}
	other, err := readPage(path)
	if err == nil && !other.anchors()[to.Fragment] {
		err = fmt.Errorf("%s has no heading #%s", filepath.Base(path), to.Fragment)
	}
	return err
}

// anchors returns those that GitHub gives the page's headings.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line.content); match != nil {
			slug := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := slug
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprint(slug, "-", n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}
