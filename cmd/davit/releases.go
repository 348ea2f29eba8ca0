package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/applier"
)

// setRevisionItem is a revision in the JSON output of history and list.
type setRevisionItem struct {
	Revision   int             `json:"revision"`
	Outcome    applier.Outcome `json:"outcome"`
	Current    bool            `json:"current"`
	Time       time.Time       `json:"time,omitzero"`
	Author     string          `json:"author"`
	Message    string          `json:"message"`
	Cause      string          `json:"cause,omitempty"`
	RollbackTo int             `json:"rollbackTo,omitempty"`
	WasFailing bool            `json:"failing,omitempty"`
	Damage     string          `json:"damage,omitempty"`
}

// setRevisionOf returns nil for the zero revision.
func setRevisionOf(r applier.Revision) *setRevisionItem {
	if r.Number == 0 {
		return nil
	}
	return &setRevisionItem{r.Number, r.Outcome, r.Current, r.Time, r.Author, r.Message, r.Cause, r.RollbackTo, r.WasFailing, r.Damage}
}

func (a *app) setHistoryCommand() *cobra.Command {
	var set string
	var show int
	cmd := &cobra.Command{
		Use:   "history --set NAME [--show N]",
		Short: "List a set's revisions, or print one",
		Long: `History lists the runs that a set remembers, oldest first, with how each ended.
A set remembers runs once it has been applied with --history.

If the latest run has no outcome yet, history waits up to ten seconds to tell
whether it is still running or was interrupted.

With --show it prints the objects that one revision declared, with the values
of Secrets masked.`,
		Example: "  davit history --set shop\n\n  davit history --set shop --show 3",
		Args:    noSetAsArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if set == "" {
				return usageError("the set's name is empty")
			}
			if cmd.Flags().Changed("show") {
				return a.showRevision(cmd.Context(), set, show)
			}
			c, err := a.connect()
			var revisions []applier.Revision
			if err == nil {
				revisions, err = applier.Revisions(cmd.Context(), c.Client, set, applier.Namespace(c.namespace))
			}
			var open *applier.OpenRun
			if err == nil {
				open, err = applier.FindOpenRun(cmd.Context(), c.Client, set, applier.Namespace(c.namespace))
			}
			if mayOnlyReadRevisions := errors.Is(err, jujuerrors.Forbidden) && len(revisions) > 0; err != nil && !mayOnlyReadRevisions {
				return a.failedItems(err)
			}
			if len(revisions) == 0 {
				a.progress.note("Set " + set + " has no revisions. Apply it with --history N to keep some.")
			}
			return a.printRevisions(revisions, setStatus{set, open})
		},
	}
	cmd.Flags().StringVar(&set, "set", "", "the set's `name`")
	cmd.Flags().IntVar(&show, "show", 0, "print the objects of the revision with this `number`")
	_ = cmd.MarkFlagRequired("set")
	return cmd
}

// noSetAsArgument is for a command that takes its set as a flag, where Helm's takes an argument.
func noSetAsArgument(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unknown argument %q; name the set with --set, as in %s --set %s", args[0], cmd.CommandPath(), args[0])
	}
	return nil
}

func (a *app) printRevisions(revisions []applier.Revision, set setStatus) error {
	var items []*setRevisionItem
	rows := [][]string{{"REVISION", "OUTCOME", "CURRENT", "TIME", "AUTHOR", "DETAIL"}}
	for _, r := range revisions {
		items = append(items, setRevisionOf(r))
		rows = append(rows, []string{
			strconv.Itoa(r.Number), cmp.Or(string(r.Outcome), "unknown"), yesOrNo(r.Current), timeCell(r.Time), cmp.Or(r.Author, "-"), describe(r),
		})
	}
	if a.wantsJSON() {
		return output[*setRevisionItem]{Items: items, OpenRun: (*openRunItem)(set.open)}.print(a)
	}
	if err := a.printRows(rows); err != nil || set.open == nil {
		return err
	}
	_, err := fmt.Fprintln(a.out, openRunLine(set.open, set.name))
	return err
}

