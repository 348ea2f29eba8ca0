package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// progress shows a run and its waits on standard error: redrawn in place on a terminal, and line by line elsewhere.
type progress struct {
	to *stream

	mu      sync.Mutex
	shown   map[resources.ID]string
	pending []resources.ID // on a terminal: not yet active
	drawn   int            // the lines on the screen
	meter   *meter         // nil unless a run is shown on a terminal
}

// note prints a line that stays.
func (p *progress) note(text string) { p.print(escape(text)) }

// print is note for a line that is escaped already.
func (p *progress) print(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.to, line)
	p.draw()
}

// Write lets a logger print whole lines between redraws.
func (p *progress) Write(line []byte) (int, error) {
	p.note(strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// show takes an object's latest report. One that was never anything but done is not worth a line.
func (p *progress) show(id resources.ID, report status.Report, done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := escape(fmt.Sprintf("%s: %s: %s", id, report.Status, report.Message))
	if earlier := p.shown[id]; line == earlier || done && earlier == "" {
		return
	}
	if p.shown == nil {
		p.shown = map[resources.ID]string{}
	}
	p.shown[id] = line
	if p.to.terminal == nil {
		fmt.Fprintln(p.to, line)
		return
	}
	if i := slices.Index(p.pending, id); done && i >= 0 {
		p.pending = slices.Delete(p.pending, i, i+1)
	} else if !done && i < 0 {
		p.pending = append(p.pending, id)
	}
	p.redraw()
}

func (p *progress) redraw() {
	p.erase()
	p.draw()
}

// clear removes the live lines, before anything else is printed.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	if p.meter != nil {
		close(p.meter.stop)
	}
	p.pending, p.meter = nil, nil
}

func (p *progress) erase() {
	if p.drawn > 0 {
		fmt.Fprintf(p.to, "\r\x1b[%dA\x1b[J", p.drawn)
		p.drawn = 0
	}
}

func (p *progress) draw() {
	hasMeter := p.meter != nil && !p.meter.began.IsZero()
	if len(p.pending) == 0 && !hasMeter {
		return
	}
	width, height := p.to.size()
	room := max(min(height-3, 15), 1)
	var lines []string
	for i, id := range p.pending {
		rows := wrap(p.shown[id], max(width-1, 8))
		if len(lines) > 0 && len(lines)+len(rows) > room {
			lines = append(lines, fmt.Sprintf("and %d more", len(p.pending)-i))
			break
		}
		lines = append(lines, rows[:min(len(rows), room)]...)
	}
	if hasMeter {
		lines = append(lines, p.meter.line(time.Now()))
	}
	// Without automatic wrapping, wide characters cannot upset the count of lines.
	fmt.Fprintf(p.to, "\x1b[?7l%s\n\x1b[?7h", strings.Join(lines, "\n"))
	p.drawn = len(lines)
}

// wrap breaks text at spaces into rows of at most width, and indents all but the first.
func wrap(text string, width int) []string {
	var rows []string
	for rest := []rune(text); ; {
		if len(rest) <= width {
			return append(rows, string(rest))
		}
		cut := width
		for cut > width/2 && rest[cut] != ' ' {
			cut--
		}
		if rest[cut] != ' ' {
			cut = width
		}
		rows = append(rows, string(rest[:cut]))
		rest = []rune("  " + strings.TrimLeft(string(rest[cut:]), " "))
	}
}
