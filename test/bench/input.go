package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
)

// definitionsPerChart keeps a release of large CRDs within the 1 MiB of the Secret that records it.
const definitionsPerChart = 5

// input is one revision of a workload, written down in the forms that the tools read.
type input struct {
	objects batch.Batch
	dir     string
	// json and yaml are files of the whole batch. The libraries read the first, and the commands the second.
	json, yaml string
	// files and charts have the CRDs apart and first, since neither kubectl nor Helm can create one together
	// with its resources. A chart's crds folder would not do: Helm never upgrades or deletes what is in it.
	files, charts []part
}

type part struct {
	path        string
	definitions bool
}

func writeInput(parent string, objects batch.Batch) (*input, error) {
	dir, err := os.MkdirTemp(parent, "input")
	if err != nil {
		return nil, err
	}
	in := &input{objects: objects, dir: dir, json: filepath.Join(dir, "all.json"), yaml: filepath.Join(dir, "all.yaml")}
	definitions, rest := objects.Split()
	first, firstErr := in.addParts("definitions", definitions, definitionsPerChart, true)
	second, secondErr := in.addParts("objects", rest, len(rest), false)
	json, jsonErr := objects.JSON()
	if err := errors.Join(firstErr, secondErr, jsonErr); err != nil {
		return nil, err
	}
	return in, errors.Join(writeFile(in.json, json), writeFile(in.yaml, append(first, second...)))
}

// addParts writes objects as one file and as charts, and returns their YAML.
func (in *input) addParts(name string, objects batch.Batch, perChart int, definitions bool) (all []byte, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	for chunk := range slices.Chunk(objects, perChart) {
		text, err := chunk.YAML()
		if err != nil {
			return nil, err
		}
		chart := filepath.Join(in.dir, fmt.Sprintf("%s-%d", name, len(in.charts)))
		if err := writeChart(chart, text); err != nil {
			return nil, err
		}
		in.charts = append(in.charts, part{chart, definitions})
		all = slices.Concat(all, []byte("---\n"), text)
	}
	file := filepath.Join(in.dir, name+".yaml")
	in.files = append(in.files, part{file, definitions})
	return all, writeFile(file, all)
}

func writeChart(dir string, text []byte) error {
	// Alert rules have templates of their own, which Helm must pass on as they are.
	template := bytes.ReplaceAll(text, []byte("{{"), []byte(`{{"{{"}}`))
	return errors.Join(
		writeFile(filepath.Join(dir, "Chart.yaml"), []byte("apiVersion: v2\nversion: 1.0.0\nname: bench\n")),
		writeFile(filepath.Join(dir, "templates", "all.yaml"), template),
	)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
