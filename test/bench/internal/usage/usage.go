// Package usage says what a process, or a span of one, cost. It needs a Unix system.
package usage

import (
	"runtime"
	"syscall"
	"time"
)

// Usage is the cost of some work.
type Usage struct {
	Wall time.Duration
	// CPU is user and system time, over all threads.
	CPU time.Duration
	// PeakBytes is the largest resident set of the whole process.
	PeakBytes int64
}

// Of reads the kernel's account of a process that ran for wall.
func Of(account *syscall.Rusage, wall time.Duration) Usage {
	unit := int64(1024)
	if runtime.GOOS == "darwin" {
		unit = 1
	}
	return Usage{Wall: wall, CPU: cpu(account), PeakBytes: account.Maxrss * unit}
}

// Span runs work, and returns the wall time and this process's CPU time meanwhile.
func Span(work func() error) (Usage, error) {
	var before, after syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &before); err != nil {
		return Usage{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return Usage{}, err
	}
	wall := time.Since(start)
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &after)
	return Usage{Wall: wall, CPU: cpu(&after) - cpu(&before)}, err
}

func cpu(account *syscall.Rusage) time.Duration {
	return time.Duration(account.Utime.Nano() + account.Stime.Nano())
}
