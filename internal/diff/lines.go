package diff

import (
	"math"
	"math/bits"
	"slices"
)

// side is one of the two texts. Equal lines have equal numbers.
type side struct {
	lines     []int
	isChanged []bool
}

func (s side) part(from, to int) side { return side{s.lines[from:to], s.isChanged[from:to]} }

// changedLines marks the fewest lines that have to be removed from one text and added to it to give the other.
//
// Its time does not depend on the number of edits: it grows with the product of the two lengths, at 64 pairs of lines a step.
// Its memory grows with their sum.
func changedLines(before, after []string) (removed, added []bool) {
	numbers := map[string]int{}
	sideOf := func(lines []string) side {
		s := side{make([]int, len(lines)), slices.Repeat([]bool{true}, len(lines))}
		for i, line := range lines {
			if _, isKnown := numbers[line]; !isKnown {
				numbers[line] = len(numbers)
			}
			s.lines[i] = numbers[line]
		}
		return s
	}
	a, b := sideOf(before), sideOf(after)
	matcher{places: make([]uint64, len(numbers))}.match(a, b)
	a.joinRuns()
	b.joinRuns()
	return a.isChanged, b.isChanged
}

// matcher finds a longest common subsequence.
type matcher struct {
	// places has, for each line's number, a bit for each place that it has in the 64 lines at hand. It is zero between uses.
	places []uint64
}

// match clears isChanged for the lines that stay. It halves a, and cuts b where the halves keep the most (Hirschberg's method).
func (m matcher) match(a, b side) {
	for len(a.lines) > 0 && len(b.lines) > 0 && a.lines[0] == b.lines[0] {
		a.isChanged[0], b.isChanged[0] = false, false
		a, b = a.part(1, len(a.lines)), b.part(1, len(b.lines))
	}
	for i, j := len(a.lines)-1, len(b.lines)-1; i >= 0 && j >= 0 && a.lines[i] == b.lines[j]; i, j = i-1, j-1 {
		a.isChanged[i], b.isChanged[j] = false, false
		a, b = a.part(0, i), b.part(0, j)
	}
	if len(a.lines) == 0 || len(b.lines) == 0 {
		return
	}
	if len(a.lines) == 1 {
		if at := slices.Index(b.lines, a.lines[0]); at >= 0 {
			a.isChanged[0], b.isChanged[at] = false, false
		}
		return
	}
	half, end := len(a.lines)/2, len(b.lines)
	heads, tails := m.commonLengths(a.lines[:half], b.lines), m.commonLengths(reversed(a.lines[half:]), reversed(b.lines))
	cut := 0
	for j := range heads {
		if heads[j]+tails[end-j] > heads[cut]+tails[end-cut] {
			cut = j
		}
	}
	m.match(a.part(0, half), b.part(0, cut))
	m.match(a.part(half, len(a.lines)), b.part(cut, end))
}

// commonLengths returns at j the length of the longest common subsequence of a and b[:j].
//
// It fills the usual table 64 lines of b at a time. Along a row the length grows by one or not at all, so a row is
// a bit for each line of b, which is zero where it grows. One addition then gives the next row.
func (m matcher) commonLengths(a, b []int) []int {
	lengths, carries := make([]int, 1, len(b)+1), make([]uint64, len(a))
	for block := range slices.Chunk(b, 64) {
		for bit, line := range block {
			m.places[line] |= 1 << bit
		}
		row := uint64(math.MaxUint64)
		for i, line := range a {
			var sum uint64
			sum, carries[i] = bits.Add64(row, row&m.places[line], carries[i])
			row = sum | row&^m.places[line]
		}
		for bit, line := range block {
			m.places[line] = 0
			lengths = append(lengths, lengths[len(lengths)-1]+int(^row>>bit&1))
		}
	}
	return lengths
}

func reversed(lines []int) []int {
	lines = slices.Clone(lines)
	slices.Reverse(lines)
	return lines
}

// span is the lines from one index up to another.
type span struct{ from, to int }

// joinRuns makes one run of changed lines out of two, where the lines between them repeat at either end.
// A new block would otherwise be torn by the common lines that it has, such as "type: string".
func (s side) joinRuns() {
	var runs []span
	for at := 0; at < len(s.lines); at++ {
		if !s.isChanged[at] {
			continue
		}
		run := span{at, at}
		for ; at < len(s.lines) && s.isChanged[at]; at++ {
			run.to, s.isChanged[at] = at+1, false
		}
		for len(runs) > 0 {
			joined, ok := s.joined(runs[len(runs)-1], run)
			if !ok {
				break
			}
			run, runs = joined, runs[:len(runs)-1]
		}
		runs = append(runs, run)
	}
	for _, run := range runs {
		for at := run.from; at < run.to; at++ {
			s.isChanged[at] = true
		}
	}
}

func (s side) joined(first, second span) (_ span, ok bool) {
	switch between := s.lines[first.to:second.from]; {
	case slices.Equal(between, s.lines[second.to-len(between):second.to]):
		return span{first.from, second.to - len(between)}, true
	case slices.Equal(between, s.lines[first.from:first.from+len(between)]):
		return span{first.from + len(between), second.to}, true
	}
	return span{}, false
}
