package main

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
)

func (a *app) deleteCommand() *cobra.Command {
	f := newBatchFlags()
	cmd := &cobra.Command{
		Use:   "delete (-f PATH | KIND/NAME... | --set NAME)",
		Short: "Delete objects as one batch",
		Long: `Delete removes objects in the reverse of the order in which apply makes them.
An object that does not exist is no error. If a delete is refused, the objects
that were already deleted are made again.

With -f or --set, it leaves what is marked to be kept or belongs to another set,
and refuses to destroy data. KIND/NAME deletes an object in any case.`,
		Example: `  davit delete -f deploy/ --wait

  # Leave the pods running
  davit delete ds/agent --cascade orphan

  # Delete a set, with no files
  davit delete --set shop`,
		ValidArgsFunction: a.completeObjects(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			var result applier.Result
			c, doomed, err := a.selected(cmd.Context(), f.selection, args)
			if err == nil {
				queue := applier.New(applier.DeleteSet(f.set != ""), applier.Teardown(len(f.paths) > 0))
				queue.Delete(doomed...)
				result, err = a.run(cmd.Context(), c, queue, f)
			}
			return a.printResult(result, f.dryRun, err)
		},
	}
	f.addCommon(cmd, "delete the set `name` with its members")
	f.addWriting(cmd, "gone")
	f.addCascadeFlag(cmd)
	f.addHooksFlag(cmd)
	return cmd
}
