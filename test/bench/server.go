package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// serverCPU returns the processor time that the API server has used. It is 0 on a system without /proc.
func (l *lab) serverCPU() time.Duration {
	const tick, userField = 10 * time.Millisecond, 13
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", l.plane.APIServerPID()))
	var user, system time.Duration
	if fields := strings.Fields(string(stat)); len(fields) > userField+1 {
		_, _ = fmt.Sscan(fields[userField]+" "+fields[userField+1], &user, &system) // What cannot be read stays 0.
	}
	return (user + system) * tick
}

// awaitQuiet waits until the API server is idle. It goes on working for seconds after a CRD
// is written or deleted, which would count against whatever step comes next.
func (l *lab) awaitQuiet(ctx context.Context) error {
	const period = 150 * time.Millisecond
	last := l.serverCPU()
	return wait.PollUntilContextTimeout(ctx, period, time.Minute, false, func(context.Context) (bool, error) {
		before := last
		last = l.serverCPU()
		return last-before <= period/5, nil
	})
}
