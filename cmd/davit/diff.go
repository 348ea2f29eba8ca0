package main

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

func (a *app) diffCommand() *cobra.Command {
	f := newBatchFlags()
	var to int
	var showsSchemas bool
	cmd := &cobra.Command{
		Use:   "diff (-f PATH | --chart CHART --set NAME [-- HELM ARGUMENTS] | --set NAME [--to N])",
		Short: "Show what apply would change",
		Long: `Diff asks the server what apply would do, and prints a summary and a unified
diff of each live object against the result. Secret values are masked, and a
CRD's schema is folded to what differs. With a set and no files, it shows how
the cluster has drifted from the set's current revision. It takes every flag
of apply, so that both can be given the same.

With read-only credentials it predicts the result, and says what the server
has not checked. An object that it may not read counts as one that differs.

It exits with 0 when nothing differs, 1 when something does, and 2 on trouble.`,
		Example: `  davit diff -f deploy/

  # Include what would be pruned
  davit diff -f deploy/ --set shop

  # Save a plan for review, which apply --plan then keeps to
  davit diff -f deploy/ --set shop --save-plan plan.json

  # Show what has changed since the last run
  davit diff --set shop

  # Show what a rollback to revision 3 would change
  davit diff --set shop --to 3`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.dryRun = true
			result, failure := a.compare(cmd, f, to)
			if failure == nil {
				failure = f.savePlan(result.Plan)
			}
			differs := anythingDiffers(result, len(f.paths) == 0 && !cmd.Flags().Changed("chart") && to == 0)
			if err := cmp.Or(withHints(failure, result), a.printDiffs(result, differs, showsSchemas, failure)); err != nil {
				return &exitError{exitUsage, err}
			}
			if differs {
				return &exitError{code: exitFailed}
			}
			return nil
		},
	}
	f.addDeclaring(cmd)
	f.addSavePlanFlag(cmd)
	cmd.Flags().IntVar(&to, "to", 0, "show what a rollback to the revision with this `number` would change")
	cmd.Flags().BoolVar(&showsSchemas, "full-schemas", false, "show the schema of a CRD line by line, as -o json does")
	return cmd
}

// compare makes the dry run of the files or, without any, of a revision of the set.
func (a *app) compare(cmd *cobra.Command, f *batchFlags, to int) (applier.Result, error) {
	switch declares := len(f.paths) > 0 || cmd.Flags().Changed("chart"); {
	case cmd.Flags().Changed("to") && to < 1:
		return applier.Result{}, usageError("the revision %d is not positive", to)
	case to > 0 && declares:
		return applier.Result{}, usageError("--to names a revision, and takes no -f or --chart")
	case declares:
		return a.declare(cmd, f)
	case f.set == "":
		return applier.Result{}, usageError("give -f PATH (--filename), or --set NAME for a set's drift")
	case cmd.Flags().Changed("field-manager"):
		return applier.Result{}, usageError("--field-manager needs -f, since a revision has its own")
	case len(f.policies) > 0:
		return applier.Result{}, usageError("--policy needs -f or --chart, since a revision has its own")
	case cmd.Flags().Changed("plan") || cmd.Flags().Changed("save-plan"):
		return applier.Result{}, usageError("a plan needs -f, since it is for apply")
	}
	f.manager = ""
	return a.replay(cmd, f, cmp.Or(to, applier.CurrentRevision))
}

// anythingDiffers is also true for a write that no line of a diff shows, such as one that only marks a member of a set.
// That every run makes an object anew is no drift, though.
func anythingDiffers(result applier.Result, looksForDrift bool) bool {
	return result.ChangesHooks && !looksForDrift || slices.ContainsFunc(result.Items, func(i applier.Item) bool {
		switch i.Action {
		case resources.Recreated:
			return !looksForDrift || i.Change.Diff() != ""
		case resources.Created, resources.Configured, resources.Deleted:
			return true
		}
		return isNotCompared(i) || i.Change.Diff() != ""
	})
}

func (a *app) printDiffs(result applier.Result, differs, showsSchemas bool, failure error) error {
	a.progress.clear()
	a.printWarningsOnce(result)
	diffOf := resources.Change.FoldedDiff
	if showsSchemas || a.wantsJSON() {
		diffOf = resources.Change.Diff
	}
	items := make([]item, len(result.Items))
	for i, from := range result.Items {
		items[i] = resultItem(from)
		items[i].Diff = diffOf(from.Change)
		if from.Action == applier.Kept {
			a.progress.note(from.ID.String() + " is kept: " + from.Message)
		} else if items[i].Diff != "" && from.Message != "" {
			a.progress.note(from.ID.String() + ": " + from.Message)
		}
	}
	if a.wantsJSON() {
		return printItems(a, items, failure)
	}
	out := bufio.NewWriter(a.out)
	if differs {
		fmt.Fprintln(out, strings.Join(a.diffSummary(result), "\n"))
	}
	colours := map[byte]colour{'-': red, '+': green, '@': cyan}
	for _, i := range items {
		for line := range strings.Lines(i.Diff) {
			fmt.Fprintln(out, a.out.paint(colours[line[0]], escape(strings.TrimSuffix(line, "\n"))))
		}
	}
	return out.Flush()
}
