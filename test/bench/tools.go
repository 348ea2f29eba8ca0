package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/bench/internal/batch"
	"github.com/davit-k8s/davit/test/harness"
)

// tool is one way to apply and delete a batch.
type tool struct {
	name, title string
	// program returns the path of the tool's program, which it builds or installs if need be.
	program func(context.Context) (string, error)
	// commands returns the arguments of each run of the program that a step takes.
	commands func(job) [][]string
	// library means that the program times itself. Any other is timed from start to exit.
	library bool
	peer    bool
	// pollsDiscovery adds to a create the time until the new kinds are served.
	pollsDiscovery bool
	// source is the folder of one of davit's own programs, and commit is empty unless it is a baseline.
	source, commit string
}

func (t tool) String() string { return t.name }

// job is one step for one tool.
type job struct {
	step       step
	kubeconfig string
	// input is what to apply or delete. previous is what the cluster holds, or nil.
	input, previous *input
	// profile is the prefix of the profiles to write, or "".
	profile string
}

var (
	davit = tool{
		name: "davit", title: "davit library", source: "test/bench/cmd/davitlib",
		program: built("cmd/davitlib"), commands: libraryArgs, library: true,
	}
	davitCommand = tool{name: "davit-command", title: "davit command", source: "cmd/davit", program: davitProgram, commands: davitArgs}
	davitSet     = tool{name: "davit-set", title: "davit command with a set", source: "cmd/davit", program: davitProgram, commands: davitSetArgs}
	floor        = tool{name: "floor", title: "floor", program: built("cmd/floor"), commands: libraryArgs, library: true}

	// --openapi-patch=false computes patches from the compiled-in types, and so saves reading schemas.
	kubectlClient = tool{
		name: "kubectl-client", title: "kubectl client-side", peer: true,
		program: controlplane.Kubectl, commands: kubectlArgs("--openapi-patch=false"), pollsDiscovery: true,
	}
	kubectlServer = tool{
		name: "kubectl-server", title: "kubectl server-side", peer: true,
		program: controlplane.Kubectl, commands: kubectlArgs("--server-side", "--force-conflicts"), pollsDiscovery: true,
	}

	tools = []tool{
		davit, davitCommand, davitSet, floor, kubectlClient, kubectlServer,
		{name: "helm", title: "Helm", program: controlplane.Helm, commands: helmArgs, peer: true},
		{name: "flux", title: "Flux ssa", program: built("peers/flux"), commands: libraryArgs, library: true, peer: true},
		{name: "cli-utils", title: "cli-utils", program: built("peers/cliutils"), commands: libraryArgs, library: true, peer: true},
	}
)

func libraryArgs(j job) [][]string {
	args := []string{"-kubeconfig", j.kubeconfig, "-objects", j.input.json, "-profile", j.profile}
	if j.step == remove {
		args = append(args, "-delete")
	}
	if j.previous != nil {
		args = append(args, "-previous", j.previous.json)
	}
	return [][]string{args}
}

// davitArgs gives the command no option.
func davitArgs(j job) [][]string {
	if j.step == remove {
		return [][]string{{"delete", "-f", j.input.yaml}}
	}
	return [][]string{{"apply", "-f", j.input.yaml}}
}

// davitSetArgs names a set, which brings a Lease and a journal.
func davitSetArgs(j job) [][]string {
	set := []string{"--set", setName, "--namespace", batch.Namespace}
	if j.step == remove {
		return [][]string{append([]string{"delete"}, set...)}
	}
	return [][]string{append([]string{"apply", "-f", j.input.yaml}, set...)}
}

const setName = "bench"

// kubectlArgs runs kubectl with a warm discovery cache, no validation and no compression. The CRDs go
// apart and first only if their objects are in the batch. It has no option for concurrency or protobuf. Nor has it one for its throttle, but
// that never binds, because each object gets a client of its own.
func kubectlArgs(mode ...string) func(job) [][]string {
	apply := func(file string) []string {
		return append([]string{"apply", "--disable-compression", "--validate=false", "-f", file}, mode...)
	}
	return func(j job) (commands [][]string) {
		switch {
		case j.step == create && j.input.objects.HasCustomResources():
			for _, p := range j.input.files {
				commands = append(commands, apply(p.path))
			}
		case j.step == remove:
			args := []string{"delete", "--disable-compression", "--wait=false"}
			for _, p := range slices.Backward(j.input.files) {
				args = append(args, "-f", p.path)
			}
			commands = append(commands, args)
		default:
			commands = append(commands, apply(j.input.yaml))
		}
		return commands
	}
}

// helmArgs runs Helm with a warm discovery cache, no throttle, no validation, no hooks, one revision of
// history, and no waiting but for new CRDs. It applies server-side, its default, which takes fewer
// requests than client-side. It has no option for concurrency or protobuf.
func helmArgs(j job) (commands [][]string) {
	common := []string{"--namespace", batch.Namespace, "--qps=-1", "--burst-limit=-1", "--no-hooks"}
	apply := slices.Concat(common, []string{"--disable-openapi-validation", "--skip-schema-validation", "--take-ownership"})
	for _, chart := range j.input.charts {
		release := filepath.Base(chart.path)
		switch {
		case j.step == remove:
			commands = slices.Insert(commands, 0, append([]string{"uninstall", release}, common...))
		case j.step != create:
			commands = append(commands, append([]string{"upgrade", release, chart.path, "--history-max=1"}, apply...))
		case chart.definitions:
			commands = append(commands, append([]string{"install", release, chart.path, "--wait"}, apply...))
		default:
			commands = append(commands, append([]string{"install", release, chart.path}, apply...))
		}
	}
	return commands
}

func davitProgram(context.Context) (string, error) {
	return harness.BuildDavit()
}

// built builds the program in a folder of the benchmark into bin/bench, where Go leaves it alone while it is up to date.
func built(folder string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		root, err := controlplane.SourceDir(ctx)
		if err != nil {
			return "", err
		}
		name := filepath.Base(folder)
		path := filepath.Join(root, "bin", "bench", name)
		cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, ".")
		cmd.Dir = filepath.Join(root, "test", "bench", folder)
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return path, nil
	}
}
