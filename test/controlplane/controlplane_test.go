package controlplane

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ownerVariable makes the test binary a process that owns a plane.
const ownerVariable = "DAVIT_TEST_OWN_A_PLANE"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) != "" {
		ownAPlane()
	}
	m.Run()
}

// ownAPlane boots a plane, prints where it is, and panics when its input ends.
func ownAPlane() {
	p, err := Start(context.Background(), Options{NoControllers: true})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%q %d %d\n", p.Dir(), p.ports.etcd, p.ports.apiServer)
	_, _ = io.Copy(io.Discard, os.Stdin)
	panic("as a test does when it times out")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(t.Context(), probePeriod, readyTimeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	must(t, errors.Join(err, last))
}

func leftBehind(ctx context.Context, dir string, ports ports) error {
	if exists(dir) {
		return fmt.Errorf("%s exists", dir)
	}
	if dial(ctx, ports.etcd) == nil || dial(ctx, ports.apiServer) == nil {
		return fmt.Errorf("a program listens on one of %v", ports)
	}
	return nil
}

func TestPlaneSurvivesARestartAndStopsCleanly(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p, err := Start(ctx, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, p.Stop()) })
	namespaces := p.client.CoreV1().Namespaces()
	create := func(name string) {
		_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
	}
	create("before")

	p.StopAPIServer()
	if dial(ctx, p.ports.apiServer) == nil {
		t.Error("the stopped API server listens")
	}
	must(t, p.RestartAPIServer(ctx))

	create("after")
	for _, name := range []string{"before", "after"} {
		eventually(t, func() error { return NamespaceReady(ctx, p.client, name) })
	}

	must(t, p.Stop())
	must(t, leftBehind(ctx, p.Dir(), p.ports))
	if err := syscall.Kill(-p.group.leader.cmd.Process.Pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the process group is not empty: %v", err)
	}
}

func TestNothingOutlivesTheOwner(t *testing.T) {
	t.Parallel()
	// A signal goes to the owner's whole process group, as one from a terminal does.
	for name, signal := range map[string]syscall.Signal{"Ctrl-C": syscall.SIGINT, "SIGKILL": syscall.SIGKILL, "panic": 0} {
		t.Run(name, func(t *testing.T) {
			owner := exec.CommandContext(t.Context(), os.Args[0])
			owner.Env = append(os.Environ(), ownerVariable+"=1")
			owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			var stderr strings.Builder
			owner.Stderr = &stderr
			input, err := owner.StdinPipe()
			must(t, err)
			output, err := owner.StdoutPipe()
			must(t, err)
			must(t, owner.Start())
			var dir string
			var used ports
			if _, err := fmt.Fscanf(bufio.NewReader(output), "%q %d %d", &dir, &used.etcd, &used.apiServer); err != nil {
				t.Fatalf("the owner ended with %v:\n%s", owner.Wait(), &stderr)
			}
			must(t, dial(t.Context(), used.apiServer))

			must(t, syscall.Kill(-owner.Process.Pid, signal))
			must(t, input.Close())

			if owner.Wait() == nil {
				t.Fatal("the owner exited normally")
			}
			eventually(t, func() error { return leftBehind(t.Context(), dir, used) })
		})
	}
}

func TestStartTriesAgainWhenAPortIsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", address(0))
	must(t, err)
	defer taken.Close()
	port, attempts := taken.Addr().(*net.TCPAddr).Port, 0
	t.Cleanup(func() { pickPorts = freePorts })
	pickPorts = func() (ports, error) {
		free, err := freePorts()
		switch attempts++; attempts {
		case 1:
			free.etcd = port
		case 2:
			free.apiServer = port
		}
		return free, err
	}

	p, err := Start(t.Context(), Options{NoControllers: true})
	must(t, err)
	must(t, p.Stop())

	if attempts < 3 {
		t.Errorf("it booted at attempt %d, on a port that was taken", attempts)
	}
}

func TestFailedBootSaysWhyAndLeavesNoData(t *testing.T) {
	_, err := Install(t.Context())
	must(t, err)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	_, err = Start(ctx, Options{APIServerFlags: []string{"--no-such-flag"}})

	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	if entries, err := os.ReadDir(temp); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %v, %v", entries, err)
	}
}
