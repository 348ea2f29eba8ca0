package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/davit-k8s/davit/internal/controlplane"
)

// maxOverBaseline is how much slower than the baseline a step may get.
const maxOverBaseline = 1.1

// baselineOf returns one of davit's tools as it was at a commit.
func baselineOf(t tool, commit string) tool {
	source := t.source
	t.name, t.title, t.commit = t.baselineName(), t.title+" at "+commit, commit
	t.program = func(ctx context.Context) (string, error) { return buildAt(ctx, commit, source) }
	return t
}

func (t tool) baselineName() string { return t.name + "-baseline" }

// buildAt builds the program in a folder of the repository, as it was at a commit, into bin/bench.
func buildAt(ctx context.Context, commit, folder string) (string, error) {
	root, err := controlplane.SourceDir(ctx)
	if err != nil {
		return "", err
	}
	checkout, err := os.MkdirTemp("", "davit-baseline")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(checkout)
	archive, path := filepath.Join(checkout, "source.tar"), filepath.Join(root, "bin", "bench", filepath.Base(folder)+"-baseline")
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "--output", archive, "--end-of-options", commit},
		{"tar", "-xf", archive, "-C", checkout},
		{"go", "build", "-C", filepath.Join(checkout, folder), "-buildvcs=false", "-o", path, "."},
	} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s at %s: %w\n%s", folder, commit, err, out)
		}
	}
	return path, nil
}

// printBaseline prints nothing unless a baseline has run.
func printBaseline(w io.Writer, r *results) {
	var rows [][]string
	for _, t := range r.tools {
		if i := slices.IndexFunc(r.tools, func(other tool) bool { return other.name == t.baselineName() }); i >= 0 {
			rows = append(rows, append([]string{t.title}, each(r.steps, func(s step) string {
				return ratio(r.at(t, s).seconds.median(), r.at(r.tools[i], s).seconds.median(), atMost, maxOverBaseline)
			})...))
		}
	}
	if len(rows) > 0 {
		printTable(w, "Median time over that of the baseline", append([]string{"Tool"}, each(r.steps, step.String)...), rows)
	}
}
