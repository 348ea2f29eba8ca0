package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/resources"
)

// A set keeps the values and the policies of its chart in a Secret that is a member. So an undo or a rollback brings the earlier ones back.

const valuesKey, policiesKey = "values.json", "policies.json"

// chartInput is what a run gives its chart, and the next one may reuse.
type chartInput struct {
	// values is JSON.
	values   []byte
	policies []string
	// hasRelease is true if a record of Helm's has been found.
	hasRelease bool
}

func (in chartInput) secret(set string) *resources.Object[*corev1.Secret] {
	data := map[string][]byte{valuesKey: in.values}
	if len(in.policies) > 0 {
		data[policiesKey], _ = json.Marshal(in.policies) // Strings cannot fail.
	}
	return resources.New(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "davit-set-" + set + ".values"}, Data: data})
}

// helmArguments is what follows -- on the command line.
type helmArguments struct {
	// values holds the flags that give values, and rest all but those of them that read a file, which may be a pipe.
	values, rest []string
	reuses       bool
	resets       bool
}

func splitHelmArguments(args []string) (split helmArguments) {
	readsFile := map[string]bool{"-f": true, "--values": true, "--set-file": true, "--set": false, "--set-string": false, "--set-json": false, "--set-literal": false}
	for len(args) > 0 {
		taken, isValue, isFile := args[:1], false, false
		for flag, reads := range readsFile {
			if hasValue, isFlag := matchFlag(args[0], flag); isFlag {
				if isValue, isFile = true, reads; !hasValue {
					taken = args[:min(2, len(args))]
				}
			}
		}
		if args = args[len(taken):]; isValue {
			split.values = append(split.values, taken...)
		}
		switch {
		case taken[0] == "--reuse-values" || taken[0] == "--reset-then-reuse-values":
			split.reuses = true
		case taken[0] == "--reset-values":
			split.resets = true
		case !isFile:
			split.rest = append(split.rest, taken...)
		}
	}
	return split
}

// input starts a take-over from the release's values, also when it is repeated. Any other run that gives no values reuses the set's.
func (r *chartRun) input(ctx context.Context, args helmArguments) (in chartInput, err error) {
	stored := chartInput{}.secret(r.flags.set)
	readErr := stored.Get(ctx, r.cluster.Client, resources.Namespace(r.cluster.namespace))
	isStored, reuses, takesOver := readErr == nil, args.reuses || len(args.values) == 0, slices.Contains(r.flags.takeOver, "helm")
	if !isStored && !errors.Is(readErr, jujuerrors.NotFound) {
		return in, fmt.Errorf("reading the set's values: %w", readErr)
	}
	if policies := stored.Value.Data[policiesKey]; policies != nil && json.Unmarshal(policies, &in.policies) != nil {
		return in, fmt.Errorf("%s: its policies are damaged", stored.ID())
	}
	var release helmRelease
	if takesOver || r.isUpgrade && !isStored {
		if release, err = findHelmRelease(ctx, r.cluster, r.flags.set); err != nil {
			return in, err
		}
	}
	switch in.hasRelease = release.exists; {
	case args.resets:
	case reuses && isStored && (!release.exists || release.isRetired):
		in.values = stored.Value.Data[valuesKey]
	case release.exists && (takesOver || reuses):
		in.values = release.values
	case reuses && r.isUpgrade:
		return in, fmt.Errorf("set %s was not made from a chart, so it has no values to reuse; give them after --, or --reset-values for the chart's own", r.flags.set)
	}
	if len(args.values) > 0 {
		in.values, err = r.helm.merge(ctx, in.values, args.values)
	}
	if in.values = bytes.TrimSpace(in.values); slices.Contains([]string{"", "null"}, string(in.values)) {
		in.values = []byte("{}")
	}
	return in, err
}

// merge has Helm put its flags on top of some values, by a dry run of an empty chart. Only Helm knows all that they mean.
func (h *helm) merge(ctx context.Context, values []byte, flags []string) ([]byte, error) {
	chart := filepath.Join(h.folder, "empty")
	file, err := h.flagFor(values)
	if err = errors.Join(err, os.Mkdir(chart, 0o700), os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("apiVersion: v2\nname: empty\nversion: 1.0.0\n"), 0o600)); err != nil {
		return nil, err
	}
	out, err := h.run(ctx, "install", slices.Concat([]string{"--dry-run=client", "--output=json", file}, flags, []string{"--", "davit-values", chart})...)
	if err != nil {
		return nil, err
	}
	var release struct {
		Config json.RawMessage `json:"config"`
	}
	if json.Unmarshal(out, &release) != nil {
		return nil, errors.New("helm install has not answered in JSON")
	}
	return release.Config, nil
}

// flagFor returns the flag that gives Helm some values, which may be nil.
func (h *helm) flagFor(values []byte) (string, error) {
	path := filepath.Join(h.folder, valuesKey)
	return "--values=" + path, os.WriteFile(path, values, 0o600)
}
