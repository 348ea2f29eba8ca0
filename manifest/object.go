package manifest

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/document"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// object is one object as it was declared.
type object struct {
	fields map[string]any
	source *source
}

// id returns the identity that the object declares, as far as it does.
func (o *object) id() resources.ID {
	t, meta := typeOf(o.fields), metadataOf(o.fields)
	id := resources.ID{Kind: t.kind, Namespace: text(meta, "namespace"), Name: text(meta, "name")}
	if group, _, ok := strings.Cut(t.apiVersion, "/"); ok {
		id.Group = group
	}
	return id
}

// subject names the object in an error, as in "Deployment shop/web".
func (o *object) subject() string {
	id := o.id()
	name := id.Name
	if name != "" && id.Namespace != "" {
		name = id.Namespace + "/" + name
	}
	return strings.TrimSpace(id.Kind + " " + name)
}

// check returns the object's problems. First it removes the metadata of an
// exported object that would act as a precondition.
func (o *object) check() []problem {
	if advice := o.otherToolsFile(); advice != "" {
		return []problem{{message: advice}}
	}
	delete(metadataOf(o.fields), "resourceVersion")
	delete(metadataOf(o.fields), "uid")
	problems := o.checkIdentity()
	identity := len(problems)
	found := map[bool]int{} // by whether the field is unknown
	for _, p := range schema.Check(o.fields) {
		isRepeat := slices.ContainsFunc(problems[:identity], func(known problem) bool { return known.field == p.Field })
		if !isRepeat && found[p.Unknown] <= document.MaxProblems {
			found[p.Unknown]++
			problems = append(problems, problem{field: p.Field, message: p.Message, unknown: p.Unknown})
		}
	}
	return problems
}

// otherToolsFile explains a document that is input for Kustomize or Helm.
func (o *object) otherToolsFile() string {
	id := o.id()
	base := strings.ToLower(filepath.Base(o.source.file))
	base = strings.TrimSuffix(base, filepath.Ext(base))
	switch {
	case id.Group == "kustomize.config.k8s.io",
		id.Kind == "Kustomization" && o.fields["apiVersion"] == nil && id.Name == "",
		id.Kind == "" && base == "kustomization":
		return "this is a kustomization, not an object; build it with kubectl kustomize and read the output"
	case id.Kind == "" && (base == "chart" || base == "values"):
		return "this looks like part of a Helm chart, not an object; render the chart with helm template and read the output"
	case o.fields["apiVersion"] == nil && o.fields["kind"] == nil && o.fields["metadata"] == nil:
		return "not a Kubernetes object: it has no apiVersion, kind or metadata"
	}
	return ""
}

func (o *object) checkIdentity() []problem {
	var problems []problem
	add := func(field, message string) {
		if message != "" {
			problems = append(problems, problem{field: field, message: message})
		}
	}
	add("apiVersion", checkAPIVersion(o.fields["apiVersion"]))
	add("kind", checkRequired(o.fields["kind"]))
	switch meta := metadataOf(o.fields); {
	case meta == nil && o.fields["metadata"] != nil:
		add("metadata", "must be a mapping")
	case isUnset(meta["name"]) && !isUnset(meta["generateName"]):
		add("metadata.name", "required; with only generateName, every apply would create another object")
	default:
		add("metadata.name", checkRequired(meta["name"]))
	}
	return problems
}

func checkRequired(value any) string {
	if isUnset(value) {
		return "required"
	}
	if _, ok := value.(string); !ok {
		return "must be a string; put it in quotes"
	}
	return ""
}

func checkAPIVersion(value any) string {
	apiVersion, _ := value.(string)
	if apiVersion == "" {
		return checkRequired(value)
	}
	if parts := strings.Split(apiVersion, "/"); len(parts) > 2 || slices.Contains(parts, "") {
		return "must be a version or a group and a version, such as v1 or apps/v1"
	}
	return ""
}

// resource hands the object's fields over to a resource, sparing the copy that
// resources.New would make of them.
func (o *object) resource() resources.Resource {
	resource := resources.New(&unstructured.Unstructured{})
	resource.Value.Object = o.fields
	resource.SetSource(o.source)
	return resource
}

func isUnset(value any) bool { return value == nil || value == "" }

// text returns a field if it is a string, and else "".
func text(fields map[string]any, key string) string {
	s, _ := fields[key].(string)
	return s
}

func metadataOf(fields map[string]any) map[string]any {
	meta, _ := fields["metadata"].(map[string]any)
	return meta
}

// isLocalConfig is true for input to a tool such as kpt or Kustomize, which is not meant for a cluster.
func isLocalConfig(fields map[string]any) bool {
	value := tree.At(fields, "metadata", "annotations", "config.kubernetes.io/local-config")
	return value != nil && value != "false" && value != false
}
