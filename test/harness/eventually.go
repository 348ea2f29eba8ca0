package harness

import (
	"testing"
	"time"
)

// Timeout bounds each wait and each command. It is long because it only matters to a test that fails.
const Timeout = 90 * time.Second

const (
	firstPoll   = 10 * time.Millisecond
	slowestPoll = 200 * time.Millisecond
)

// Eventually waits until check returns nil. After [Timeout] it fails the test with what, which states
// the awaited fact, and check's last error. check runs on the caller's goroutine.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s until %s: %v", Timeout, what, err)
		}
		time.Sleep(pause)
	}
}
