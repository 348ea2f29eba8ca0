package plan

import "slices"

// Hook is one run of one of Helm's hooks.
type Hook struct {
	// Object is the index of an object whose verb is RunHook.
	Object int
	// CleanUp deletes the object once all hooks of its event have succeeded.
	CleanUp bool
	// CleanUpOnFailure deletes it if it fails.
	CleanUpOnFailure bool
}

// runHooks adds the hooks of one event as Helm runs them: one at a time, each to
// its success, and then the deletes of those that are to go, last first.
func (p *planner) runHooks(hooks []Hook, end int) int {
	for _, hook := range hooks {
		if end = p.write(hook.Object, end); p.objects[hook.Object].MustSucceed {
			end = p.graph.add(AwaitSuccess, []int{hook.Object}, end)
		} else if p.objects[hook.Object].ProgressKey != "" {
			end = p.graph.add(Remember, []int{hook.Object}, end)
		}
	}
	for _, hook := range slices.Backward(hooks) {
		if hook.CleanUp {
			end = p.graph.add(CleanUp, []int{hook.Object}, end)
		}
	}
	return end
}
