package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroups are the headings under which a command with many flags lists them. Any other flag comes last.
var flagGroups = []struct {
	heading string
	flags   []string
}{
	{"What to apply", []string{"filename", "recursive", "chart", "policy", "to", "helm-hooks", "create-namespace", "dry-run"}},
	{"Sets and history", []string{"set", "no-prune", "allow-empty", "history", "message", "author"}},
	{"Waiting", []string{"wait", "timeout", "grace", "steady", "logs", "skip-not-ready-nodes", "basic-rules"}},
	{"Deleting and undoing", []string{"recreate", "cascade", "allow-data-loss", "no-rollback"}},
	{"Other writers", []string{"conflicts", "field-manager", "take-over", "take-from", "adopt", "respect-owners"}},
}

// groupFlags makes the help of a command with many flags list them under headings.
func groupFlags(cmd *cobra.Command) {
	const many = 16
	count := 0
	if cmd.Flags().VisitAll(func(*pflag.Flag) { count++ }); count < many {
		return
	}
	cmd.InitDefaultHelpFlag() // cobra would add it only after the text below is made
	// The flags are text in a template, so they are quoted for it.
	grouped := "{{" + strconv.Quote(groupedUsages(cmd.LocalFlags())) + "}}"
	cmd.SetUsageTemplate(strings.Replace(cmd.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", grouped, 1))
}

func groupedUsages(all *pflag.FlagSet) string {
	var sections, listed []string
	section := func(heading string, has func(name string) bool) {
		group := pflag.NewFlagSet(heading, pflag.ContinueOnError)
		all.VisitAll(func(flag *pflag.Flag) {
			if has(flag.Name) {
				group.AddFlag(flag)
			}
		})
		if group.HasFlags() {
			sections = append(sections, heading+":\n"+strings.TrimRight(group.FlagUsages(), "\n"))
		}
	}
	for _, group := range flagGroups {
		section(group.heading, func(name string) bool { return slices.Contains(group.flags, name) })
		listed = append(listed, group.flags...)
	}
	section("Other flags", func(name string) bool { return !slices.Contains(listed, name) })
	return strings.Join(sections, "\n\n")
}
