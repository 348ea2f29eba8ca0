package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func (a *app) statusCommand() *cobra.Command {
	var s selection
	var w waitFlags
	cmd := &cobra.Command{
		Use:   "status (-f PATH | KIND/NAME... | --set NAME)",
		Short: "Say whether objects are running, and if not, why",
		Long: `Status prints one line for each object, with the cause when it is not active.
It exits with 0 only if all are active.

With --wait it ends early on a cause that time will not mend, and like
apply --wait it also accepts an object that is held, as a suspended Job is.`,
		Example: `  davit status ds/agent

  davit status --set shop --wait --timeout 10m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := w.check(); err != nil {
				return err
			}
			c, objects, err := a.selected(cmd.Context(), s, args)
			if err == nil && s.set != "" {
				objects, err = applier.Members(cmd.Context(), c.Client, s.set, applier.Namespace(c.namespace))
			}
			var items []item
			if err == nil {
				items, err = a.judge(cmd.Context(), c, objects, w)
			}
			return a.printStatuses(items, w.wait, err)
		},
	}
	s.addFlags(cmd)
	cmd.Flags().StringVar(&s.set, "set", "", "judge the members of the set `name`")
	w.addWaitFlags(cmd, "active")
	return cmd
}

func (a *app) judge(ctx context.Context, c cluster, objects []resources.Resource, w waitFlags) ([]item, error) {
	namespace := resources.Namespace(c.namespace)
	items := make([]item, len(objects))
	if w.wait {
		ids := make([]resources.ID, len(objects))
		for i, r := range objects {
			ids[i] = r.ID()
		}
		reports, err := resources.WaitActive(ctx, c.Client, objects, append(a.waitOptions(&w), namespace, resources.Timeout(w.timeout),
			resources.OnProgress(func(p resources.Progress) { ids[p.Index] = p.ID }))...)
		for i, report := range reports {
			items[i] = reportItem(ids[i], report)
		}
		return items, err
	}
	var failure error
	for i, result := range resources.ComputeStatuses(ctx, c.Client, objects, time.Now(), append(w.statusOptions(), namespace)...) {
		switch {
		case errors.Is(result.Err, jujuerrors.NotFound):
			result.Report = status.Report{Status: status.Unknown, Message: "not found"}
		case result.Err != nil:
			result.Report = status.Report{Status: status.Unknown, Message: "cannot be read"}
			failure = cmp.Or(failure, result.Err)
		}
		items[i] = reportItem(result.ID, result.Report)
		items[i].Error = textOf(result.Err)
	}
	return items, failure
}

func (a *app) printStatuses(items []item, waited bool, failure error) error {
	a.progress.clear()
	var err error
	if a.wantsJSON() {
		err = printItems(a, items, failure)
	} else {
		out := bufio.NewWriter(a.out)
		for _, i := range items {
			word := string(i.Status)
			fmt.Fprintf(out, "%s: %s: %s\n", escape(resources.ID(i.identity).String()), a.out.paint(colourOf(word), word), escape(i.Message))
		}
		err = out.Flush()
	}
	a.printLogs(items)
	if err := cmp.Or(failure, err); err != nil {
		return err
	}
	// A wait that has succeeded may leave objects that are held.
	if !waited && slices.ContainsFunc(items, func(i item) bool { return i.Status != status.Active }) {
		return &exitError{code: exitFailed}
	}
	return nil
}
