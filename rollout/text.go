package rollout

import (
	"fmt"
	"strings"

	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/status"
)

const (
	// namesShown bounds a list of nodes in a message.
	namesShown = 5
	// lineLimit bounds, in bytes, a message that is stored.
	lineLimit = 1024
)

// oneLine makes text short enough to store and safe to print.
func oneLine(text string) string {
	var b strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if b.Len() >= lineLimit {
			return b.String() + "..."
		}
		b.WriteString(printable.Escape(string(r)))
	}
	return b.String()
}

// some lists the first few names.
func some(names []string) string {
	if len(names) <= namesShown {
		return oneLine(strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s and %d more", some(names[:namesShown]), len(names)-namesShown)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// describe words the first few causes, each with its reason and slots.
func (s *Snapshot) describe(causes []status.Cause) string {
	var parts []string
	for _, c := range causes[:min(len(causes), 3)] {
		text := c.Message
		if !strings.Contains(text, c.Reason) {
			text = c.Reason + ": " + text
		}
		if slots := *s.workload.slotsIn(&c); len(slots) > 0 {
			text += " (on " + some(slots) + ")"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

// because appends the causes, if there are any, to a message.
func (s *Snapshot) because(message string, causes []status.Cause) string {
	if len(causes) == 0 {
		return message
	}
	return message + ": " + s.describe(causes)
}
