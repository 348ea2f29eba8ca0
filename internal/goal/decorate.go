package goal

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Owner is an owner that an Apply declares. It converts from resources.Owner.
type Owner struct {
	APIVersion, Kind   string
	Namespace, Name    string
	UID                types.UID
	Controller         bool
	BlockOwnerDeletion bool
}

// ID identifies the owner.
func (owner Owner) ID() meta.ID {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return meta.ID{Group: kind.Group, Kind: kind.Kind, Namespace: owner.Namespace, Name: owner.Name}
}

// Reference returns the owner's entry in ownerReferences, without its flags.
func (owner Owner) Reference() tree.Object {
	return tree.Object{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)}
}

// decorate adds to an intent the namespace, labels and owners that the options give.
func (g *Goal) decorate(intent tree.Object) tree.Object {
	if g.ID.Namespace == "" {
		intent = tree.Without(intent, "metadata", "namespace")
	} else if tree.Namespace(intent) == "" {
		intent = tree.With(intent, g.ID.Namespace, "metadata", "namespace")
	}
	for key, value := range g.Labels {
		intent = tree.With(intent, value, "metadata", "labels", key)
	}
	intent = g.withLastingPolicy(intent)
	if g.Policy.Shared || g.Policy.Keep { // It must not go with any one of those who apply it.
		return intent
	}
	for _, owner := range g.Owners {
		isItself := owner.Kind == g.ID.Kind && owner.Name == g.ID.Name && owner.Namespace == g.ID.Namespace
		if owner.Namespace != "" && owner.Namespace != g.ID.Namespace {
			g.Warnings = append(g.Warnings, fmt.Sprintf("%s %s/%s cannot own an object outside its namespace", owner.Kind, owner.Namespace, owner.Name))
		} else if !isItself {
			intent = owner.addTo(intent)
		}
	}
	return intent
}

// withLastingPolicy adds the annotations that have to outlast the option which asks for them.
func (g *Goal) withLastingPolicy(obj tree.Object) tree.Object {
	annotate := func(isLacking bool, key, value string) {
		if isLacking {
			obj = tree.With(obj, value, "metadata", "annotations", key)
		}
	}
	restart := string(g.Policy.Restart)
	annotate(g.Policy.Keep && marks.WhyKept(obj) == "", stored.KeepAnnotation, "true")
	annotate(g.Policy.ForwardOnly && !policy.IsForwardOnly(obj), policy.ForwardOnlyAnnotation, "true")
	annotate(restart != "" && strings.TrimSpace(tree.Annotation(obj, policy.RestartAnnotation)) != restart, policy.RestartAnnotation, restart)
	return obj
}

// addTo declares the owner in an intent. A reference that the intent has already gains the owner's flags.
func (owner Owner) addTo(intent tree.Object) tree.Object {
	references := slices.Clone(tree.List(intent, "metadata", "ownerReferences"))
	i := slices.IndexFunc(references, func(reference any) bool {
		fields, _ := reference.(tree.Object)
		return fields != nil && fields["uid"] == string(owner.UID)
	})
	if i < 0 {
		i, references = len(references), append(references, owner.Reference())
	}
	for flag, isSet := range map[string]bool{"controller": owner.Controller, "blockOwnerDeletion": owner.BlockOwnerDeletion} {
		if isSet {
			references[i] = tree.With(references[i].(tree.Object), true, flag)
		}
	}
	return tree.With(intent, references, "metadata", "ownerReferences")
}
