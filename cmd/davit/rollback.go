package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
)

// historyFlags is the flags of a run that may add a revision.
type historyFlags struct {
	history         *int // nil unless it is given
	message, author string
}

func (h *historyFlags) addHistoryFlags(cmd *cobra.Command) {
	cmd.Flags().Int("history", 0, "keep the set's last `n` revisions, in later runs too; 0 deletes them")
	cmd.Flags().StringVar(&h.message, "message", "", "`text` to store in the revision, to say what the run is for")
	cmd.Flags().StringVar(&h.author, "author", "", "`name` to store in the revision (default your user name in the cluster)")
}

func (h *historyFlags) checkHistory(cmd *cobra.Command, set string) error {
	for _, flag := range []string{"history", "message", "author"} {
		if cmd.Flags().Changed(flag) && set == "" {
			return usageError("--%s needs --set", flag)
		}
	}
	if n, err := cmd.Flags().GetInt("history"); err == nil && cmd.Flags().Changed("history") {
		if h.history = &n; n < 0 {
			return usageError("the history of %d revisions is negative", n)
		}
	}
	return nil
}

func (h *historyFlags) historyOptions() []applier.Option {
	opts := []applier.Option{applier.Message(h.message), applier.Author(h.author)}
	if h.history != nil {
		opts = append(opts, applier.History(*h.history))
	}
	return opts
}

func (a *app) rollbackCommand() *cobra.Command {
	f := newBatchFlags()
	var to int
	cmd := &cobra.Command{
		Use:   "rollback --set NAME [--to N]",
		Short: "Take a set back to an earlier revision",
		Long: `Rollback applies what an earlier revision declared, and prunes what it did not.
It is a run like any other: it is undone if it fails, and it adds a revision.
The set must have been applied with --history.

The current revision is the newest that succeeded. Without --to, rollback goes
to the last one that succeeded before it, and was not failing when it was
replaced. If the latest run was interrupted, or failed and left changes behind,
it goes to the current revision instead. If that run was itself a rollback, it
goes to the same target again.`,
		Example: `  davit rollback --set shop --wait

  # See first what going back to revision 3 would do
  davit rollback --set shop --to 3 --dry-run`,
		Args: noSetAsArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("to") && to < 1 {
				return usageError("the revision %d is not positive", to)
			}
			result, err := a.replay(cmd, f, to)
			if isUsage(err) {
				return err
			}
			if target := result.RollbackTo; target.Revision != 0 {
				a.progress.note(describeTarget(target))
			}
			return a.printResult(result, f.dryRun, err)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&to, "to", 0, "`number` of the revision to go to")
	f.addSetFlags(cmd, "the set's `name`")
	f.addRecreateFlag(cmd)
	f.addSharingFlags(cmd)
	f.addHooksFlag(cmd)
	f.addWriting(cmd, "active")
	f.addHistoryFlags(cmd)
	_ = cmd.MarkFlagRequired("set")
	return cmd
}

func describeTarget(target applier.RollbackTarget) string {
	if target.Reason == "" {
		return fmt.Sprintf("The target is revision %d.", target.Revision)
	}
	return fmt.Sprintf("The target is revision %d, %s.", target.Revision, target.Reason)
}

// replay runs a revision of the flags' set.
func (a *app) replay(cmd *cobra.Command, f *batchFlags, to int) (applier.Result, error) {
	if err := f.check(cmd); err != nil {
		return applier.Result{}, err
	}
	c, err := a.connect()
	if err != nil {
		return applier.Result{}, err
	}
	return a.runWith(c, f, func(opts ...applier.Option) (applier.Result, error) {
		return applier.Rollback(cmd.Context(), c.Client, f.set, to, opts...)
	})
}