// printRows prints a table, unless it has only its heading.
func (a *app) printRows(rows [][]string) error {
	if len(rows) == 1 {
		return nil
	}
	return a.printTable(rows)
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// describe gives on one line what a revision was for, and what went wrong with it.
func describe(r applier.Revision) string {
	var parts []string
	if r.RollbackTo != 0 {
		parts = append(parts, fmt.Sprint("rollback to ", r.RollbackTo))
	}
	if r.Message != "" {
		parts = append(parts, r.Message)
	}
	if cause, _, _ := strings.Cut(r.Cause, "\n"); cause != "" {
		parts = append(parts, cause)
	}
	if r.WasFailing {
		parts = append(parts, "failing when it was replaced")
	}
	if r.Damage != "" {
		parts = append(parts, "damaged: "+r.Damage)
	}
	return strings.Join(parts, "; ")
}

// setItem is a set in the JSON output of list.
type setItem struct {
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Members   *int             `json:"members,omitempty"`
	History   int              `json:"history"`
	Current   *setRevisionItem `json:"current,omitempty"`
	Latest    *setRevisionItem `json:"latest,omitempty"`
	OpenRun   *openRunItem     `json:"openRun,omitempty"`
	Error     string           `json:"error,omitempty"`
}

func (a *app) listCommand() *cobra.Command {
	var everywhere bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the sets, and the revision that each is at",
		Long: `List prints a row for each set. REVISION is the current revision, which is the
newest that succeeded, and SINCE is its time. LATEST is the newest revision of
all, with its outcome. These three show "-" for a set that keeps no history.
OPEN RUN is there only if some set has one, and says what that is waiting for.`,
		Example: "  davit list -A",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect()
			if everywhere {
				c.namespace = ""
			}
			var sets []applier.SetSummary
			if err == nil {
				sets, err = applier.Sets(cmd.Context(), c.Client, c.namespace)
			}
			if err != nil {
				return a.failedItems(err)
			}
			if len(sets) == 0 {
				a.progress.note("No sets were found.")
			}
			return a.printSets(sets)
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list the sets of every namespace")
	return cmd
}

func (a *app) printSets(sets []applier.SetSummary) error {
	var items []setItem
	rows := [][]string{{"NAMESPACE", "NAME", "MEMBERS", "REVISION", "SINCE", "LATEST"}}
	showsOpenRuns := slices.ContainsFunc(sets, func(s applier.SetSummary) bool { return s.Open != nil })
	if showsOpenRuns {
		rows[0] = append(rows[0], "OPEN RUN")
	}
	for _, s := range sets {
		item := setItem{Namespace: s.Namespace, Name: s.Name, History: s.History, Current: setRevisionOf(s.Current), Latest: setRevisionOf(s.Latest), Error: textOf(s.Err)}
		members, current, latest := "-", "-", "-"
		if s.Members >= 0 {
			item.Members, members = &s.Members, strconv.Itoa(s.Members)
		}
		if item.Current != nil {
			current = strconv.Itoa(s.Current.Number)
		}
		if item.Latest != nil {
			latest = fmt.Sprint(s.Latest.Number, " ", cmp.Or(s.Latest.Outcome, "unknown"))
		}
		if s.Err != nil {
			a.warn("set " + s.Namespace + "/" + s.Name + ": " + s.Err.Error())
		}
		row := []string{s.Namespace, s.Name, members, current, timeCell(s.Current.Time), latest}
		if item.OpenRun = (*openRunItem)(s.Open); s.Open != nil {
			row = append(row, describeOpenRun(s.Open))
		} else if showsOpenRuns {
			row = append(row, "-")
		}
		items, rows = append(items, item), append(rows, row)
	}
	if a.wantsJSON() {
		return printItems(a, items, nil)
	}
	return a.printRows(rows)
}
