package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"
)

// app is what every command shares.
type app struct {
	stdin      io.Reader
	out, err   *stream // data, and everything else
	progress   *progress
	connection connection
	output     string
	verbose    bool
	started    bool        // the command line was understood
	undoes     atomic.Bool // an interrupt now starts an undo
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, out: newStream(stdout), err: newStream(stderr)}
	a.progress = &progress{to: a.err}
	return a
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "davit",
		Short: "Apply Kubernetes objects as one batch, and see why a workload is not running",
		Long: `davit applies Kubernetes objects as one batch, undoes the batch if it fails,
and says why a workload is not running.

Exit codes:
  0    success
  1    failure, and the cluster is as it was; or not active; or differs
  2    a wrong command line; or any trouble in diff
  3    failure, and the listed objects are left changed
  4    the run is in progress, with --no-block
  130  stopped by a second interrupt`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if a.output != "" && a.output != "json" {
				return usageError("the output format %q is not json", a.output)
			}
			err := cmd.ValidateRequiredFlags()
			if err == nil {
				err = cmd.ValidateFlagGroups()
			}
			a.started = err == nil
			if runsBatch := cmd.Flags().Lookup("concurrency") != nil; runsBatch && a.err.terminal != nil {
				a.connection.wrap = a.progress.metered()
			}
			return err
		},
	}
	flags := root.PersistentFlags()
	a.connection.addFlags(flags)
	flags.StringVarP(&a.output, "output", "o", "", "print `json` in place of text")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log each write to standard error")
	completeWith(root, "output", "json")
	_ = root.RegisterFlagCompletionFunc("context", a.connection.completeContexts)
	root.AddCommand(
		a.applyCommand(),
		a.diffCommand(),
		a.deleteCommand(),
		a.listCommand(),
		a.setHistoryCommand(),
		a.rollbackCommand(),
		a.resumeRunCommand(),
		a.abortRunCommand(),
		a.disownCommand(),
		a.statusCommand(),
		a.eventsCommand(),
		a.rolloutCommand(),
		a.versionCommand(),
	)
	a.completeFromCluster(root)
	for _, cmd := range root.Commands() {
		a.completeFromCluster(cmd)
		groupFlags(cmd)
	}
	return root
}

// execute runs a command line and returns the exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.out.Writer)
	root.SetErr(a.err.Writer)
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.clear()
	if err != nil && !a.started {
		err = &exitError{exitUsage, err}
	}
	code := a.report(err)
	if isUsage(err) || err != nil && !a.started {
		fmt.Fprintf(a.err, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
