package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// gravity orders the statuses from the mildest.
var gravity = []status.Status{status.Active, status.Waiting, status.Unknown, status.Terminated, status.Blocked, status.Error}

// status returns the report of the member that is worst off.
func (o *orchestrator) status(ctx context.Context) (status.Report, error) {
	members, err := o.members(ctx, o.client, app, applier.Namespace(o.namespace))
	if errors.Is(err, errors.NotFound) {
		return status.Report{Status: status.Terminated, Message: "not installed"}, nil
	} else if err != nil {
		return status.Report{}, err
	}
	// Members leaves out one that someone has deleted, and none of the others would show it.
	if !slices.ContainsFunc(members, func(r resources.Resource) bool { return r.ID().Kind == "StatefulSet" }) {
		return status.Report{Status: status.Blocked, Message: "the StatefulSet is gone; install puts it back"}, nil
	}
	return gravest(resources.ComputeStatuses(ctx, o.client, members, time.Now()))
}

func gravest(results []resources.StatusResult) (status.Report, error) {
	worst := status.Report{Status: status.Active, Message: fmt.Sprintf("all %d objects are active", len(results))}
	for _, result := range results {
		if result.Err != nil {
			return status.Report{}, result.Err
		}
		if slices.Index(gravity, result.Report.Status) > slices.Index(gravity, worst.Status) {
			worst = result.Report
			worst.Message = fmt.Sprintf("%s: %s", result.ID, worst.Message)
		}
	}
	return worst, nil
}
