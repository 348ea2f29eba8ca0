package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// nodesItem is a workload in the JSON output of rollout nodes.
type nodesItem struct {
	identity
	Revision   *rollout.Revision  `json:"revision,omitempty"`
	Canary     *canaryState       `json:"canary,omitempty"`
	Nodes      []rollout.Node     `json:"nodes,omitzero"`
	Units      []rollout.Unit     `json:"units,omitzero"`
	Mismatches []rollout.Mismatch `json:"mismatches,omitempty"`
	Warnings   []string           `json:"warnings,omitempty"`
}

func (a *app) nodesCommand() *cobra.Command {
	return a.onRollout(&cobra.Command{
		Use:     "nodes",
		Aliases: []string{"units"},
		Short:   "Show a DaemonSet's nodes or a StatefulSet's units",
		Long: `Nodes prints a row for each pod, and for each node or unit that should have one
and has none. Below come the canary, and a DaemonSet's containers whose image
differs between nodes.`,
		Example: "  davit rollout nodes ds/agent\n\n  davit rollout units sts/db",
	}, func(ctx context.Context, c cluster, id resources.ID) error {
		s, err := rollout.Inspect(ctx, c.Client, id)
		if err != nil {
			return a.failedItems(err)
		}
		for _, warning := range s.Warnings {
			a.warn(id.String() + ": " + warning)
		}
		if !a.wantsJSON() {
			return a.printSnapshot(s)
		}
		out := nodesItem{identity: identityOf(s.ID), Revision: s.Revision, Nodes: s.Nodes, Units: s.Units, Mismatches: s.Mismatches(), Warnings: s.Warnings}
		if s.Canary != nil {
			out.Canary = stateOf(*s.Canary)
		}
		return printItems(a, []nodesItem{out}, nil)
	})
}

func (a *app) printSnapshot(s *rollout.Snapshot) error {
	rowsOf := nodeRows
	if s.StatefulSet != nil {
		rowsOf = unitRows
	}
	err := a.printTable(rowsOf(s))
	if notes := notesOn(s); err == nil && len(notes) > 0 {
		_, err = fmt.Fprintf(a.out, "\n%s\n", strings.Join(notes, "\n"))
	}
	return err
}

func nodeRows(s *rollout.Snapshot) [][]string {
	rows := [][]string{{"NODE", "STATE", "POD", "REVISION", "CURRENT", "READY", "RESTARTS", "DETAIL"}}
	for _, n := range s.Nodes {
		state := string(n.State)
		if n.Cordoned {
			state += ",Cordoned"
		}
		if !n.Eligible && n.State != rollout.NodeGone {
			state += ",Ineligible"
		}
		if len(n.Pods) == 0 {
			rows = append(rows, []string{n.Name, state, "-", "-", "-", "-", "-", "no pod"})
		}
		for _, p := range n.Pods {
			rows = append(rows, append([]string{n.Name, state, p.Name}, podCells(p)...))
		}
	}
	return rows
}

func unitRows(s *rollout.Snapshot) [][]string {
	rows := [][]string{{"UNIT", "NODE", "REVISION", "CURRENT", "READY", "RESTARTS", "DETAIL"}}
	for _, u := range s.Units {
		if u.Pod == nil {
			rows = append(rows, []string{u.Name, "-", "-", "-", "-", "-", "no pod"})
			continue
		}
		rows = append(rows, append([]string{u.Name, cmp.Or(u.Pod.Object.Spec.NodeName, "-")}, podCells(*u.Pod)...))
	}
	return rows
}

// podCells returns the columns from REVISION on.
func podCells(p rollout.Pod) []string {
	revision := "-"
	if p.Revision > 0 {
		revision = strconv.FormatInt(p.Revision, 10)
	}
	return []string{revision, yesOrNo(p.Current), yesOrNo(p.Ready), fmt.Sprint(p.Restarts), detailOf(p)}
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func detailOf(p rollout.Pod) string {
	if p.Terminating {
		return "Terminating"
	}
	var parts []string
	for _, c := range p.Containers {
		text := c.Name + ": " + cmp.Or(c.Reason, c.State+", not ready")
		if c.ExitCode != nil {
			text += fmt.Sprintf(" (exit code %d)", *c.ExitCode)
		}
		parts = append(parts, text)
	}
	if len(parts) == 0 && p.Reason != "" {
		return p.Reason + ": " + p.Message
	}
	return strings.Join(parts, "; ")
}

func notesOn(s *rollout.Snapshot) []string {
	var notes []string
	if c := s.Canary; c != nil {
		notes = append(notes, escape(fmt.Sprintf("canary %s: %s", c.Phase, c.Message)))
	}
	for _, m := range s.Mismatches() {
		notes = append(notes, escape(fmt.Sprintf("container %s runs %d images on %s:", m.Container, len(m.Images), m.Platform)))
		for _, image := range m.Images {
			where := strings.Join(image.Nodes[:min(len(image.Nodes), 3)], ", ")
			if more := len(image.Nodes) - 3; more > 0 {
				where += fmt.Sprintf(" and %d more", more)
			}
			notes = append(notes, escape(fmt.Sprintf("  %s (%.19s) on %s", image.Name, image.Digest, where)))
		}
	}
	return notes
}

func (a *app) printTable(rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = escape(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		if err == nil {
			_, err = fmt.Fprintln(a.out, strings.TrimRight(line, " \n"))
		}
	}
	return err
}

// revisionItem is a ControllerRevision in the JSON output of rollout history.
type revisionItem struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	rollout.Revision
	Images []string `json:"images"`
}

func (a *app) historyCommand() *cobra.Command {
	return a.onRollout(&cobra.Command{
		Use:     "history",
		Short:   "List the revisions of a DaemonSet or a StatefulSet",
		Example: "  davit rollout history ds/agent",
	}, func(ctx context.Context, c cluster, id resources.ID) error {
		history, err := rollout.History(ctx, c.Client, id)
		if err != nil {
			return a.failedItems(err)
		}
		var items []revisionItem
		rows := [][]string{{"REVISION", "CURRENT", "IMAGES", "CHANGE-CAUSE"}}
		for _, r := range history {
			images := imagesOf(r.Template.Spec)
			items = append(items, revisionItem{id.Group, "ControllerRevision", id.Namespace, r, images})
			rows = append(rows, []string{fmt.Sprint(r.Number), yesOrNo(r.Current), strings.Join(images, ","), cmp.Or(r.ChangeCause, "<none>")})
		}
		if a.wantsJSON() {
			return printItems(a, items, nil)
		}
		return a.printTable(rows)
	})
}

func imagesOf(spec corev1.PodSpec) []string {
	images := []string{}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if !slices.Contains(images, c.Image) {
			images = append(images, c.Image)
		}
	}
	return images
}
