package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/status"
)

func (a *app) rolloutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "See and release a DaemonSet or a StatefulSet pod by pod",
		Long: `Rollout shows a DaemonSet node by node or a StatefulSet unit by unit, and tries
a new release on a few pods before all. It installs nothing: a canary's state is
kept on the workload.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q for \"davit rollout\"", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		a.nodesCommand(), a.canaryCommand(), a.pauseCommand(), a.resumeCommand(), a.promoteCommand(), a.abortCommand(),
		a.historyCommand(), a.undoCommand(), a.restartCommand(),
	)
	return cmd
}

const rolloutArgument = "(daemonset|statefulset)/NAME"

// onRollout completes a command whose argument is one DaemonSet or StatefulSet.
func (a *app) onRollout(cmd *cobra.Command, run func(context.Context, cluster, resources.ID) error) *cobra.Command {
	return a.onWorkload(cmd, rolloutArgument, func(ctx context.Context, c cluster, r resources.Resource) error { return run(ctx, c, r.ID()) })
}

// onWorkload completes a command whose argument is one object, in the form that argument shows.
func (a *app) onWorkload(cmd *cobra.Command, argument string, run func(context.Context, cluster, resources.Resource) error) *cobra.Command {
	cmd.Use += " " + argument
	kinds, _, _ := strings.Cut(argument, "/")
	cmd.ValidArgsFunction = a.completeObjects(strings.Split(strings.Trim(kinds, "()"), "|")...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 && (len(args) != 2 || strings.Contains(args[0], "/")) {
			return usageError("give one object, as %s", argument)
		}
		c, err := a.connect()
		if err != nil {
			return err
		}
		found, err := c.lookUp(cmd.Context(), args)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, found[0])
	}
	return cmd
}

// failedItems reports an error that left nothing to print.
func (a *app) failedItems(err error) error {
	if a.wantsJSON() {
		_ = printItems[item](a, nil, err)
	}
	return err
}

func (a *app) undoCommand() *cobra.Command {
	var revision int64
	cmd := a.templateCommand(&cobra.Command{
		Use:     "undo",
		Short:   "Go back to an earlier revision",
		Example: "  davit rollout undo ds/agent --to-revision 3 --wait",
	}, rolloutArgument, func(ctx context.Context, c cluster, id resources.ID) (resources.Change, error) {
		return rollout.Undo(ctx, c.Client, id, revision)
	})
	cmd.Flags().Int64Var(&revision, "to-revision", 0, "`number` of the revision, in place of the one before the current")
	return cmd
}

func (a *app) restartCommand() *cobra.Command {
	return a.templateCommand(&cobra.Command{
		Use:     "restart",
		Short:   "Replace every pod, at the pace of the update strategy",
		Example: "  davit rollout restart ds/agent --wait\n\n  davit rollout restart deploy/web",
	}, "(daemonset|deployment|statefulset)/NAME", func(ctx context.Context, c cluster, id resources.ID) (resources.Change, error) {
		return rollout.Restart(ctx, c.Client, id)
	})
}

// templateCommand completes a command that changes the template, and may wait for the rollout.
func (a *app) templateCommand(cmd *cobra.Command, argument string, write func(context.Context, cluster, resources.ID) (resources.Change, error)) *cobra.Command {
	var w waitFlags
	w.addWaitFlags(cmd, "active")
	cmd.Flags().Lookup("wait").Usage = "wait until the rollout is done"
	return a.onWorkload(cmd, argument, func(ctx context.Context, c cluster, workload resources.Resource) error {
		id := workload.ID()
		if err := w.check(); err != nil {
			return err
		}
		change, err := write(ctx, c, id)
		if err != nil {
			return a.failedItems(err)
		}
		done := applier.Item{ID: id, Action: change.Action, Change: change}
		if w.wait {
			var reports []status.Report
			reports, err = resources.WaitActive(ctx, c.Client, []resources.Resource{workload},
				append(a.waitOptions(&w), resources.Timeout(w.timeout))...)
			done.Report = reports[0]
		}
		if err != nil && change.Action != resources.Unchanged {
			err = &exitError{exitPartial, err}
		}
		return a.printResult(applier.Result{Items: []applier.Item{done}}, false, err)
	})
}
