package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// stream is standard output or standard error.
type stream struct {
	io.Writer
	terminal *os.File // nil for a pipe, a file or a dumb terminal
	coloured bool
}

func newStream(w io.Writer) *stream {
	s := &stream{Writer: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		s.terminal, s.coloured = f, os.Getenv("NO_COLOR") == ""
	}
	return s
}

// size returns the terminal's columns and rows.
func (s *stream) size() (int, int) {
	width, height, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || width < 1 || height < 1 {
		return 80, 24
	}
	return width, height
}

type colour string

const (
	plain  colour = ""
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

func (s *stream) paint(c colour, text string) string {
	if !s.coloured || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// colourOf gives the colour of an action or a status.
func colourOf(word string) colour {
	switch word {
	case "created", "configured", "recreated", "deleted", "disowned", "active":
		return green
	case "undone", "kept", "skipped", "waiting", "blocked", "terminated", "unknown":
		return yellow
	case "failed", "error":
		return red
	}
	return plain
}

// escape makes text from a user or the cluster one harmless line.
func escape(text string) string {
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

// escapeLines is escape, except that it keeps line ends and turns tabs into spaces.
func escapeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, "\n")
}

// jsonEscaper escapes the control characters that encoding/json leaves as they are. Each write must be whole JSON.
type jsonEscaper struct{ io.Writer }

func (e jsonEscaper) Write(data []byte) (int, error) {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0xffff && unicode.In(r, unicode.Cc, unicode.Cf) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	_, err := e.Writer.Write(escaped)
	return len(data), err
}
