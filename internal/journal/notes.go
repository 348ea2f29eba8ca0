package journal

import (
	"slices"
	"strings"
	"sync"
)

// Notes holds what an undo has left out on purpose. It is safe for concurrent use, since a
// resource may undo several objects side by side. A nil one keeps nothing.
type Notes struct {
	mu    sync.Mutex
	texts []string
}

// Add keeps some notes.
func (n *Notes) Add(texts ...string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.texts = append(n.texts, texts...)
}

// String joins the notes.
func (n *Notes) String() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(slices.Compact(slices.Clone(n.texts)), "; ")
}
