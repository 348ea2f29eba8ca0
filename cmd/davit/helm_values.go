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
	"strings"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/resources"
)

// A set keeps the values of its chart in a Secret that is a member. So an undo or a rollback brings the earlier values back.

const valuesKey = "values.json"

func valuesSecret(set string, values []byte) *resources.Object[*corev1.Secret] {
	return resources.New(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "davit-set-" + set + ".values"}, Data: map[string][]byte{valuesKey: values}})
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
			if _, hasValue, isFlag := cutFlag(args[0], flag); isFlag {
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

// values returns the values of a run as JSON, or nil if it has none.
func (h *helm) values(ctx context.Context, c cluster, args helmArguments, takesOver bool) (values []byte, err error) {
	stored := valuesSecret(h.release, nil)
	switch err := stored.Get(ctx, c.Client, resources.Namespace(c.namespace)); {
	case args.resets:
	case err == nil && (args.reuses || len(args.values) == 0):
		values = stored.Value.Data[valuesKey]
	case errors.Is(err, jujuerrors.NotFound) && takesOver:
		if values, err = h.valuesOfRelease(ctx); err != nil {
			return nil, err
		}
	case err != nil && !errors.Is(err, jujuerrors.NotFound):
		return nil, fmt.Errorf("reading the set's values: %w", err)
	}
	if len(args.values) > 0 {
		values, err = h.merge(ctx, values, args.values)
	}
	if values = bytes.TrimSpace(values); slices.Contains([]string{"", "null", "{}"}, string(values)) {
		return nil, err
	}
	return values, err
}

func (h *helm) valuesOfRelease(ctx context.Context) ([]byte, error) {
	values, err := h.run(ctx, "get values", "--output=json", "--", h.release)
	if failure, ok := errors.AsType[*helmError](err); ok && strings.Contains(failure.stderr, "release: not found") {
		return nil, nil
	}
	return values, err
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
