package controlplane_test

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
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/controlplane"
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
	p, err := controlplane.Start(context.Background(), controlplane.Options{NoControllers: true})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%q %d %d\n", p.Dir(), p.Ports().Etcd, p.Ports().APIServer)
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
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	must(t, errors.Join(err, last))
}

func dial(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	return conn.Close()
}

func leftBehind(ctx context.Context, dir string, ports controlplane.Ports) error {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s exists", dir)
	}
	if dial(ctx, ports.Etcd) == nil || dial(ctx, ports.APIServer) == nil {
		return fmt.Errorf("a program listens on one of %v", ports)
	}
	return nil
}

func TestPlaneSurvivesARestartAndStopsCleanly(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p, err := controlplane.Start(ctx, controlplane.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, p.Stop()) })
	client, err := kubernetes.NewForConfig(p.Config())
	must(t, err)
	namespaces := client.CoreV1().Namespaces()
	create := func(name string) {
		_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
	}
	create("before")

	p.StopAPIServer()
	if dial(ctx, p.Ports().APIServer) == nil {
		t.Error("the stopped API server listens")
	}
	must(t, p.RestartAPIServer(ctx))

	create("after")
	for _, name := range []string{"before", "after"} {
		eventually(t, func() error { return controlplane.NamespaceReady(ctx, client, name) })
	}

	must(t, p.Stop())
	must(t, leftBehind(ctx, p.Dir(), p.Ports()))
	if err := syscall.Kill(-p.ProcessGroup(), 0); !errors.Is(err, syscall.ESRCH) {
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
			var used controlplane.Ports
			if _, err := fmt.Fscanf(bufio.NewReader(output), "%q %d %d", &dir, &used.Etcd, &used.APIServer); err != nil {
				t.Fatalf("the owner ended with %v:\n%s", owner.Wait(), &stderr)
			}
			must(t, dial(t.Context(), used.APIServer))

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
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	port, attempts := taken.Addr().(*net.TCPAddr).Port, 0
	pickPorts := func() (controlplane.Ports, error) {
		free, err := controlplane.FreePorts()
		switch attempts++; attempts {
		case 1:
			free.Etcd = port
		case 2:
			free.APIServer = port
		}
		return free, err
	}

	p, err := controlplane.Start(t.Context(), controlplane.Options{NoControllers: true, PickPorts: pickPorts})
	must(t, err)
	must(t, p.Stop())

	if attempts < 3 {
		t.Errorf("it booted at attempt %d, on a port that was taken", attempts)
	}
}

func TestFailedBootSaysWhyAndLeavesNoData(t *testing.T) {
	_, err := controlplane.Install(t.Context())
	must(t, err)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	_, err = controlplane.Start(ctx, controlplane.Options{APIServerFlags: []string{"--no-such-flag"}})

	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	if entries, err := os.ReadDir(temp); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %v, %v", entries, err)
	}
}
