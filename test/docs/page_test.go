package docs_test

import (
	"fmt"
	"os"
	"strings"
)

// text is part of a page, with the number of its first line.
type text struct {
	line    int
	content string
}

// page is a Markdown file, as its Go blocks and the lines outside any block.
type page struct {
	path          string
	blocks, prose []text
}

func readPage(path string) (page, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return page{}, err
	}
	p, fenced, isGo := page{path: path}, false, false
	for i, line := range strings.Split(string(content), "\n") {
		switch info, isFence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case isFence:
			fenced = !fenced
			if isGo = fenced && info == "go"; isGo {
				p.blocks = append(p.blocks, text{line: i + 2})
			}
		case isGo:
			p.blocks[len(p.blocks)-1].content += line + "\n"
		case !fenced:
			p.prose = append(p.prose, text{i + 1, line})
		}
	}
	if fenced {
		return page{}, fmt.Errorf("%s: a block is not closed", path)
	}
	return p, nil
}
