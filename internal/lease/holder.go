package lease

import (
	"context"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/tree"
)

// Identity is the name under which this holder holds the Lease.
func (l *Lease) Identity() string { return l.identity }

// SetPurpose adds to this holder's identity what it takes the Lease for. It must be called before Acquire.
func (l *Lease) SetPurpose(purpose string) { l.identity += " (" + purpose + ")" }

// PurposeOf returns what a holder has taken the Lease for, or "".
func PurposeOf(holder string) string {
	_, purpose, _ := strings.Cut(holder, " (")
	return strings.TrimSuffix(purpose, ")")
}

// Holder returns the identity of the run that holds the Lease or died holding it, or "".
func (l *Lease) Holder(ctx context.Context) (string, error) {
	object, err := l.api.Find(ctx, l.ref)
	return holderOf(object), l.named(err)
}

// IsAlive reports whether another holder has the Lease and is renewing it. It
// watches for a renewal, so it can take as long as the Lease lasts. A last
// renewal that is old by this machine's clock shortens that, and does not decide.
func (l *Lease) IsAlive(ctx context.Context, holder string) (alive bool, err error) {
	const missedRenewal = 2 * renewEvery
	var first tree.Object
	start := l.api.Clock().Now()
	_, err = l.api.Poll(ctx, duration, func() (bool, error) {
		object, err := l.api.Find(ctx, l.ref)
		if err != nil || holderOf(object) != holder {
			return true, err
		}
		if first == nil {
			first = object
		}
		now := l.api.Clock().Now()
		renewed, _ := time.Parse(time.RFC3339, tree.String(object, "spec", "renewTime")) // or it counts as old
		alive = !tree.Equal(object["spec"], first["spec"])
		return alive || now.Sub(renewed) >= duration && now.Sub(start) >= missedRenewal, nil
	})
	return alive, l.named(err)
}
