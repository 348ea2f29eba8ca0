package resources

import (
	"context"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/layers"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
)

// Wrapper is a [Resource] of yours around another, for the same object. davit calls the wrapper's own methods,
// and learns through Unwrap what it declares. It then has all that the wrapped resource has: its annotations
// and checks, its membership of a set, and the same verdict from a wait.
//
// A type that embeds *[DaemonSet] or *[Object] needs no Unwrap. Any other wrapper, also one that embeds the
// interface Resource, is a foreign resource without it.
type Wrapper interface {
	// Unwrap returns the wrapped resource, or nil if there is none.
	Unwrap() Resource
}

// coreOf returns what is behind a resource of this package. A type that embeds
// one does not count, since it may have overridden the method to be bypassed.
func coreOf(r Resource) (core, bool) {
	own, ok := r.(interface{ core() core })
	if !ok || !layers.IsDefinedBeside[Resource](r) {
		return core{}, false
	}
	return own.core(), true
}

// coreBehind returns the resource of this package that r is, embeds or wraps.
func coreBehind(r Resource) (core, bool) {
	for layer := range layers.Of(r) {
		if own, ok := layer.(interface{ core() core }); ok && !own.core().isUnset() {
			return own.core(), true
		}
	}
	return core{}, false
}

// loan is what a wait has seen of an object. It travels through a wrapper's ComputeStatus to
// that of the resource inside, which then sends no request and gives the wait's own report.
type loan struct {
	server kube.Server
	id     meta.ID
	seen   observe.Observation
	isUsed atomic.Bool
}

type loanKey struct{}

func borrowObservation(ctx context.Context, api *kube.API, ref meta.Ref) (_ observe.Observation, isLent bool) {
	lent, _ := ctx.Value(loanKey{}).(*loan)
	if lent == nil || lent.id != ref.ID() || !lent.server.Is(api.Server()) {
		return observe.Observation{}, false
	}
	lent.isUsed.Store(true)
	return lent.seen, true
}
