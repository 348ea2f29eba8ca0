package applier

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
)

// deleteIfEmptied deletes a set if a [Teardown] has left it no members but those that it has kept. It returns what to warn of.
func (j job) deleteIfEmptied(ctx context.Context, emptied set.Set, teardown Result) (warnings []string) {
	given := j.options
	o := Options{
		Namespace: emptied.Namespace, Set: emptied.Name, DeleteSet: true,
		Concurrency: given.Concurrency, Timeout: given.Timeout, LeaseTimeout: given.LeaseTimeout, Clock: given.Clock, Logger: given.Logger,
	}
	for _, item := range teardown.Items {
		switch {
		case item.Action == Kept || item.Action == Skipped:
			o.Policies = append(o.Policies, Policy{ID: item.ID, Keep: true})
		case meta.ID(item.ID) == emptied.NamespaceID(): // The set goes with it.
			return nil
		}
	}
	result, err := job{client: j.client, options: o, onlyIfEmptied: true}.run(ctx)
	switch {
	case errors.Is(err, plan.ErrNotEmptied):
		return nil
	case err != nil:
		return []string{fmt.Sprintf("set %s is left over: %s", emptied, err)}
	}
	return result.Warnings
}
