package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
)

func (f *batchFlags) addNoBlockFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noBlock, "no-block", false, "exit with 4 where the run would wait, and go on with it when called again")
	cmd.Flags().BoolVar(&f.retry, "retry", false, "with --no-block, try again what has failed a short while ago")
}

func (a *app) resumeRunCommand() *cobra.Command {
	f := newBatchFlags()
	cmd := &cobra.Command{
		Use:   "resume --set NAME",
		Short: "Go on with a set's open run",
		Long: `Resume finishes a run that was killed or suspended, or that failed and was not
undone. It needs no files: the set has stored the run's declarations and flags.
Hooks and Jobs that have succeeded do not run again. If the run fails, all of it
is undone, also what its first process wrote.`,
		Example: "  davit resume --set shop",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.endOpenRun(cmd, f, applier.Resume) },
	}
	f.addOpenRunFlags(cmd, "also wait until every object is active, if the run did not")
	f.addNoBlockFlags(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "ask the server and change nothing")
	cmd.Flags().BoolVar(&f.noRollback, "no-rollback", false, "do not undo the run if it fails, and leave it open")
	cmd.Flags().BoolVar(&f.recreate, "recreate", false, "delete and create an object that cannot be changed in place")
	cmd.Flags().BoolVar(&f.allowDataLoss, "allow-data-loss", false, "let a delete, a recreate or a new schema destroy data")
	return cmd
}

func (a *app) abortRunCommand() *cobra.Command {
	f := newBatchFlags()
	cmd := &cobra.Command{
		Use:   "abort --set NAME",
		Short: "Undo a set's open run",
		Long: `Abort undoes a run that was killed or suspended, or that failed and was not
undone. It puts each object back as the run found it, and keeps what others have
written since. It needs no files and no history.`,
		Example: "  davit abort --set shop --wait",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.endOpenRun(cmd, f, applier.Abort) },
	}
	f.addOpenRunFlags(cmd, "wait until what was active before the run is active again")
	return cmd
}

func (f *batchFlags) addOpenRunFlags(cmd *cobra.Command, wait string) {
	flags := cmd.Flags()
	flags.StringVar(&f.set, "set", "", "the set's `name`")
	flags.BoolVar(&f.wait, "wait", false, wait)
	flags.DurationVar(&f.timeout, "timeout", f.timeout, "how long a wait may take, also that for another run of the set")
	flags.IntVar(&f.concurrency, "concurrency", 64, "the most requests in flight")
	_ = cmd.MarkFlagRequired("set")
}

// ending is applier.Resume or applier.Abort.
type ending func(ctx context.Context, client kubernetes.Interface, set string, opts ...applier.Option) (applier.Result, error)

// endOpenRun gives only the flags that say how, since the run has its own options.
func (a *app) endOpenRun(cmd *cobra.Command, f *batchFlags, end ending) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	var result applier.Result
	c, err := a.connect()
	if err == nil {
		opts := append(a.commonOptions(c, f), applier.WithWaitOption(a.showProgress()))
		if cmd.Flags().Changed("timeout") {
			opts = append(opts, applier.Timeout(f.timeout))
		}
		a.undoes.Store(cmd.Name() == "resume" && !f.dryRun && !f.noRollback)
		result, err = end(cmd.Context(), c.Client, f.set, opts...)
		a.undoes.Store(false)
	}
	return a.printResult(result, f.dryRun, err)
}

// openRunItem is an open run in the JSON output of status, list and history.
type openRunItem struct {
	Outcome    applier.Outcome `json:"outcome"`
	Began      time.Time       `json:"began"`
	Revision   int             `json:"revision,omitempty"`
	Awaiting   string          `json:"awaiting,omitempty"`
	Cause      string          `json:"cause,omitempty"`
	HasJournal bool            `json:"journal"`
}

// describeOpenRun gives on one line how an open run stands.
func describeOpenRun(run *applier.OpenRun) string {
	text := string(run.Outcome) + " since " + timeCell(run.Began)
	if cause, _, _ := strings.Cut(run.Cause, "\n"); cause != "" {
		return text + ": " + cause
	}
	if run.Awaiting != "" {
		text += ", waiting for " + run.Awaiting
	}
	return text
}

// hintFor says how to end an open run, or is "" while a process drives it.
func hintFor(run *applier.OpenRun, set string) string {
	switch {
	case run.Outcome == applier.OutcomeRunning:
		return ""
	case !run.HasJournal:
		return "; apply it again to finish it"
	}
	return "; davit resume --set " + set + " finishes it, and davit abort undoes it"
}

func openRunLine(run *applier.OpenRun, set string) string {
	return escape("Set " + set + " has an open run, " + describeOpenRun(run) + hintFor(run, set) + ".")
}
