package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// ProgramsVariable names the environment variable for a folder that holds the programs.
	ProgramsVariable = "DAVIT_TEST_PROGRAMS"
	// VersionVariable names the environment variable for the Kubernetes version: 1.29, 1.34 or 1.37.
	VersionVariable = "DAVIT_TEST_KUBERNETES"
)

const (
	// builtVersion is the version of k8s.io/kubernetes in programs/go.mod.txt.
	builtVersion = "1.37.2"
	helmVersion  = "4.2.0"
)

// release is a Kubernetes version and the way to get it.
type release struct {
	version string
	conda   bool
}

// Install returns the folder that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
//
// That is $DAVIT_TEST_PROGRAMS, if set. Otherwise $DAVIT_TEST_KUBERNETES picks the version: 1.29 and
// 1.34 come from conda-forge through micromamba, and 1.37 is built with Go, which takes minutes. The
// default is 1.34 if micromamba is on the PATH, and else 1.37. Each is installed once, under davit-test
// in the user's cache folder, with a notice on standard error. Processes may call this at the same time.
func Install(ctx context.Context) (string, error) {
	dir := os.Getenv(ProgramsVariable)
	if dir == "" {
		return installRelease(ctx)
	}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if _, ok := provided(name); !ok {
			return "", fmt.Errorf("%s is %s, which has no program %s", ProgramsVariable, dir, name)
		}
	}
	return filepath.Abs(dir)
}

// Kubectl returns the path of kubectl: the one in $DAVIT_TEST_PROGRAMS, or else one that it installs as
// [Install] does. Run it with [CleanEnvironment].
func Kubectl(ctx context.Context) (string, error) {
	if path, ok := provided("kubectl"); ok {
		return path, nil
	}
	dir, err := installRelease(ctx)
	return filepath.Join(dir, "kubectl"), err
}

// Helm returns the path of helm: the one in $DAVIT_TEST_PROGRAMS, or else one that it installs on first
// use, from conda-forge or with Go. Run it with [CleanEnvironment].
func Helm(ctx context.Context) (string, error) {
	if path, ok := provided("helm"); ok {
		return path, nil
	}
	dir, err := cached(ctx, "helm-"+helmVersion, func(dir string) error {
		if hasMicromamba() {
			return installFromConda(ctx, dir, "kubernetes-helm="+helmVersion)
		}
		return buildHelm(ctx, dir)
	})
	return filepath.Join(dir, "bin", "helm"), err
}

// CleanEnvironment returns the environment for a client program that must see nothing of the user's:
// no kubeconfig, cache, plugin or proxy. home should be an empty folder. An empty kubeconfig leaves
// KUBECONFIG unset.
func CleanEnvironment(home, kubeconfig string) []string {
	env := []string{"HOME=" + home, "TMPDIR=" + home, "PATH=/usr/bin:/bin"}
	if kubeconfig != "" {
		env = append(env, "KUBECONFIG="+kubeconfig)
	}
	return env
}

// SourceDir returns the folder of davit's root module. The working directory must be in the checkout.
func SourceDir(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/davit-k8s/davit")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("finding davit's source: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

func provided(name string) (string, bool) {
	dir := os.Getenv(ProgramsVariable)
	path, err := filepath.Abs(filepath.Join(dir, name))
	if dir == "" || err != nil {
		return "", false
	}
	_, err = exec.LookPath(path)
	return path, err == nil
}

func chooseRelease(minor string, micromamba bool) (release, error) {
	switch {
	case minor == "1.29":
		return release{version: "1.29.4", conda: true}, nil
	case minor == "1.34", minor == "" && micromamba:
		return release{version: "1.34.3", conda: true}, nil
	case minor == "1.37", minor == "":
		return release{version: builtVersion}, nil
	}
	return release{}, fmt.Errorf("%s is %q: want 1.29, 1.34 or 1.37", VersionVariable, minor)
}

func installRelease(ctx context.Context) (string, error) {
	r, err := chooseRelease(os.Getenv(VersionVariable), hasMicromamba())
	if err != nil {
		return "", err
	}
	dir, err := cached(ctx, "kubernetes-"+r.version, func(dir string) error {
		if r.conda {
			return installFromConda(ctx, dir, "kubernetes-server="+r.version, "kubernetes-client="+r.version, "etcd")
		}
		return buildKubernetes(ctx, dir)
	})
	if err != nil && r.conda {
		return "", fmt.Errorf("installing Kubernetes %s (%s=1.37 needs only Go): %w", r.version, VersionVariable, err)
	}
	return filepath.Join(dir, "bin"), err
}

func hasMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

func installFromConda(ctx context.Context, dir string, packages ...string) error {
	notice("installing %s from conda-forge", strings.Join(packages, ", "))
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	return runInstaller(exec.CommandContext(ctx, "micromamba", append(args, packages...)...))
}

func buildKubernetes(ctx context.Context, dir string) error {
	source := filepath.Join(dir, "source")
	if err := writeProgramsModule(source); err != nil {
		return err
	}
	notice("building Kubernetes %s and etcd with Go; this takes about 15 CPU-minutes, once", builtVersion)
	// Without a version stamp, kubectl cannot parse the server's version.
	parts := strings.Split(builtVersion, ".")
	stamp := fmt.Sprintf("-s -w -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", builtVersion, parts[0], parts[1])
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags", stamp, "-o", filepath.Join(dir, "bin")+"/", "./etcd", "tool")
	cmd.Dir = source
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	return runInstaller(cmd)
}

func buildHelm(ctx context.Context, dir string) error {
	notice("building Helm %s with Go; this takes minutes, once", helmVersion)
	cmd := exec.CommandContext(ctx, "go", "install", "helm.sh/helm/v4/cmd/helm@v"+helmVersion)
	cmd.Env = append(cmd.Environ(), "GOBIN="+filepath.Join(dir, "bin"))
	return runInstaller(cmd)
}

func runInstaller(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func notice(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "controlplane: "+format+"\n", args...)
}
