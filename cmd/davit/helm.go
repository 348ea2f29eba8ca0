package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

// helm runs the Helm on the PATH for one release, in davit's cluster and namespace and with its identity.
type helm struct {
	release string
	// connection holds the flags that say where, and as whom.
	connection []string
	stdin      io.Reader
	// log takes what Helm says beside its output when it succeeds.
	log io.Writer
	// folder is for the files that Helm reads and writes, which hold Secrets. Only its owner may enter it.
	folder string
}

func (a *app) newHelm(release, namespace string) (h *helm, err error) {
	h = &helm{release: release, connection: []string{"--namespace=" + namespace}, stdin: a.stdin, log: io.Discard}
	add := func(flag string, values ...string) {
		for _, value := range slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" }) {
			h.connection = append(h.connection, flag+"="+value)
		}
	}
	overrides := a.connection.overrides
	add("--kubeconfig", a.connection.kubeconfig)
	add("--kube-context", overrides.CurrentContext)
	add("--kube-as-user", overrides.AuthInfo.Impersonate)
	add("--kube-as-group", overrides.AuthInfo.ImpersonateGroups...)
	if a.verbose {
		h.log = a.progress
	}
	h.folder, err = os.MkdirTemp("", "davit-chart-")
	return h, err
}

func (h *helm) close() { _ = os.RemoveAll(h.folder) }

// helmError is a failure of Helm's, in its own words.
type helmError struct{ command, stderr string }

func (e *helmError) Error() string { return "helm " + e.command + " has failed:\n" + e.stderr }

// run returns the output of one of Helm's commands.
func (h *helm) run(ctx context.Context, command string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "helm", slices.Concat(strings.Fields(command), h.connection, args)...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = h.stdin, &stderr, time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_KUBE") }) // Those would choose another cluster.
	out, err := cmd.Output()
	switch _, hasExited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case hasExited:
		return nil, &helmError{command, cmp.Or(strings.TrimSpace(stderr.String()), err.Error())}
	case err != nil:
		return nil, fmt.Errorf("--chart needs Helm 3 or 4: %w", err)
	}
	_, _ = io.WriteString(h.log, escapeLines(stderr.String()))
	return out, nil
}

// reservedHelmFlags would make Helm look at another cluster or release than davit does, or render only a part.
var reservedHelmFlags = []string{
	"--namespace", "-n", "--kubeconfig", "--kube-context", "--kube-apiserver", "--kube-token", "--kube-as-user", "--kube-as-group",
	"--show-only", "-s", "--output-dir", "--release-name", "--dry-run", "--hide-secret", "--is-upgrade", "--name-template", "--generate-name", "-g",
}

// matchFlag reports whether an argument is a flag, and whether it holds its value as in --flag=value or -fvalue.
func matchFlag(arg, flag string) (hasValue, isFlag bool) {
	rest, hasPrefix := strings.CutPrefix(arg, flag)
	isShort := !strings.HasPrefix(flag, "--")
	return rest != "", hasPrefix && (rest == "" || strings.HasPrefix(rest, "=") || isShort)
}

func hasFlag(args []string, flag string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		_, isFlag := matchFlag(arg, flag)
		return isFlag
	})
}

// rendering is what a chart declares.
type rendering struct {
	// crds are the objects of its folders crds, and templates all others.
	crds, templates []resources.Resource
}

// crdsFolder matches the path of a file in the folder crds of a chart or of a subchart.
var crdsFolder = regexp.MustCompile(`^[^/]+/(charts/[^/]+/)*crds/`)

// render has Helm write its output to files. It then does not build the objects, which would fail for a kind that the chart has yet to install.
func (h *helm) render(ctx context.Context, chart string, args []string, isUpgrade bool) (r rendering, err error) {
	output, err := os.MkdirTemp(h.folder, "output-")
	if err != nil {
		return r, err
	}
	own := []string{"--dry-run=server", "--include-crds", "--output-dir=" + output, "--is-upgrade=" + strconv.FormatBool(isUpgrade)}
	version, err := h.run(ctx, "version", "--short")
	if err != nil {
		return r, err
	}
	if bytes.HasPrefix(version, []byte("v3.")) {
		if own = append(own, "--validate"); hasFlag(args, "--post-renderer") { // Only that flag gives it the server's capabilities.
			return r, errors.New("--post-renderer needs Helm 4, since Helm 3 would pass it over")
		}
	}
	if _, err := h.run(ctx, "template", slices.Concat(own, args, []string{"--", h.release, chart})...); err != nil {
		return r, err
	}
	files := map[bool][]string{}
	err = fs.WalkDir(os.DirFS(output), ".", func(path string, entry fs.DirEntry, err error) error {
		if isCRD := crdsFolder.MatchString(path); err == nil && !entry.IsDir() {
			files[isCRD] = append(files[isCRD], path)
		}
		return err
	})
	var crdsErr, templatesErr error
	r.crds, crdsErr = readRendered(output, files[true])
	r.templates, templatesErr = readRendered(output, files[false])
	return r, errors.Join(err, crdsErr, templatesErr)
}

func readRendered(folder string, paths []string) ([]resources.Resource, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	objects, err := manifest.ReadFS(os.DirFS(folder), paths)
	if errors.Is(err, manifest.ErrNoObjects) {
		return nil, nil
	}
	return objects, err
}
