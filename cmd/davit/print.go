package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// identity starts every item of the JSON output.
type identity struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func identityOf(id resources.ID) identity { return identity(id) }

// item is one object in the JSON output of apply, diff, delete and status.
type item struct {
	identity
	Action    resources.Action   `json:"action,omitempty"`
	Status    status.Status      `json:"status,omitempty"`
	Message   string             `json:"message,omitempty"`
	Since     time.Time          `json:"since,omitzero"`
	Causes    []status.Cause     `json:"causes,omitempty"`
	Pods      []status.PodReport `json:"pods,omitempty"`
	Step      int                `json:"step,omitempty"`
	After     []identity         `json:"after,omitempty"`
	Diff      string             `json:"diff,omitempty"`
	Unchecked bool               `json:"unchecked,omitempty"`
	Warnings  []string           `json:"warnings,omitempty"`
	Error     string             `json:"error,omitempty"`
	UndoError string             `json:"undoError,omitempty"`
}

func reportItem(id resources.ID, report status.Report) item {
	return item{identity: identityOf(id), Status: report.Status, Message: report.Message, Since: report.Since, Causes: report.Causes, Pods: report.Pods}
}

func resultItem(from applier.Item) item {
	i := reportItem(from.ID, from.Report)
	i.Action, i.Warnings, i.Error, i.UndoError = from.Action, from.Change.Warnings, textOf(from.Err), textOf(from.UndoErr)
	i.Step, i.Unchecked = from.Step, from.Change.Unchecked
	for _, id := range from.After {
		i.After = append(i.After, identityOf(id))
	}
	if from.Message != "" {
		i.Message = from.Message
	}
	return i
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (a *app) wantsJSON() bool { return a.output == "json" }

// output is the top of the JSON output.
type output[T any] struct {
	Items      []T          `json:"items"`
	Revision   int          `json:"revision,omitempty"`
	RollbackTo int          `json:"rollbackTo,omitempty"`
	OpenRun    *openRunItem `json:"openRun,omitempty"`
	failureItem
}

// printItems prints {"items": [...]}, with the command's error if it has one.
func printItems[T any](a *app, items []T, failure error) error {
	return output[T]{Items: items, failureItem: failureOf(failure)}.print(a)
}

func (o output[T]) print(a *app) error {
	o.Items = append([]T{}, o.Items...)
	return encodeJSON(a.out, o)
}

func encodeJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(jsonEscaper{out})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printResult prints what a batch did, and returns its error. Output that cannot be
// written is only a warning, since the exit code speaks of the cluster.
func (a *app) printResult(result applier.Result, dryRun bool, failure error) error {
	a.progress.clear()
	items := make([]item, len(result.Items))
	for i, from := range result.Items {
		items[i] = resultItem(from)
	}
	a.printWarnings(result)
	var err error
	if a.wantsJSON() {
		err = output[item]{Items: items, Revision: result.Revision, RollbackTo: result.RollbackTo.Revision, failureItem: failureOf(failure)}.print(a)
	} else {
		err = a.printActions(result, dryRun)
	}
	if err != nil {
		a.warn("writing the result: " + err.Error())
	}
	a.printLogs(items)
	if failure != nil && !errors.Is(failure, applier.ErrPartial) && anyUndone(result) {
		failure = fmt.Errorf("%w\nThe batch was undone.", failure) //nolint:revive,staticcheck // a sentence for a person
	}
	return withHints(failure, result)
}

func anyUndone(result applier.Result) bool {
	return slices.ContainsFunc(result.Items, func(i applier.Item) bool { return i.Action == applier.Undone })
}

func (a *app) printActions(result applier.Result, dryRun bool) error {
	out := bufio.NewWriter(a.out)
	showsOrder := dryRun && slices.ContainsFunc(result.Items, hasTurn)
	if showsOrder {
		result.Items = inOrderOfWrites(result.Items)
	}
	isForPerson, suffix := a.out.terminal != nil, ""
	if dryRun {
		suffix = " (dry run)"
	}
	for _, i := range result.Items {
		if i.Action == applier.Skipped && i.Message == "" {
			continue // the error says that the run ended early
		}
		if isForPerson && len(result.Items) > mostUnchanged && isPlainlyUnchanged(i) {
			continue
		}
		line := escape(i.ID.String()) + " " + a.out.paint(colourOf(string(i.Action)), string(i.Action))
		switch {
		case i.Message != "":
			line += ": " + escape(i.Message)
		case i.Action == resources.Unchanged && i.Change.Before == nil:
			line += ": not found"
		case i.Action != applier.Undone && i.Report.Status != "" && i.Report.Status != status.Active && i.Change.After != nil:
			line += ": " + escape(i.Report.Message)
		}
		if showsOrder {
			line += describeTurn(i)
		}
		fmt.Fprintln(out, line+suffix)
	}
	if isForPerson && len(result.Items) > 0 {
		fmt.Fprintln(out, summaryOf(result)+suffix)
	}
	return out.Flush()
}

func (a *app) printWarnings(result applier.Result) {
	for _, i := range result.Items {
		for _, warning := range i.Change.Warnings {
			a.warn(i.ID.String() + ": " + warning)
		}
	}
	for _, warning := range result.Warnings {
		a.warn(warning)
	}
}

func (a *app) warn(text string) {
	a.progress.print(a.err.paint(yellow, "warning:") + " " + escape(text))
}
