package canary_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/tree"
)

func TestATemplateIsTheSameInEachFormThatAServerAnswersWith(t *testing.T) {
	const template = `{"spec": {"template": {"metadata": {STAMP "labels": {"a": "b"}}, "spec": {
		"containers": [{"name": "app", "image": "IMAGE", "resources": {}}],
		"volumes": [{"name": "p", "projected": {SOURCES "defaultMode": 420}},
			{"name": "e", "ephemeral": {"volumeClaimTemplate": {"metadata": {STAMP "labels": {"c": "d"}}, "spec": {"resources": {}}}}}]}}}}`
	forms := map[string][2]string{
		"protobuf":         {"", ""},
		"JSON":             {"", `"sources": null,`},
		"JSON before 1.34": {`"creationTimestamp": null,`, `"sources": null,`},
	}
	daemonSet := func(form, image string) tree.Object {
		ds, err := tree.Decode([]byte(strings.NewReplacer("STAMP", forms[form][0], "SOURCES", forms[form][1], "IMAGE", image).Replace(template)))
		if err != nil {
			t.Fatal(err)
		}
		return ds
	}
	for written := range forms {
		ds := daemonSet(written, "app:v1")
		for _, digest := range []string{canary.TemplateOf(ds), canary.Digest(tree.At(ds, "spec", "template"))} {
			state := canary.State{Template: digest}
			for read := range forms {
				if !state.IsOnTrial(daemonSet(read, "app:v1")) {
					t.Errorf("a template that was stored from %s is not found in %s", written, read)
				}
				if state.IsOnTrial(daemonSet(read, "app:v2")) {
					t.Errorf("another image in %s passes for the template from %s", read, written)
				}
				if state.IsOnTrial(tree.With(daemonSet(read, "app:v1"), "x", "spec", "template", "spec", "newerField")) {
					t.Errorf("a field that the Go type lacks goes unseen in %s", read)
				}
			}
		}
	}
}
