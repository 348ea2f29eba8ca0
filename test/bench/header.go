package main

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const method = `
The tools take turns on one control plane: etcd without fsync and the API server, on the clients' machine.
No controllers run, so nothing else writes the objects or takes the cores. A command is timed from start to
exit. A library is timed from parsed objects to its answer, with a new client for each step; its peak memory
is that of its whole process. Loopback times are taken with no proxy, and their requests and bytes in one
more run through one. After every step, the objects are compared with those declared and those that the
other tools left.
`

// versionSource says how to learn a tool's version: from a module in its program, or by running that.
type versionSource struct {
	module string
	args   []string
}

var versionSources = map[string]versionSource{
	floor.name:         {module: "k8s.io/client-go"},
	kubectlClient.name: {args: []string{"version", "--client"}},
	kubectlServer.name: {args: []string{"version", "--client"}},
	"helm":             {args: []string{"version", "--short"}},
	"flux":             {module: "github.com/fluxcd/pkg/ssa"},
	"cli-utils":        {module: "sigs.k8s.io/cli-utils"},
}

func (l *lab) printHeader(ctx context.Context, w io.Writer) error {
	server, err := l.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	command := "make bench"
	if len(l.options.args) > 0 {
		command += " ARGS='" + strings.Join(l.options.args, " ") + "'"
	}
	rows := [][]string{
		{"Command", "`" + command + "`"},
		{"Repeats", fmt.Sprintf("%d, and %d for a peer", l.options.repeats, min(l.options.repeats, l.options.peerRepeats))},
		{"Hardware", hardware()},
		{"Go", runtime.Version()},
		{"Kubernetes", server.GitVersion},
	}
	for _, t := range l.options.tools {
		version, err := l.version(ctx, t)
		if err != nil {
			return fmt.Errorf("finding the version of %s: %w", t, err)
		}
		rows = append(rows, []string{t.title, version})
	}
	fmt.Fprint(w, "# Benchmark\n", method)
	printTable(w, "This run", []string{"Item", "Value"}, rows)
	return nil
}

func (l *lab) version(ctx context.Context, t tool) (string, error) {
	source, ok := versionSources[t.name]
	if !ok {
		return cmp.Or(t.commit, checkout(ctx)), nil
	}
	if source.module != "" {
		return moduleVersion(l.programs[t.name], source.module)
	}
	out, err := l.output(ctx, t, l.kubeconfig(false), slices.Concat([]string{l.programs[t.name]}, source.args))
	line, _, _ := strings.Cut(string(out), "\n")
	return strings.TrimPrefix(line, "Client Version: "), err
}

func moduleVersion(program, module string) (string, error) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", err
	}
	for _, dependency := range info.Deps {
		if dependency.Path == module {
			return module + " " + dependency.Version, nil
		}
	}
	return "", fmt.Errorf("%s does not use %s", program, module)
}

func checkout(ctx context.Context) string {
	out, err := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output()
	if err != nil {
		return "this checkout"
	}
	return strings.TrimSpace(string(out))
}

// hardware leaves out what the system does not tell.
func hardware() string {
	facts := []string{fmt.Sprintf("%d cores", runtime.NumCPU()), procField("/proc/cpuinfo", "model name")}
	if kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(procField("/proc/meminfo", "MemTotal"), " kB"), 64); err == nil {
		facts = append(facts, fmt.Sprintf("%.0f GiB", kibibytes/mebibyte))
	}
	facts = append(facts, runtime.GOOS+"/"+runtime.GOARCH)
	return strings.Join(where(facts, func(fact string) bool { return fact != "" }), ", ")
}

func procField(file, name string) string {
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
