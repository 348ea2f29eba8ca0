package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20
)

// metric is one table of tools by steps.
type metric struct {
	caption string
	format  func(*cell) string
}

var metrics = []metric{
	{"Seconds: median (least–greatest)", func(c *cell) string { return c.seconds.withSpread() }},
	{"Requests / writes among them, dry runs included", func(c *cell) string {
		return c.requests.format(1, 0) + " / " + c.writes.format(1, 0)
	}},
	{"KiB of bodies sent / received", func(c *cell) string {
		return c.sent.format(kibibyte, 1) + " / " + c.received.format(kibibyte, 1)
	}},
	{"Client CPU seconds / peak MiB", func(c *cell) string {
		return c.cpuSeconds.format(1, 3) + " / " + c.peakBytes.format(mebibyte, 0)
	}},
	{"API server CPU seconds while the tool runs", func(c *cell) string { return c.serverSeconds.format(1, 2) }},
}

func printComparison(w io.Writer, r *results, goals targets) {
	printRatios(w, r, goals)
	printBaseline(w, r)
	for _, m := range metrics {
		printMetric(w, r, m)
	}
	for _, t := range r.tools {
		if message, failed := r.failures[t.name]; failed {
			fmt.Fprintf(w, "\n%s fails on this batch: `%s`\n", t.title, message)
		}
	}
}

func printRatios(w io.Writer, r *results, goals targets) {
	peers := where(r.tools, func(t tool) bool { return t.peer })
	rows := each(r.steps, func(s step) []string {
		library, command := r.at(davit, s).seconds.median(), r.at(davitCommand, s).seconds.median()
		peer, peerSeconds := r.fastest(s, peers)
		_, kubectlSeconds := r.fastest(s, []tool{kubectlClient, kubectlServer})
		if peerSeconds == 0 {
			peer.title = none
		}
		return []string{
			s.name, peer.title,
			ratio(peerSeconds, library, atLeast, goals.overPeer[s]),
			ratio(library, r.at(floor, s).seconds.median(), atMost, goals.overFloor[s]),
			ratio(kubectlSeconds, command, atLeast, goals.overKubectl[s]),
		}
	})
	header := []string{"Step", "Fastest peer", "Peer / davit library", "davit library / floor", "Faster kubectl / davit command"}
	printTable(w, "Ratios of median times, with their targets", header, rows)
}

func printMetric(w io.Writer, r *results, m metric) {
	rows := each(r.tools, func(t tool) []string {
		return append([]string{t.title}, each(r.steps, func(s step) string { return m.format(r.at(t, s)) })...)
	})
	printTable(w, m.caption, append([]string{"Tool"}, each(r.steps, step.String)...), rows)
}

func printScale(w io.Writer, small, large *results) {
	var rows [][]string
	for _, t := range small.tools {
		for _, s := range small.steps {
			from, to := small.at(t, s), large.at(t, s)
			peak := to.peakBytes.median()
			rows = append(rows, slices.Concat(
				[]string{t.title, s.name},
				growth(from.cpuSeconds.median()*1e6/float64(small.objects), to.cpuSeconds.median()*1e6/float64(large.objects)),
				growth(from.peakBytes.median()/kibibyte/float64(small.objects), peak/kibibyte/float64(large.objects)),
				[]string{fmt.Sprintf("%.0f (< %d: %s)", peak/mebibyte, maxPeakBytes/mebibyte, verdict(peak < maxPeakBytes))},
			))
		}
	}
	header := []string{"Tool", "Step", "CPU µs per object", "Growth", "Peak KiB per object", "Growth", "Peak MiB"}
	printTable(w, fmt.Sprintf("Cost at %d → %d objects", small.objects, large.objects), header, rows)
	for _, r := range []*results{small, large} {
		repeats := len(r.at(r.tools[0], r.steps[0]).seconds)
		fmt.Fprintf(w, "\n### %d objects, through a proxy that adds no delay (repeats: %d)\n", r.objects, repeats)
		for _, m := range metrics {
			printMetric(w, r, m)
		}
	}
}

func growth(from, to float64) []string {
	return []string{fmt.Sprintf("%.0f → %.0f", from, to), ratio(to, from, atMost, maxGrowth)}
}

func printTable(w io.Writer, caption string, header []string, rows [][]string) {
	fmt.Fprintf(w, "\n%s:\n\n", caption)
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
}
