package lease

import (
	"context"
	"time"

	"github.com/davit-k8s/davit/internal/tree"
)

// serverSkew allows for the clocks of several API servers, and for their times being whole seconds.
const serverSkew = 5 * time.Second

func durationOf(object tree.Object) time.Duration {
	return time.Duration(tree.Int(object, "spec", "leaseDurationSeconds")) * time.Second
}

// Sighting is a Lease as someone else first saw it in its latest state. Its zero value has seen nothing.
type Sighting struct {
	object tree.Object
	since  time.Time
}

// IsHeld takes in the Lease as it is now, which is nil if absent. It reports whether the
// Lease has a holder, and has not yet been seen to stand still for as long as it lasts.
func (s *Sighting) IsHeld(object tree.Object, now time.Time) bool {
	if !tree.Equal(object, s.object) {
		s.object, s.since = object, now
	}
	return holderOf(object) != "" && now.Sub(s.since) < durationOf(object)
}

// isAbandoned reports whether the Lease, as last read, has gone unrenewed for longer than it lasts. Without
// this, runs that each wait for less than that would never take the Lease of a holder that has died.
//
// Both times are the server's. It stamps each write in managedFields, that of a dry run too.
func (l *Lease) isAbandoned(ctx context.Context) bool {
	renewed, now := lastWritten(l.object), time.Now() // A fake in this process has this clock.
	if renewed.IsZero() {
		return false
	}
	if l.api.Real() {
		answer, err := l.send(ctx, l.api.Clock().Now(), true)
		if err != nil {
			return false
		}
		now = lastWritten(answer.Object)
	}
	return now.Sub(renewed) > durationOf(l.object)+serverSkew
}

func lastWritten(object tree.Object) (last time.Time) {
	for _, entry := range tree.Maps(object, "metadata", "managedFields") {
		if written, err := time.Parse(time.RFC3339, tree.String(entry, "time")); err == nil && written.After(last) {
			last = written
		}
	}
	return last
}
