package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	readyTimeout = 3 * time.Minute
	probeTimeout = 2 * time.Second
	probePeriod  = 50 * time.Millisecond
	logTailLines = 15
)

// reaperScript waits for the end of its input, then kills process group $1 and removes folder $2.
// The kernel closes that input when this process dies, so it covers a panic and SIGKILL too.
// A program can still create a file as it dies, hence the second try.
const reaperScript = `trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }`

// processGroup is a set of programs and a temporary folder that end together, with this process at the latest.
type processGroup struct {
	dir       string
	env       []string // beyond HOME and TMPDIR
	leader    *shell   // holds the group's id, so that it is known before a program starts
	reaper    *shell
	processes []*process
	close     func() error
}

func newProcessGroup() (*processGroup, error) {
	leader, err := startShell("read -r _")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "davit-plane-")
	if err != nil {
		leader.release()
		return nil, err
	}
	reaper, err := startShell(reaperScript, strconv.Itoa(leader.cmd.Process.Pid), dir)
	if err != nil {
		leader.release()
		return nil, errors.Join(err, os.Remove(dir))
	}
	g := &processGroup{dir: dir, leader: leader, reaper: reaper}
	g.close = sync.OnceValue(g.end)
	return g, nil
}

func (g *processGroup) end() error {
	for _, p := range g.processes {
		p.kill()
	}
	g.reaper.release()
	g.leader.release()
	return os.RemoveAll(g.dir)
}

// start runs a program with an empty environment, so that no ETCD_* or proxy setting reaches it.
func (g *processGroup) start(program string, args []string) (*process, error) {
	name := filepath.Base(program)
	log, err := os.Create(g.logPath(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = g.dir, log, log
	cmd.Env = append([]string{"HOME=" + g.dir, "TMPDIR=" + g.dir}, g.env...)
	cmd.SysProcAttr = inProcessGroup(g.leader.cmd.Process.Pid)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{name: name, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	g.processes = append(g.processes, p)
	return p, nil
}

// await polls until ready returns nil. It gives up at once when any program of the group has died.
func (g *processGroup) await(ctx context.Context, name string, ready func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, probePeriod, readyTimeout, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		last = ready(ctx)
		return last == nil, g.firstDeath()
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is not ready after %s: %w\n%s", name, readyTimeout, last, g.logTail(name))
	}
	return err
}

func (g *processGroup) firstDeath() error {
	for _, p := range g.processes {
		if !p.died() {
			continue
		}
		tail := g.logTail(p.name)
		if strings.Contains(tail, syscall.EADDRINUSE.Error()) {
			return fmt.Errorf("%s: %w", p.name, errPortTaken)
		}
		return fmt.Errorf("%s ended with %s:\n%s", p.name, p.cmd.ProcessState, tail)
	}
	return nil
}

func (g *processGroup) logPath(name string) string {
	return filepath.Join(g.dir, name+".log")
}

func (g *processGroup) logTail(name string) string {
	log, err := os.ReadFile(g.logPath(name))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

type process struct {
	name   string
	cmd    *exec.Cmd
	exited chan struct{}
	killed bool
}

// kill skips a graceful shutdown, which is slow and would save data that is about to be removed.
func (p *process) kill() {
	p.killed = true
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// died reports whether the process ended by itself.
func (p *process) died() bool {
	select {
	case <-p.exited:
		return !p.killed
	default:
		return false
	}
}

// shell is a script that waits for the end of its input. It leads a process group of its own, so that a
// signal to this process's group, as from Ctrl-C, does not reach it.
type shell struct {
	cmd   *exec.Cmd
	input io.Closer
}

func startShell(script string, args ...string) (*shell, error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "davit-plane"}, args...)...)
	cmd.SysProcAttr = inProcessGroup(0)
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &shell{cmd: cmd, input: input}, cmd.Start()
}

// release ends the shell's input and waits for it. Its exit status says nothing: read fails at the end of input.
func (s *shell) release() {
	_ = s.input.Close()
	_ = s.cmd.Wait()
}
