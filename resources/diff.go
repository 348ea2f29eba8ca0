package resources

import (
	"cmp"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/diff"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// Diff returns a unified diff of Before and After as YAML, or "" when they are
// the same. It leaves out status, server metadata, davit's bookkeeping, and the
// defaults of a new object. It masks what [Masked] does. A [TakeOver] shows as a comment that names the field managers.
func (c Change) Diff() string { return c.diffOf(c.compared()) }

// FoldedDiff is [Change.Diff] with the schemas of a CRD folded. Each path that is added or removed has one line, and so
// has each type, default or rule that changes. Descriptions are only counted.
func (c Change) FoldedDiff() string { return c.diffOf(diff.FoldSchemas(c.compared())) }

// compared returns the two sides of a diff.
func (c Change) compared() (before, after tree.Object) {
	if c.Action == Unchanged {
		return nil, nil
	}
	return secret.MaskDigests(contentOf(c.Before), contentOf(cmp.Or(c.shown, c.After)))
}

func contentOf(obj *unstructured.Unstructured) tree.Object {
	if obj == nil {
		return nil
	}
	return schema.Content(obj.Object)
}

func (c Change) diffOf(before, after tree.Object) string {
	named := c.After
	if named == nil {
		named = c.Before
	}
	if before == nil && after == nil || named == nil {
		return ""
	}
	name := ID{Kind: named.GetKind(), Namespace: named.GetNamespace(), Name: named.GetName()}.String()
	return diff.Unified(name+" (live)", name+" (result)", managerComment(c.oldManagers)+asYAML(before), managerComment(c.newManager)+asYAML(after))
}

func managerComment(managers string) string {
	if managers == "" {
		return ""
	}
	return "# managed by " + managers + "\n"
}

// asYAML does not go through JSON, as Kubernetes' own library does, since that refuses or alters text with control characters.
func asYAML(obj tree.Object) string {
	if obj == nil {
		return ""
	}
	text, _ := yaml.Marshal(obj) // Every tree can be encoded.
	return string(text)
}

// Masked returns a copy of an object that is fit to print. A Secret's values are masked, also in annotations that may hold
// a copy or a digest of them. So is the digest in any object's annotation whose name says that it is one, as a chart's checksum/secret does.
func Masked(obj *unstructured.Unstructured) *unstructured.Unstructured {
	if obj == nil {
		return nil
	}
	return wrap(secret.ForDisplay(obj.Object))
}
