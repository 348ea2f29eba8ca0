package batch_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

const ownerUIDs = "{.metadata.ownerReferences[*].uid}"

func TestUndoBringsOwnersBackBeforeTheirDependants(t *testing.T) {
	t.Parallel()
	// The last object is deleted after all others. Each owner is deleted with, before or after the Secrets.
	for object, owner := range map[string]string{
		"configmap/owner":  ConfigMap("owner", ""),
		"deployment/owner": Workload("Deployment", "owner", "replicas: 0", ""),
		"limitrange/owner": "{apiVersion: v1, kind: LimitRange, metadata: {name: owner}, spec: {limits: []}}",
	} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			base := Join(ConfigMap("stays", ""), owner, ownNamespace)
			s.Apply(base, app)
			dependants := []string{base}
			for i := range 3 {
				dependants = append(dependants, WithMetadata(secret(fmt.Sprint("s", i), "x"), ownedBy(s, object)))
			}
			s.Apply(Join(dependants...), app)
			s.Apply(Join(append(dependants, WithMetadata(secret("grandchild", "x"), ownedBy(s, "secret/s0")))...), app)

			refuseDelete(s, s.Namespace+"-own", func() {})
			result, err := s.Try(ConfigMap("stays", ""), app, applier.AllowDataLoss(true))
			wasUndone(t, result, err)
			letControllersAct(t, s)
			for i := range 3 {
				s.Expect(fmt.Sprint("secret/s", i), ownerUIDs+" {.data.key}", uidOf(s, object)+" eA==")
			}
			s.Expect("secret/grandchild", ownerUIDs, uidOf(s, "secret/s0"))
		})
	}
}

func TestUndoBringsBackWhatTheCollectorTookFirst(t *testing.T) {
	t.Parallel()
	for name, waitsForCollector := range map[string]bool{"collected": true, "racing the collector": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(ConfigMap("owner", ""), ConfigMap("last", "")))
			owned := func(name string) string { return WithMetadata(secret(name, "x"), ownedBy(s, "configmap/owner")) }
			s.Apply(Join(owned("found-absent"), owned("never-reached")))
			queue := applier.New(applier.InOrder(true), applier.OnProgress(func(i applier.Item) {
				if waitsForCollector && i.ID.Name == "owner" && i.Action == resources.Deleted {
					awaitAbsent(t, s, "secret/found-absent", "secret/never-reached")
				}
			}))
			queue.Delete(s.Read(ConfigMap("owner", ""), secret("found-absent", ""), ConfigMap("last", ""), secret("never-reached", ""))...)
			refuseDelete(s, "last", func() {})
			result, err := s.Run(queue)
			wasUndone(t, result, err)
			letControllersAct(t, s)
			for _, name := range []string{"found-absent", "never-reached"} {
				s.Expect("secret/"+name, ownerUIDs+" {.data.key}", uidOf(s, "configmap/owner")+" eA==")
			}
		})
	}
}

func TestAnObjectWhoseOwnerCannotComeBackIsKeptAndReported(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("top", ""), ConfigMap("last", "")))
	s.Create(WithMetadata(ConfigMap("middle", ""), ownedBy(s, "configmap/top")))
	s.Apply(WithMetadata(secret("leaf", "x"), ownedBy(s, "configmap/middle")))
	queue := applier.New(applier.InOrder(true))
	queue.Delete(s.Read(secret("leaf", ""), ConfigMap("top", ""), ConfigMap("last", ""))...)
	refuseDelete(s, "last", func() { awaitAbsent(t, s, "configmap/middle") })
	_, err := s.Run(queue)
	Mentions(t, err, "partly applied", "/leaf", "without its owner ConfigMap middle")
	letControllersAct(t, s)
	s.Present("secret/leaf")
}

