package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
)

// options is what the command line asks for.
type options struct {
	args      []string
	scenarios []scenario
	tools     []tool
	steps     []step
	repeats   int
	// peerRepeats bounds the repeats of a peer, which takes most of the time.
	peerRepeats int
	count       bool
	profiles    string
}

// sizes holds the numbers of generated objects.
type sizes struct{ loopback, slow, scaleFrom, scaleTo int }

func parseOptions(args []string) (options, error) {
	o, n := options{args: args}, sizes{}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	scenarioNames := flags.String("scenarios", names(scenarios(n)), "`list` of scenarios, in which "+applicationsGroup+" stands for each real application")
	toolNames := flags.String("tools", names(tools), "`list` of tools")
	stepNames := flags.String("steps", names(allSteps), "`list` of steps; create and delete run even if not reported")
	flags.IntVar(&o.repeats, "repeats", 5, "timed runs of each step")
	flags.IntVar(&o.peerRepeats, "peer-repeats", 3, "the most timed runs of a peer, other than kubectl server-side on an application")
	flags.IntVar(&n.loopback, "loopback-size", 1000, "objects in the loopback scenario")
	flags.IntVar(&n.slow, "slow-size", 250, "objects in the slow scenario")
	flags.IntVar(&n.scaleFrom, "scale-from", 1000, "objects in the scale scenario's small batch")
	flags.IntVar(&n.scaleTo, "scale-to", 10000, "objects in the scale scenario's large batch")
	flags.BoolVar(&o.count, "count", true, "count requests and bytes in one more run, where the timed runs have no proxy")
	flags.StringVar(&o.profiles, "profiles", "", "`folder` for CPU and heap profiles of davit's library, which slow it")
	baseline := flags.String("baseline", "", "`commit` at which davit's tools run too, such as the latest release")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if min(o.repeats, o.peerRepeats, n.loopback, n.slow, n.scaleFrom, n.scaleTo) < 1 {
		return o, errors.New("repeats and sizes must be at least 1")
	}
	var problems [3]error
	o.scenarios, problems[0] = pick(scenarios(n), strings.Replace(*scenarioNames, applicationsGroup, names(applicationScenarios()), 1))
	o.tools, problems[1] = pick(tools, *toolNames)
	o.steps, problems[2] = pick(allSteps, *stepNames)
	for _, t := range o.tools {
		if *baseline != "" && t.source != "" {
			o.tools = append(o.tools, baselineOf(t, *baseline))
		}
	}
	return o, errors.Join(problems[:]...)
}

// pick returns the rows that a comma-separated list names, in the order of the table.
func pick[T fmt.Stringer](table []T, list string) ([]T, error) {
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(table, func(row T) bool { return row.String() == name }) {
			return nil, fmt.Errorf("%q is none of %s", name, names(table))
		}
	}
	return where(table, func(row T) bool { return slices.Contains(wanted, row.String()) }), nil
}

func names[T fmt.Stringer](table []T) string {
	return strings.Join(each(table, T.String), ",")
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
