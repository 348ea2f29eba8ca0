package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// applicationResults holds the figures of one application on one link.
type applicationResults struct {
	scenario scenario
	*results
}

// printApplications sums up the applications in one table for each link and ratio.
func printApplications(w io.Writer, all []applicationResults) {
	for _, roundTrip := range []time.Duration{0, slowRoundTrip} {
		onLink := where(all, func(a applicationResults) bool { return a.scenario.roundTrip == roundTrip })
		if len(onLink) == 0 {
			continue
		}
		fmt.Fprintf(w, "\n## The applications, with %d ms added to each round trip\n", roundTrip.Milliseconds())
		printMeans(w, "kubectl server-side / davit command", onLink, kubectlServer, davitCommand, meanOverKubectl)
		printMeans(w, "kubectl server-side / davit command with a set", onLink, kubectlServer, davitSet, meanOverKubectlWithSet)
		printMeans(w, "davit library / floor", onLink, davit, floor, nil)
	}
}

// printMeans prints for each application the ratio of two tools' median times, and the geometric mean of those.
func printMeans(w io.Writer, caption string, all []applicationResults, dividend, divisor tool, least map[step]float64) {
	steps := all[0].steps
	medians := func(t tool, s step) sample {
		return each(all, func(a applicationResults) float64 { return a.at(t, s).seconds.median() })
	}
	var rows [][]string
	for i, a := range all {
		rows = append(rows, append([]string{a.scenario.application}, each(steps, func(s step) string {
			return ratio(medians(dividend, s)[i], medians(divisor, s)[i], atLeast, 0)
		})...))
	}
	rows = append(rows, append([]string{"Geometric mean"}, each(steps, func(s step) string {
		return ratio(medians(dividend, s).geometricMean(), medians(divisor, s).geometricMean(), atLeast, least[s])
	})...))
	printTable(w, caption, slices.Concat([]string{"Application"}, each(steps, step.String)), rows)
}