func TestDependantsOutliveTheRecreateOfTheirOwner(t *testing.T) {
	t.Parallel()
	s := New(t)
	owner := func(value string) string { return immutable(ConfigMap("owner", "a: "+value)) }
	s.Apply(owner("one"))
	opts := []applier.Option{applier.Recreate(true), applier.Conflicts(resources.FailOnConflict), applier.Owner{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "owner", UID: types.UID(uidOf(s, "configmap/owner")),
	}}
	release := func(value string) string {
		return Join(quota("pods: '9'"), secret("unchanged", "x"), secret("changed", value), owner(value), Workload("Deployment", "web", "replicas: 0", ""))
	}
	dependants := []string{"resourcequota/quota", "secret/unchanged", "secret/changed", "deployment/web"}
	s.Apply(release("one"), opts...)
	uids := map[string]string{}
	for _, object := range dependants {
		uids[object] = uidOf(s, object)
	}
	survived := func() {
		t.Helper()
		letControllersAct(t, s)
		for _, object := range dependants {
			s.Expect(object, "{.metadata.uid} "+ownerUIDs, uids[object]+" "+uidOf(s, "configmap/owner"))
		}
	}

	result, err := s.Try(release("two"), opts...)
	Must(t, err)
	Same(t, "the owner", Actions(result)["owner"], resources.Recreated)
	survived()

	t.Log("the option's UID is out of date now, and still means that owner")
	s.Apply(release("two"), opts...)
	survived()

	result, err = s.Try(Join(release("three"), refused), opts...)
	wasUndone(t, result, err)
	survived()
	s.Expect("configmap/owner", "{.data.a}", "two")
	s.Expect("secret/changed", "{.data.key}", "dHdv")
}

func TestAnAppliedObjectOutlivesTheDeleteOfItsOwner(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("owner", ""), secret("stays", "x")))
	s.Edit("secret/stays", "{metadata: {"+ownedBy(s, "configmap/owner")+"}}")
	queue := applier.New()
	queue.Apply(s.Read(secret("stays", "x"))...)
	queue.Delete(s.Read(ConfigMap("owner", ""))...)
	result, err := s.Run(queue)
	Must(t, err)
	Mentions(t, errors.New(strings.Join(result.Warnings, "\n")), "/stays: no longer owned by ConfigMap")
	letControllersAct(t, s)
	s.Present("secret/stays")
}

func TestARestoredTokenSecretStays(t *testing.T) {
	t.Parallel()
	for name, inOrder := range map[string]bool{"in stages": false, "the account first": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			doomed := Join(account("robot"), token("robot-token", "robot"), quota("pods: '1'"))
			const accountUID = `{.metadata.annotations.kubernetes\.io/service-account\.uid}`
			s.Apply(doomed)
			s.Await("secret/robot-token", accountUID, uidOf(s, "serviceaccount/robot"))
			void := s.Field("secret/robot-token", "{.data.token}")
			queue := applier.New(applier.InOrder(inOrder))
			queue.Delete(s.Read(doomed)...)
			refuseDelete(s, "quota", func() {})
			result, err := s.Run(queue)
			wasUndone(t, result, err)
			letControllersAct(t, s)
			s.Expect("secret/robot-token", accountUID, uidOf(s, "serviceaccount/robot"))
			if s.Field("secret/robot-token", "{.data.token}") == void {
				t.Error("it holds the token of the old account, which the server no longer accepts")
			}
		})
	}
}

func TestADependantGetsBackAnOwnerThatTheCollectorTook(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("top", ""), ConfigMap("last", "")))
	s.Apply(WithMetadata(ConfigMap("middle", ""), ownedBy(s, "configmap/top")))
	s.Apply(WithMetadata(secret("leaf", "x"), ownedBy(s, "configmap/middle")))
	queue := applier.New(applier.InOrder(true))
	queue.Delete(s.Read(secret("leaf", ""), ConfigMap("top", ""), ConfigMap("last", ""), ConfigMap("middle", ""))...)
	refuseDelete(s, "last", func() { awaitAbsent(t, s, "configmap/middle") })
	result, err := s.Run(queue)
	wasUndone(t, result, err)
	letControllersAct(t, s)
	s.Expect("secret/leaf", ownerUIDs, uidOf(s, "configmap/middle"))
	s.Expect("configmap/middle", ownerUIDs, uidOf(s, "configmap/top"))
}
