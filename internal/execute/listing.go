package execute

import (
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/plan"
)

// Listing returns the items as a result has them. The hooks that run come first and last, in their order, and each only once.
func Listing(items []Item, ordering plan.Ordering) []Item {
	pre, post := ordering.PreHooks, ordering.PostHooks
	if len(pre)+len(post) == 0 {
		return items
	}
	listed, isHook := make([]Item, 0, len(items)), map[int]bool{}
	for _, hook := range slices.Concat(pre, post) {
		isHook[hook.Object] = true
	}
	for _, hook := range pre {
		listed = append(listed, items[hook.Object])
	}
	for i, item := range items {
		if !isHook[i] {
			listed = append(listed, item)
		}
	}
	for _, hook := range post {
		item := items[hook.Object]
		if first := slices.IndexFunc(listed[:len(pre)], func(other Item) bool { return other.ID == item.ID }); first >= 0 {
			listed[first] = withSecondRun(listed[first], item)
		} else {
			listed = append(listed, item)
		}
	}
	return listed
}

// withSecondRun returns one item for a hook that runs before and after the release.
func withSecondRun(first, second Item) Item {
	if second.Action == Skipped {
		return first
	}
	if second.Action == Failed {
		first.Action = Failed
	}
	first.Message += "; again as " + second.Message
	first.Err, first.UndoErr, first.Report = errors.Join(first.Err, second.Err), errors.Join(first.UndoErr, second.UndoErr), second.Report
	return first
}
