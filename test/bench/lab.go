package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/bench/internal/usage"
	"github.com/davit-k8s/davit/test/proxy"
)

// lab is what all scenarios share: the control plane, the proxy and the programs.
type lab struct {
	options options
	// dir holds the inputs, and a home folder for each tool.
	dir      string
	plane    *controlplane.Plane
	client   kubernetes.Interface
	proxy    *proxy.Proxy
	meter    string
	programs map[string]string // by tool name
	// applications holds what the scenarios of applications have measured so far.
	applications []applicationResults
}

func openLab(ctx context.Context, options options) (*lab, error) {
	l := &lab{options: options, programs: map[string]string{}}
	for _, prepare := range []func(context.Context) error{l.findPrograms, l.makeFolders, l.startPlane, l.warmUp} {
		if err := prepare(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func (l *lab) findPrograms(ctx context.Context) (err error) {
	progress("building the programs")
	for _, t := range append([]tool{floor}, l.options.tools...) { // The floor also cleans up.
		if l.programs[t.name], err = t.program(ctx); err != nil {
			return err
		}
	}
	l.meter, err = built("cmd/meter")(ctx)
	return err
}

func (l *lab) makeFolders(context.Context) (err error) {
	if l.dir, err = os.MkdirTemp("", "davit-bench"); err != nil {
		return err
	}
	for name := range l.programs {
		err = errors.Join(err, os.Mkdir(filepath.Join(l.dir, name), 0o700))
	}
	if l.options.profiles != "" {
		err = errors.Join(err, os.MkdirAll(l.options.profiles, 0o755))
	}
	return err
}

func (l *lab) startPlane(ctx context.Context) (err error) {
	progress("starting the control plane")
	if l.plane, err = controlplane.Start(ctx, controlplane.Options{NoControllers: true}); err != nil {
		return err
	}
	config := l.plane.Config()
	config.DisableCompression = true
	if l.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if l.proxy, err = proxy.Start(l.plane.Config()); err != nil {
		return err
	}
	return controlplane.WriteKubeconfig(l.kubeconfig(true), l.proxy.Config(), "")
}

func (l *lab) close() {
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.plane != nil {
		if err := l.plane.Stop(); err != nil {
			progress("stopping the control plane: " + err.Error())
		}
	}
	os.RemoveAll(l.dir)
}

func (l *lab) kubeconfig(proxied bool) string {
	if proxied {
		return filepath.Join(l.dir, "proxy.kubeconfig")
	}
	return l.plane.Kubeconfig()
}

// perform runs a job to its end. The times of several commands add up, and the peak is their largest.
func (l *lab) perform(ctx context.Context, t tool, j job) (total usage.Usage, err error) {
	for i, args := range t.commands(j) {
		cost, err := l.metered(ctx, t, j.kubeconfig, args)
		if err != nil {
			return total, err
		}
		if t.pollsDiscovery && j.step == create && i == 0 { // which has written the CRDs
			waited, err := awaitKinds(ctx, j)
			if err != nil {
				return total, fmt.Errorf("waiting for the kinds to be served: %w", err)
			}
			total.Wall += waited
		}
		total.Wall += cost.Wall
		total.CPU += cost.CPU
		total.PeakBytes = max(total.PeakBytes, cost.PeakBytes)
	}
	return total, nil
}

func (l *lab) metered(ctx context.Context, t tool, kubeconfig string, args []string) (cost usage.Usage, err error) {
	file := filepath.Join(l.dir, "usage.json")
	out, err := l.output(ctx, t, kubeconfig, append([]string{l.meter, file, l.programs[t.name]}, args...))
	if err != nil {
		return cost, err
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return cost, err
	}
	if err := json.Unmarshal(data, &cost); err != nil || !t.library {
		return cost, err
	}
	var span usage.Usage
	err = json.Unmarshal(out, &span)
	span.PeakBytes = cost.PeakBytes
	return span, err
}

// output runs a command in a tool's own home folder, which keeps its caches from step to step.
func (l *lab) output(ctx context.Context, t tool, kubeconfig string, command []string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = controlplane.CleanEnvironment(filepath.Join(l.dir, t.name), kubeconfig), &stderr
	// In a group of its own, the meter and the tool can be stopped together.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return nil, refusal(strings.ReplaceAll(strings.TrimSpace(stderr.String()), l.dir, ""))
	}
	return out, err
}

// refusal is what a tool that failed printed on its standard error.
type refusal string

func (r refusal) Error() string { return string(r) }

// brief returns the start of the first line that is no warning.
func (r refusal) brief() string {
	for line := range strings.Lines(string(r)) {
		if !strings.HasPrefix(line, "Warning:") {
			return fmt.Sprintf("%.300s", strings.TrimSpace(line))
		}
	}
	return ""
}
