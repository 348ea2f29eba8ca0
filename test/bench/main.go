// Bench measures davit beside its peers on one real control plane, and prints Markdown tables.
//
// Each tool takes a batch through its whole life: create, apply again, change, delete. The tools take
// turns, one life at a time, and after every step the cluster must hold what was declared and what the
// other tools left. The plane runs no controllers: they would take the cores from whichever tool is
// running, and write to its objects at times of their own.
//
// For a quick look at davit alone:
//
//	make bench ARGS='-tools davit,floor -scenarios loopback,slow -repeats 1'
//
// The peers' settings are in tools.go and in the programs under peers. Those are a module of
// their own, so that their dependencies do not change the versions that davit is built with.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	options, err := parseOptions(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = run(options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(options options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lab, err := openLab(ctx, options)
	if err != nil {
		return err
	}
	defer lab.close()
	if err := lab.printHeader(ctx, os.Stdout); err != nil {
		return err
	}
	for _, s := range options.scenarios {
		fmt.Printf("\n## %s\n", s.title)
		var skip skipped
		if err := lab.runScenario(ctx, os.Stdout, s); errors.As(err, &skip) {
			fmt.Printf("\nSkipped: %s.\n", skip)
		} else if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	printApplications(os.Stdout, lab.applications)
	return nil
}

// skipped is the reason why a scenario cannot run.
type skipped string

func (s skipped) Error() string { return string(s) }

// progress writes to standard error, so that standard output is only the tables.
func progress(line string) {
	fmt.Fprintln(os.Stderr, line)
}
