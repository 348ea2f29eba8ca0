package main

import (
	"context"
	"errors"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// errorCodes name the cause of a failure in the JSON output. The first that matches counts.
var errorCodes = []struct {
	kind error
	code string
}{
	{context.Canceled, "cancelled"},
	{applier.ErrInProgress, "in-progress"},
	{applier.ErrBusy, "busy"},
	{applier.ErrStale, "stale"},
	{rollout.ErrPaused, "paused"},
	{resources.ErrHoldsData, "holds-data"},
	{resources.ErrImmutable, "immutable"},
	{resources.ErrConflict, "conflict"},
	{resources.ErrStuck, "stuck"},
	{jujuerrors.Timeout, "timeout"},
	{jujuerrors.Unauthorized, "unauthorized"},
	{jujuerrors.Forbidden, "forbidden"},
	{jujuerrors.NotFound, "not-found"},
	{jujuerrors.NotSupported, "not-supported"},
	{jujuerrors.NotValid, "not-valid"},
}

// failureItem is an error in the JSON output.
type failureItem struct {
	Error string `json:"error,omitempty"`
	Code  string `json:"code,omitempty"`
}

func failureOf(err error) failureItem {
	if err == nil {
		return failureItem{}
	}
	for _, row := range errorCodes {
		if errors.Is(err, row.kind) {
			return failureItem{err.Error(), row.code}
		}
	}
	return failureItem{err.Error(), "failed"}
}
