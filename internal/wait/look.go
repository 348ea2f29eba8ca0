package wait

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/status"
)

// mostTroubles bounds what a look hands on to the next. The oldest troubles are the ones that end a wait.
const mostTroubles = 100

// look is one read of a wait that lasts for several calls. It is [errkind.ErrInProgress] unless that ends the wait.
func (w *objects) look(ctx context.Context) error {
	for _, a := range w.all {
		a.troubles.began = func(t trouble, cause status.Cause) time.Time {
			if w.Look.HasNoMemory {
				return cause.Since
			}
			return w.Look.Troubles[a.keyOf(t)]
		}
		if !w.Look.IsFirst {
			a.earlier.recall = func(pod string) (attempts, bool) {
				was, isKnown := w.Look.Attempts[a.Name+" "+pod]
				return attempts{uid: types.UID(was.UID), restarts: was.Restarts, lastPull: was.LastPull, lastWarning: was.LastWarning}, isKnown
			}
		}
	}
	outcome, err := w.read(ctx)
	if failed, isUnread := errors.AsType[*ReadError](err); !isUnread {
		if w.Look.Troubles = w.oldestTroubles(); w.Look.IsFirst {
			w.Look.Attempts = w.attemptsOfFailingPods()
		}
	} else if ctx.Err() == nil && !observe.IsRefusal(kube.Classify(failed.Err)) && !w.Look.HasNoMemory { // It passes, as in any wait that has begun.
		outcome, err = Pending, nil
	}
	switch {
	case err != nil || outcome == Over:
		return err
	case w.Clock.Now().Sub(w.Look.Began) >= w.Timeout:
		return ErrTimedOut
	}
	return errkind.ErrInProgress
}

func (a *awaited) keyOf(t trouble) string { return a.Name + " " + string(t.class) + " " + t.pod }

func (w *objects) oldestTroubles() map[string]time.Time {
	all := map[string]time.Time{}
	for _, a := range w.all {
		for t, since := range a.troubles.since {
			if w.Graces.Of(t.class) != Forever {
				all[a.keyOf(t)] = since.UTC()
			}
		}
	}
	keys := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(all[a].Compare(all[b]), cmp.Compare(a, b)) })
	for _, key := range keys[min(len(keys), mostTroubles):] {
		delete(all, key)
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// attemptsOfFailingPods returns those of the pods that were failing before the run. Any other pod's failure counts at once.
func (w *objects) attemptsOfFailingPods() (all map[string]set.Attempts) {
	for _, a := range w.all {
		for _, cause := range slices.Concat(a.causes(), a.unsteady) {
			for _, pod := range cause.Pods {
				if was, isOlder := a.earlier.before[pod]; isOlder && cause.Class != "" && len(all) < mostTroubles {
					if all == nil {
						all = map[string]set.Attempts{}
					}
					all[a.Name+" "+pod] = set.Attempts{UID: string(was.uid), Restarts: was.restarts, LastPull: was.lastPull.UTC(), LastWarning: was.lastWarning.UTC()}
				}
			}
		}
	}
	return all
}
