package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// waitFlags is the flags of a wait.
type waitFlags struct {
	wait            bool
	timeout, steady time.Duration
	graces          []string
	logs            int
	skipNotReady    bool
	basicRules      bool
}

func (w *waitFlags) addWaitFlags(cmd *cobra.Command, until string) {
	flags := cmd.Flags()
	flags.BoolVar(&w.wait, "wait", false, "wait until every object is "+until)
	flags.DurationVar(&w.timeout, "timeout", 5*time.Minute, "how long a wait may take")
	if until != "active" {
		return
	}
	w.addSteadyFlag(cmd)
	flags.StringSliceVar(&w.graces, "grace", nil, "how long a cause may last before it ends a wait, as `CLASS=D`, such as crash=2m or all=forever;\n"+
		"the classes are "+strings.Join(graceClasses(), ", "))
	flags.IntVar(&w.logs, "logs", 10, "how many `lines` to show from the end of a failed container's log; 0 reads none")
	flags.BoolVar(&w.skipNotReady, "skip-not-ready-nodes", false, "judge a DaemonSet without the nodes that are NotReady")
	flags.BoolVar(&w.basicRules, "basic-rules", false, "judge a custom resource only by the conditions Ready, Available, Reconciling and Stalled")
}

func (w *waitFlags) addSteadyFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.steady, "steady", 5*time.Second, "how long a container with no probe must stay up before a wait counts it; 0 turns that off")
}

func (w *waitFlags) check() error {
	switch {
	case w.timeout <= 0:
		return usageError("the timeout %s is not positive", w.timeout)
	case w.steady < 0:
		return usageError("--steady %s is negative", w.steady)
	case w.logs < 0:
		return usageError("--logs %d is negative", w.logs)
	}
	for _, text := range w.graces {
		if _, err := parseGrace(text); err != nil {
			return err
		}
	}
	return nil
}

// graceClasses returns the words that --grace takes as a class.
func graceClasses() []string {
	classes := []string{"all"}
	for _, class := range []status.Class{
		status.ClassFailed, status.ClassStalled, status.ClassImage, status.ClassMissing, status.ClassAdmission,
		status.ClassCrash, status.ClassQuota, status.ClassStorage, status.ClassNetwork, status.ClassCapacity,
	} {
		classes = append(classes, string(class))
	}
	return classes
}

func parseGrace(text string) (resources.Grace, error) {
	classes := graceClasses()
	class, length, _ := strings.Cut(text, "=")
	if !slices.Contains(classes, class) {
		return resources.Grace{}, usageError("--grace %q is not CLASS=D, with one of the classes %s", text, strings.Join(classes, ", "))
	}
	grace := resources.Grace{Class: status.Class(class), Duration: resources.Forever}
	if class == "all" {
		grace.Class = ""
	}
	if length == "forever" {
		return grace, nil
	}
	var err error
	if grace.Duration, err = time.ParseDuration(length); err != nil || grace.Duration < 0 {
		return resources.Grace{}, usageError("--grace %q needs a time such as 90s, or the word forever", text)
	}
	return grace, nil
}

// statusOptions returns what the flags say to a status that does not wait.
func (w *waitFlags) statusOptions() []resources.StatusOption {
	return []resources.StatusOption{resources.SkipNotReadyNodes(w.skipNotReady), resources.BasicRules(w.basicRules), resources.Logs(w.logs)}
}

// waitOptions returns what flags that have been checked say to a wait, and shows its progress.
func (a *app) waitOptions(w *waitFlags) []resources.WaitOption {
	opts := []resources.WaitOption{
		resources.SkipNotReadyNodes(w.skipNotReady), resources.BasicRules(w.basicRules), resources.Logs(w.logs), resources.Steady(w.steady),
		a.showProgress(),
	}
	for _, text := range w.graces {
		grace, _ := parseGrace(text)
		opts = append(opts, grace)
	}
	return opts
}

func (a *app) showProgress() resources.OnProgress {
	return func(p resources.Progress) { a.progress.show(p.ID, p.Report, p.Done) }
}

// printLogs shows the logs in the items' causes. JSON has them in the causes themselves.
func (a *app) printLogs(items []item) {
	for _, i := range items {
		for _, cause := range i.Causes {
			if cause.Log == "" || a.wantsJSON() {
				continue
			}
			source := "a container"
			if cause.Container != "" {
				source = "container " + cause.Container
			}
			fmt.Fprintf(a.err, "%s: the log of %s ends with:\n", escape(resources.ID(i.identity).String()), escape(source))
			for line := range strings.SplitSeq(cause.Log, "\n") {
				fmt.Fprintln(a.err, "  |", escape(line))
			}
		}
	}
}
