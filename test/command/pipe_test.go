package command_test

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestASecondSignalEndsTheCommandWhileStandardErrorIsFull(t *testing.T) {
	t.Parallel()
	s := New(t)
	unread, full, err := os.Pipe()
	Must(t, err)
	defer unread.Close()
	defer full.Close()
	Must(t, full.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := full.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("filling the pipe: %v", err)
	}
	program, err := harness.BuildDavit()
	Must(t, err)
	cmd := exec.CommandContext(t.Context(), program, "apply", "--set", "app", "-f", file(t, s, Service("web", "clusterIP: None")))
	cmd.Env, cmd.Stderr = controlplane.CleanEnvironment(t.TempDir(), s.Via.Kubeconfig), full
	writing := make(chan struct{})
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.IsWrite() && r.Resource == "services" }, func(proxy.Request) proxy.Action {
		close(writing)
		return proxy.Block(nil)
	}))
	Must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The outcome is in ProcessState.
		close(exited)
	}()
	<-writing
	// Two different signals, since the system may merge two of one kind.
	Must(t, cmd.Process.Signal(os.Interrupt))
	Must(t, cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-exited:
		Same(t, "exit code", cmd.ProcessState.ExitCode(), 130)
	case <-time.After(harness.Timeout):
		t.Fatal("it is still running")
	}
}
