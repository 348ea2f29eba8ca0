package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

var cascades = []string{"background", "foreground", "orphan"}

// lifecycleFlags is the flags that say what else a run creates or deletes along with its objects.
type lifecycleFlags struct {
	cascade         string
	createNamespace bool
	helmHooks       *bool // nil unless it is given
}

func (l *lifecycleFlags) addCascadeFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&l.cascade, "cascade", cascades[0], "`policy` for the dependents of what is deleted: background, foreground or orphan")
	completeWith(cmd, "cascade", cascades...)
}

func (l *lifecycleFlags) addHooksFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("helm-hooks", false, "run a chart's hooks when Helm would, which is the default in a set; --helm-hooks=false skips them")
}

func (l *lifecycleFlags) addCreateNamespaceFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.createNamespace, "create-namespace", false, "create the namespace that -n or the context names, if it does not exist")
}

func (l *lifecycleFlags) checkLifecycle(cmd *cobra.Command, set string) error {
	runsHooks, _ := cmd.Flags().GetBool("helm-hooks") // Not every command has it.
	if cmd.Flags().Changed("helm-hooks") {
		l.helmHooks = &runsHooks
	}
	switch {
	case cmd.Flags().Changed("cascade") && !slices.Contains(cascades, l.cascade):
		return usageError("the cascade %q is not background, foreground or orphan", l.cascade)
	case runsHooks && set == "" && cmd.Name() != "delete":
		return usageError("--helm-hooks needs --set, which tells an install from an upgrade")
	}
	return nil
}

func (l *lifecycleFlags) lifecycleOptions() []applier.Option {
	opts := []applier.Option{applier.Propagation(l.cascade), applier.CreateNamespace(l.createNamespace)}
	if l.helmHooks != nil {
		opts = append(opts, applier.HelmHooks(*l.helmHooks))
	}
	return opts
}

// showWaiting returns a function that counts the objects for the meter, and says what a run or an object waits for. Of
// the objects that wait for the same thing, it names only the first few.
func (a *app) showWaiting() applier.OnProgress {
	const most = 5
	named := map[string]int{}
	return func(i applier.Item) {
		a.progress.count(i)
		if i.Action != applier.Waiting || i.Report.Status != "" {
			return
		}
		awaited := strings.TrimPrefix(i.Message, i.ID.String())
		switch named[awaited]++; {
		case named[awaited] <= most:
			a.progress.note("Waiting: " + i.Message)
		case named[awaited] == most+1:
			a.progress.note("Waiting: what else" + awaited + " is not listed")
		}
	}
}

func hasTurn(i applier.Item) bool { return i.Step != 0 || len(i.After) > 0 }

// inOrderOfWrites returns the applies step by step, each after those that it names, and then the rest.
func inOrderOfWrites(items []applier.Item) []applier.Item {
	after := map[resources.ID][]resources.ID{}
	for _, i := range items {
		after[i.ID] = append(after[i.ID], i.After...)
	}
	depths := map[resources.ID]int{}
	var depthOf func(id resources.ID) int
	depthOf = func(id resources.ID) int {
		if _, known := depths[id]; !known {
			depths[id] = 0
			for _, earlier := range after[id] {
				depths[id] = max(depths[id], depthOf(earlier)+1)
			}
		}
		return depths[id]
	}
	rank := func(i applier.Item) int {
		if isInAStep(i) {
			return i.Step
		}
		return math.MaxInt
	}
	return slices.SortedStableFunc(slices.Values(items), func(x, y applier.Item) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(depthOf(x.ID), depthOf(y.ID)))
	})
}

func isInAStep(i applier.Item) bool {
	return i.Action != resources.Deleted && i.Action != applier.Kept && i.Action != applier.Skipped
}

// describeTurn gives text such as " (step 0, after Job shop/migrate)".
func describeTurn(i applier.Item) string {
	if !isInAStep(i) {
		return ""
	}
	text := fmt.Sprint(" (step ", i.Step)
	for _, id := range i.After {
		text += ", after " + id.String()
	}
	return escape(text) + ")"
}
