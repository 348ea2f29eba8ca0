package controller_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

const parent = "configmap/davit-set-shop"

// newController creates a Secret that stands for a custom resource, and returns it as an option and as a reference.
func newController(s *Story, name string) (applier.Owner, string) {
	s.Create(secret(name))
	uid := s.Get("secret/" + name).GetUID()
	return applier.Owner{APIVersion: "v1", Kind: "Secret", Namespace: s.Namespace, Name: name, UID: uid, Controller: true, BlockOwnerDeletion: true},
		fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: Secret, name: %s, uid: %s, controller: true}]", name, uid)
}

// declarations are the two ways to give members a controller.
var declarations = map[string]func(s *Story, names ...string) (string, []applier.Option){
	"by the option": func(s *Story, names ...string) (string, []applier.Option) {
		owner := applier.Owner{APIVersion: "v1", Kind: "Secret", Namespace: s.Namespace, Name: "owner", UID: s.Get("secret/owner").GetUID(), Controller: true}
		return configMaps("labels: {}", names), []applier.Option{applier.Set("shop"), owner}
	},
	"by the caller": func(s *Story, names ...string) (string, []applier.Option) {
		reference := fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: Secret, name: owner, uid: %s, controller: true}]", s.Get("secret/owner").GetUID())
		return configMaps(reference, names), []applier.Option{applier.Set("shop")}
	},
}

func configMaps(metadata string, names []string) string {
	var documents []string
	for _, name := range names {
		documents = append(documents, WithMetadata(ConfigMap(name, ""), metadata))
	}
	return Join(documents...)
}

func TestAMemberWithTheSetsOwnControllerIsPrunedAndDeleted(t *testing.T) {
	t.Parallel()
	for name, declare := range declarations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			newController(s, "owner")
			documents, opts := declare(s, "a", "b")
			s.Apply(documents, opts...)
			s.Expect("configmap/a", "{.metadata.ownerReferences[*].controller}", "true")

			documents, opts = declare(s, "a")
			Same(t, "the prune", summary(s.Apply(documents, opts...)), "ConfigMap a unchanged, ConfigMap b deleted")

			// As the command would, with no owner and another field manager.
			_, err := s.Run(applier.New(applier.Set("shop"), applier.DeleteSet(true), applier.FieldManager("someone")))
			Must(t, err)
			s.Absent("configmap/a", "configmap/b", parent)
		})
	}
}

func TestTheParentAndTheRevisionsGoWithTheControllerOfEveryMember(t *testing.T) {
	t.Parallel()
	for name, declare := range declarations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			newController(s, "owner")
			s.Apply(ConfigMap("a", ""), applier.Set("shop"), applier.History(3)) // a revision from before it had an owner
			documents, opts := declare(s, "a")
			s.Apply(documents, opts...)
			s.Expect(parent, "{.metadata.ownerReferences[*].controller}", "")

			Same(t, "the owner and the revisions", len(s.List("secrets")), 3)

			s.Remove("secret/owner")

			harness.Eventually(t, "nothing is left", func() error {
				if left := append(s.List("configmaps"), s.List("secrets")...); len(left) != 1 { // the root certificate
					return fmt.Errorf("there are %v", left)
				}
				return nil
			})
		})
	}
}

func TestTheParentOutlivesAControllerThatOwnsOnlySome(t *testing.T) {
	t.Parallel()
	s, set := New(t), applier.Set("shop")
	owner, reference := newController(s, "owner")
	const owners = "{.metadata.ownerReferences[*].name}"
	s.Apply(ConfigMap("a", ""), set, owner)
	s.Expect("configmap/a", "{.metadata.ownerReferences[*].blockOwnerDeletion}", "true")
	s.Expect(parent, owners, "owner")

	elsewhere := WithMetadata(ConfigMap("b", ""), "namespace: "+s.NewNamespace())
	s.Apply(Join(ConfigMap("a", ""), elsewhere), set, owner)
	s.Expect(parent, owners, "")

	s.Apply(WithMetadata(ConfigMap("a", ""), reference), set)
	s.Expect(parent, owners, "owner")

	owner.Controller = false
	s.Apply(ConfigMap("a", ""), set, owner)
	s.Expect(parent, owners, "")

	owner.Controller = true
	s.Apply(Join(secret("owner"), ConfigMap("a", "")), set, owner)
	s.Expect(parent, owners, "")
}

func TestAFailedRunLeavesTheParentWithItsOwner(t *testing.T) {
	t.Parallel()
	s, set := New(t), applier.Set("shop")
	first, _ := newController(s, "first")
	second, _ := newController(s, "second")
	s.Apply(ConfigMap("a", ""), set, first)

	_, err := s.Try(Join(ConfigMap("a", ""), Service("bad", "ports: [{port: 0}]")), set, second)

	Mentions(t, err, "Service")
	s.Expect(parent, "{.metadata.ownerReferences[*].name}", "first")
}

func TestAMemberThatAnotherControllerHasAdoptedIsKept(t *testing.T) {
	t.Parallel()
	s, set := New(t), applier.Set("shop")
	plain, promoted := newController(s, "plain")
	_, adopter := newController(s, "adopter")
	plain.Controller = false
	s.Apply(Join(ConfigMap("a", ""), ConfigMap("adopted", ""), ConfigMap("promoted", "")), set, plain)
	s.Edit("configmap/adopted", "{metadata: {"+adopter+"}}")
	s.Patch("configmap/promoted", types.MergePatchType, "{metadata: {"+promoted+"}}")

	Same(t, "the result", summary(s.Apply(ConfigMap("a", ""), set, plain)), "ConfigMap a unchanged, ConfigMap adopted kept, ConfigMap promoted kept")
}
