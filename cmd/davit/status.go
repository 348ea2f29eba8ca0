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
	var selector string
	var podReports, watch bool
	cmd := &cobra.Command{
		Use:   "status (-f PATH | KIND/NAME... | --set NAME | [KIND,...] -l SELECTOR)",
		Short: "Say whether objects are running, and if not, why",
		Long: `Status prints one line for each object, with the cause when it is not active.
It exits with 0 only if all are active. A member of a set that someone has
deleted is listed as missing.

With --wait it ends early on a cause that time will not mend. As with apply, a
wait also succeeds for an object that its own spec holds back, such as a
suspended Job.`,
		Example: `  davit status ds/agent

  davit status --set shop --wait --timeout 10m

  # Follow a set, with what others change or delete
  davit status --set shop --watch

  # The workloads that have a label, with a line for each of their pods
  davit status -l app=shop --pods`,
		ValidArgsFunction: a.completeObjects(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := w.check(); err != nil {
				return err
			}
			if watch && (w.wait || podReports) {
				return usageError("--watch goes with neither --wait nor --pods")
			}
			var c cluster
			var objects []resources.Resource
			var missing []resources.ID
			var err error
			if cmd.Flags().Changed("selector") {
				c, objects, err = a.matching(cmd.Context(), s, args, selector)
			} else if c, objects, err = a.selected(cmd.Context(), s, args); err == nil && s.set != "" {
				objects, missing, err = applier.Inventory(cmd.Context(), c.Client, s.set, applier.Namespace(c.namespace))
			}
			switch {
			case err != nil || !watch:
			case s.set != "" && !cmd.Flags().Changed("selector"):
				return a.watchSet(cmd.Context(), c, s.set, w)
			default:
				return a.watchObjects(cmd.Context(), c, objects, w)
			}
			var open *applier.OpenRun
			if err == nil && s.set != "" {
				open, err = applier.FindOpenRun(cmd.Context(), c.Client, s.set, applier.Namespace(c.namespace))
			}
			w.wait = w.wait && len(missing) == 0 // time will not bring them back
			var items []item
			if err == nil {
				items, err = a.judge(cmd.Context(), c, objects, w, resources.PodReports(podReports))
			}
			for _, id := range missing {
				items = append(items, reportItem(id, status.Report{Status: status.Unknown, Message: "missing: the set lists it, and it is not found"}))
			}
			if err == nil && open != nil && w.wait { // Its own wait may have ended with this one.
				open, err = applier.FindOpenRun(cmd.Context(), c.Client, s.set, applier.Namespace(c.namespace))
			}
			return a.printStatuses(items, setStatus{s.set, open}, w.wait, err)
		},
	}
	s.addFlags(cmd)
	cmd.Flags().StringVar(&s.set, "set", "", "judge the members of the set `name`")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "judge only what matches a label `selector`; without kinds, files or a set, look among workloads")
	cmd.Flags().BoolVar(&podReports, "pods", false, "add a line for each pod of a workload")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on printing each new status, and the drift of a set, until interrupted")
	w.addWaitFlags(cmd, "active")
	return cmd
}

// notFound is the message of an object that is absent.
const notFound = "not found"

func (a *app) judge(ctx context.Context, c cluster, objects []resources.Resource, w waitFlags, podReports resources.PodReports) ([]item, error) {
	namespace := resources.Namespace(c.namespace)
	items := make([]item, len(objects))
	if w.wait {
		ids := make([]resources.ID, len(objects))
		for i, r := range objects {
			ids[i] = r.ID()
		}
		reports, err := resources.WaitActive(ctx, c.Client, objects, append(a.waitOptions(&w), namespace, podReports, resources.Timeout(w.timeout),
			resources.OnProgress(func(p resources.Progress) { ids[p.Index] = p.ID }))...)
		for i, report := range reports {
			items[i] = reportItem(ids[i], report)
		}
		return items, err
	}
	var failure error
	for i, result := range resources.ComputeStatuses(ctx, c.Client, objects, time.Now(), append(w.statusOptions(), namespace, podReports)...) {
		switch {
		case errors.Is(result.Err, jujuerrors.NotFound):
			result.Report = status.Report{Status: status.Unknown, Message: notFound}
		case result.Err != nil:
			result.Report = status.Report{Status: status.Unknown, Message: "cannot be read"}
			failure = cmp.Or(failure, result.Err)
		}
		items[i] = reportItem(result.ID, result.Report)
		items[i].Error = textOf(result.Err)
	}
	return items, failure
}

// setStatus is how the set as a whole stands. It is zero without one.
type setStatus struct {
	name string
	open *applier.OpenRun
}

func (a *app) printStatuses(items []item, set setStatus, waited bool, failure error) error {
	a.progress.clear()
	var err error
	if a.wantsJSON() {
		err = output[item]{Items: items, OpenRun: (*openRunItem)(set.open), failureItem: failureOf(failure)}.print(a)
	} else {
		out := bufio.NewWriter(a.out)
		for _, i := range items {
			fmt.Fprintln(out, a.statusLine(resources.ID(i.identity).String(), i.Status, i.Message))
			for _, pod := range i.Pods {
				fmt.Fprintln(out, " ", a.statusLine(describePod(pod), pod.Status, pod.Message))
			}
		}
		if set.open != nil {
			fmt.Fprintln(out, openRunLine(set.open, set.name))
		}
		err = out.Flush()
	}
	a.printLogs(items)
	if err := cmp.Or(failure, err); err != nil {
		return err
	}
	if set.open != nil && (!waited || set.open.Outcome != applier.OutcomeRunning) {
		return &exitError{code: exitFailed}
	}
	// A wait that has succeeded may leave objects that are held.
	if !waited && slices.ContainsFunc(items, func(i item) bool { return i.Status != status.Active }) {
		return &exitError{code: exitFailed}
	}
	return nil
}

func (a *app) statusLine(subject string, s status.Status, message string) string {
	return fmt.Sprintf("%s: %s: %s", escape(subject), a.out.paint(colourOf(string(s)), string(s)), escape(message))
}

func describePod(pod status.PodReport) string {
	text := pod.Name
	if pod.Node != "" {
		text += " on " + pod.Node
	}
	if pod.Outdated {
		text += " (outdated)"
	}
	return text
}
