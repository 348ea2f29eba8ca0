// Apicheck compares a module's public API with a recorded baseline, through apidiff.
//
//	apicheck [-record] MODULE_DIR
//
// It fails on an incompatible change, and on an addition that is not recorded.
//
// The baseline is MODULE_DIR/api/PACKAGE.txt: the package's declarations as Go
// source, without bodies. The export data that the apidiff command records is
// binary, repeats every dependency's types and belongs to one Go release. Source
// is small, shows each change in a review, and is read by any later release.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/exp/apidiff"
)

func main() {
	write := flag.Bool("record", false, "record the baseline in place of checking it")
	flag.Parse()
	var err error
	switch {
	case flag.NArg() != 1:
		err = errors.New("usage: apicheck [-record] MODULE_DIR")
	case *write:
		err = record(flag.Arg(0))
	default:
		err = check(flag.Arg(0), os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

var (
	errIncompatible = errors.New("the API has changed incompatibly")
	errUnrecorded   = errors.New("the API has grown; if that is meant to stay for good, run 'make api' and commit the baseline")
)

func record(dir string) error {
	current, err := load(dir)
	if err != nil {
		return err
	}
	if err := writeBaseline(dir, current.Module); err != nil {
		return err
	}
	// A baseline that does not say what the code says would fail every later check.
	return check(dir, os.Stderr)
}

// check lists the differences on out.
func check(dir string, out io.Writer) error {
	current, err := load(dir)
	if err != nil {
		return err
	}
	recorded, err := readBaseline(dir, current.Path, current.importer)
	if err != nil {
		return fmt.Errorf("reading the baseline: %w", err)
	}
	report := apidiff.ModuleChanges(recorded, current.Module)
	if err := report.Text(out); err != nil || len(report.Changes) == 0 {
		return err
	}
	if slices.ContainsFunc(report.Changes, func(c apidiff.Change) bool { return !c.Compatible }) {
		return errIncompatible
	}
	return errUnrecorded
}
