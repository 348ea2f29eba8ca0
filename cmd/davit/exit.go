package main

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInProgress  = 4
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
	if isInProgress(err) {
		fmt.Fprintln(a.err, escapeLines(err.Error()))
		return exitInProgress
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

// isInProgress is false for a run that an interrupt has left open, which needs attention.
func isInProgress(err error) bool {
	return errors.Is(err, applier.ErrInProgress) && !errors.Is(err, applier.ErrPartial)
}

// withHints adds the flags that would get past a batch's error. None is offered as a fix that would lose data.
func withHints(err error, result applier.Result) error {
	for _, hint := range []struct {
		applies func(error) bool
		text    string
	}{
		{isSafeToRecreate, "--recreate deletes such an object and creates it again"},
		{isHeldForItsData, "to keep the data, keep declaring the object as it is; davit destroys data only with --allow-data-loss"},
	} {
		if slices.ContainsFunc(result.Items, func(item applier.Item) bool { return hint.applies(item.Err) }) {
			err = fmt.Errorf("%w\nhint: %s", err, hint.text)
		}
	}
	if errors.Is(err, applier.ErrStale) {
		err = fmt.Errorf("%w\nhint: save a new plan with diff --save-plan, and review it", err)
	}
	if !result.RetryAt.IsZero() {
		err = fmt.Errorf("%w\nhint: --retry tries them again now", err)
	}
	if errors.Is(err, applier.ErrInProgress) && !isInProgress(err) {
		err = fmt.Errorf("%w\nhint: davit resume finishes the run, and davit abort undoes it", err)
	}
	if isNamespaceMissing(err) {
		err = fmt.Errorf("%w\nhint: --create-namespace creates the namespace that -n or the context names", err)
	}
	return err
}

func isNamespaceMissing(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(refusal) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces"
}

func isSafeToRecreate(err error) bool {
	immutable, ok := errors.AsType[*resources.ImmutableError](err)
	return ok && immutable.DataLoss == ""
}

func isHeldForItsData(err error) bool { return errors.Is(err, resources.ErrHoldsData) }
