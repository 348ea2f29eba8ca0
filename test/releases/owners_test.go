package releases_test

import (
	"fmt"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

const ownerNames = "{.metadata.ownerReferences[*].name}"

func TestAControllerInAnotherNamespaceDoesNotOwnTheHistory(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	s.Apply(WithMetadata(ConfigMap("controller", ""), "namespace: "+far))
	withoutNamespace := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Name: "controller", UID: s.Get("configmap/" + far + "/controller").GetUID(), Controller: true}
	_, err := s.Try(WithMetadata(secret("child", "x"), "namespace: "+far), app, history, withoutNamespace)
	Must(t, err)
	s.Expect(parent, ownerNames, "")
	s.Expect("secret/davit-set-app.v1-1", ownerNames, "")
}

func TestAClusterScopedControllerThatTheMembersNameOwnsTheHistory(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	reference := fmt.Sprintf("{apiVersion: v1, kind: Namespace, name: %s, uid: %s, controller: true}", far, s.Get("namespace/"+far).GetUID())
	s.Apply(WithMetadata(secret("child", "x"), "namespace: "+far+", ownerReferences: ["+reference+"]"), app, history)
	s.Expect(parent, ownerNames, far)
	s.Expect("secret/davit-set-app.v1-1", ownerNames, far)
}

func TestAControllerThatHasAdoptedTheLastMemberDoesNotOwnTheHistory(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(ConfigMap("adopter", ""))
	s.Apply(secret("child", "x"), app, history)
	s.Edit("secret/child", fmt.Sprintf("{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: adopter, uid: %s, controller: true}]}}", s.Get("configmap/adopter").GetUID()))
	_, err := s.Run(applier.New(), app, applier.AllowEmpty(true))
	Must(t, err)
	s.Expect(parent, ownerNames, "")
	s.Expect("secret/davit-set-app.v1-1", ownerNames, "")
}

func TestARevisionDoesNotKeepTheControllerOfARunThatWasUndone(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(ConfigMap("controller", ""))
	s.Apply(release(1), app, history)
	owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "controller", UID: s.Get("configmap/controller").GetUID(), Controller: true}
	_, err := s.Try(Join(release(2), refused), app, owner)
	Mentions(t, err, "spec.replicas")
	s.Apply(release(3), app)
	s.Expect("secret/davit-set-app.v2-1", ownerNames, "")
}
