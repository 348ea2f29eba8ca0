package main

import (
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

// exitError chooses the exit code. Without an error it prints nothing.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// usage is a wrong command line.
type usage string

func (u usage) Error() string { return string(u) }

func usageError(format string, args ...any) error {
	return &exitError{exitUsage, usage(fmt.Sprintf(format, args...))}
}

func isUsage(err error) bool {
	_, ok := errors.AsType[usage](err)
	return ok
}

// report prints an error and returns its exit code.
func (a *app) report(err error) int {
	if err == nil {
		return 0
	}
	if text := err.Error(); text != "" {
		fmt.Fprintf(a.err, "%s %s\n", a.err.paint(red, "error:"), escapeLines(text))
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	if errors.Is(err, applier.ErrPartial) {
		return exitPartial
	}
	return exitFailed
}

// withHints adds the flags that would get past a batch's error.
func withHints(err error, result applier.Result) error {
	for _, hint := range []struct {
		kind error
		text string
	}{
		{resources.ErrImmutable, "--recreate deletes such an object and creates it again"},
		{resources.ErrHoldsData, "--allow-data-loss lets davit delete what holds data"},
	} {
		for _, item := range result.Items {
			if errors.Is(item.Err, hint.kind) {
				err = fmt.Errorf("%w\nhint: %s", err, hint.text)
				break
			}
		}
	}
	return err
}
