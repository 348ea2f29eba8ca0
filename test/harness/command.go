package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/controlplane"
)

// Command is a run of a client program in a clean environment, with an empty home folder.
type Command struct {
	// Program is the program's path. The default is davit, built from the checkout.
	Program string
	// Kubeconfig is the value of KUBECONFIG, which is unset if this is empty.
	Kubeconfig string
	Args       []string
	Stdin      string
	// Env holds more variables, as NAME=value.
	Env []string
	// Dir is the working directory. The default is the test's.
	Dir string
}

// Result is what a command did.
type Result struct {
	Command        string
	Stdout, Stderr string
	// Code is the exit code, or -1 if a signal ended the command.
	Code int
	// CPU is the processor time that it used.
	CPU time.Duration
}

// Process is a command that has started. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Davit runs davit to its end. A non-zero exit is a result, and does not fail the test.
func Davit(t testing.TB, kubeconfig string, args ...string) Result {
	t.Helper()
	return Command{Kubeconfig: kubeconfig, Args: args}.Run(t)
}

// Kubectl runs kubectl as [Davit] runs davit.
func Kubectl(t testing.TB, kubeconfig string, args ...string) Result {
	t.Helper()
	program, err := controlplane.Kubectl(t.Context())
	must(t, err)
	return Command{Program: program, Kubeconfig: kubeconfig, Args: args}.Run(t)
}

// Run runs the command to its end. It fails the test only if that takes longer than [Timeout].
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Start starts the command and returns at once.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	if c.Program == "" {
		var err error
		c.Program, err = BuildDavit()
		must(t, err)
	}
	p := &Process{t: t, cmd: exec.Command(c.Program, c.Args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = c.Dir, append(controlplane.CleanEnvironment(t.TempDir(), c.Kubeconfig), c.Env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(c.Stdin), &p.stdout, &p.stderr
	p.cmd.WaitDelay = cleanupTimeout
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // The outcome is in ProcessState.
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p
}

// Signal sends the process a signal. It may be called from any goroutine, such as a proxy hook's.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Errorf("sending %v to %s: %v", signal, p.cmd, err)
	}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string {
	return p.stdout.String()
}

// Stderr returns the standard error so far.
func (p *Process) Stderr() string {
	return p.stderr.String()
}

// Wait waits for the process to end. After [Timeout] it fails the test.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.kill()
		p.t.Fatalf("still running after %s: %s", Timeout, p.result())
	}
	return p.result()
}

func (p *Process) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

func (p *Process) result() Result {
	command := strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " ")
	state := p.cmd.ProcessState
	return Result{Command: command, Stdout: p.Stdout(), Stderr: p.Stderr(), Code: state.ExitCode(), CPU: state.UserTime() + state.SystemTime()}
}

// MustSucceed fails the test unless the command exited with 0, and returns the result.
func (r Result) MustSucceed(t testing.TB) Result {
	t.Helper()
	if r.Code != 0 {
		t.Fatal(r)
	}
	return r
}

// String returns the command, its exit code and all it printed, for a failure message.
func (r Result) String() string {
	return fmt.Sprintf("%s: exit %d\nstdout:\n%s\nstderr:\n%s", r.Command, r.Code, r.Stdout, r.Stderr)
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
