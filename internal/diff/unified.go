// Package diff shows a reviewer how two versions of an object differ.
package diff

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// contextLines is how many unchanged lines stand on each side of a change.
const contextLines = 3

// edit replaces some lines of the old text with some of the new. Either may be none.
type edit struct{ removed, added span }

// Unified returns a shortest unified diff of two texts whose lines all end in a newline, or "" if they are the same.
func Unified(oldName, newName, oldText, newText string) string {
	if oldText == newText {
		return ""
	}
	before, after := slices.Collect(strings.Lines(oldText)), slices.Collect(strings.Lines(newText))
	var out strings.Builder
	fmt.Fprintf(&out, "--- %s\n+++ %s\n", oldName, newName)
	for edits := editsOf(changedLines(before, after)); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].removed.from-edits[n-1].removed.to <= 2*contextLines {
			n++
		}
		writeHunk(&out, before, after, edits[:n])
		edits = edits[n:]
	}
	return out.String()
}

func editsOf(isRemoved, isAdded []bool) (edits []edit) {
	runAt := func(isChanged []bool, from int) span {
		to := from
		for to < len(isChanged) && isChanged[to] {
			to++
		}
		return span{from, to}
	}
	for i, j := 0, 0; i < len(isRemoved) || j < len(isAdded); {
		e := edit{runAt(isRemoved, i), runAt(isAdded, j)}
		if e.removed.to > i || e.added.to > j {
			edits = append(edits, e)
		}
		i, j = e.removed.to+1, e.added.to+1
	}
	return edits
}

func writeHunk(out *strings.Builder, before, after []string, edits []edit) {
	write := func(mark byte, lines []string) {
		for _, line := range lines {
			out.WriteByte(mark)
			out.WriteString(line)
		}
	}
	first, last := edits[0], edits[len(edits)-1]
	above, below := min(contextLines, first.removed.from), min(contextLines, len(before)-last.removed.to)
	old := span{first.removed.from - above, last.removed.to + below}
	fmt.Fprintf(out, "@@ -%s +%s @@\n", old.heading(), span{first.added.from - above, last.added.to + below}.heading())
	at := old.from
	for _, e := range edits {
		write(' ', before[at:e.removed.from])
		write('-', before[e.removed.from:e.removed.to])
		write('+', after[e.added.from:e.added.to])
		at = e.removed.to
	}
	write(' ', before[at:old.to])
}

// heading gives a span as the heading of a hunk does.
func (s span) heading() string {
	switch s.to - s.from {
	case 0:
		return strconv.Itoa(s.from) + ",0"
	case 1:
		return strconv.Itoa(s.to)
	}
	return fmt.Sprintf("%d,%d", s.from+1, s.to-s.from)
}
