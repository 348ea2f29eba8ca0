package canary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/tree"
)

// TemplateOf returns the digest of a workload's pod template. It leaves out nulls, which
// depend on the server's version, and on whether the answer came as JSON or as protobuf.
func TemplateOf(workload tree.Object) string {
	return Digest(withoutNulls(tree.At(workload, "spec", "template")))
}

// IsOnTrial reports whether a workload has the template that the canary tries.
// A stored digest may also be that of the server's JSON with its nulls.
func (s State) IsOnTrial(workload tree.Object) bool {
	isStored := func(form tree.Object) bool { return Digest(form) == s.Template }
	return TemplateOf(workload) == s.Template || slices.ContainsFunc(jsonForms(tree.Map(workload, "spec", "template")), isStored)
}

// jsonForms returns the ways in which servers write a template. Before Kubernetes 1.34, each metadata has a null creationTimestamp.
func jsonForms(template tree.Object) []tree.Object {
	forms := []tree.Object{template}
	var typed corev1.PodTemplateSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(template, &typed) == nil {
		encoded, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&typed)
		if err == nil && tree.Equal(withoutNulls(encoded), withoutNulls(template)) { // The Go type has lost no field.
			forms = append(forms, encoded)
		}
	}
	for _, form := range forms {
		forms = append(forms, withNullTimestamps(form))
	}
	return forms
}

func withNullTimestamps(template tree.Object) tree.Object {
	volumes := slices.Clone(tree.List(template, "spec", "volumes"))
	for i, entry := range volumes {
		if volume, _ := entry.(tree.Object); tree.Map(volume, "ephemeral", "volumeClaimTemplate") != nil {
			volumes[i] = tree.With(volume, nil, "ephemeral", "volumeClaimTemplate", "metadata", "creationTimestamp")
			template = tree.With(template, volumes, "spec", "volumes")
		}
	}
	return tree.With(template, nil, "metadata", "creationTimestamp")
}

func withoutNulls(value any) any {
	switch value := value.(type) {
	case tree.Object:
		out := make(tree.Object, len(value))
		for name, member := range value {
			if member != nil {
				out[name] = withoutNulls(member)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, entry := range value {
			out[i] = withoutNulls(entry)
		}
		return out
	}
	return value
}
