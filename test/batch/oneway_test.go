package batch_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// This file tests the undo of writes that cannot be wholly taken back.

func TestUndoDoesNotRunAFinishedJobAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(job("migrate", "v1"), strings.Replace(job("unfinished", "v1"), "spec: {", "spec: {suspend: true, ", 1)), applier.Wait(true))
	s.Via.Reset()
	queue := applier.New(applier.Recreate(true), applier.InOrder(true))
	queue.Delete(s.Read(job("unfinished", "v1"))...)
	queue.Apply(s.Read(job("migrate", "hold"), refused)...)
	result, err := s.Run(queue)
	wasUndone(t, result, err)
	Same(t, "item", result.Items[1].Action, applier.Undone)
	Mentions(t, errors.New(result.Items[1].Message), "had finished", "not made again")
	s.Absent("job/migrate")
	s.Present("job/unfinished")
	Same(t, "creates of Jobs", len(s.Via.Requests().Where(writeOf("create", "jobs"))), 2)
}

func TestUndoOfANewStorageVersionRestoresTheRest(t *testing.T) {
	t.Parallel()
	s := New(t)
	const crd = "customresourcedefinition/gadgets.$NS.test"
	s.Apply(CRD(AnySpec))
	next := strings.Replace(CRD("{type: object}"), "storage: true", "storage: false", 1)
	next = strings.Replace(next, "versions: [", "versions: [{name: v3, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, ", 1)
	_, err := s.Try(Join(WithMetadata(next, "labels: {a: new}"), refused))
	Mentions(t, err, "partly applied", "version v3 stays")
	s.Expect(crd, "{range .spec.versions[*]}{.name} {.served} {.storage}, {end}{.metadata.labels}", "v1 true true, v2 true false, v3 false false, ")
	s.Expect(crd, "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.x-kubernetes-preserve-unknown-fields}", "true")
}

func TestUndoRestoresAllButAFieldThatChangesOneWay(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(WithMetadata(ConfigMap("c", "a: same"), "labels: {tier: old}"))
	_, err := s.Try(Join(WithMetadata(immutable(ConfigMap("c", "a: same")), "labels: {tier: new}"), refused))
	Mentions(t, err, "partly applied", "restored except for immutable")
	s.Expect("configmap/c", "{.metadata.labels.tier} {.immutable}", "old true")
}

func TestUndoNamesTheClaimThatAScaleDownDestroyed(t *testing.T) {
	t.Parallel()
	for policy, destroys := range map[string]bool{"Delete": true, "Retain": false} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			set := func(replicas string) string {
				return Workload("StatefulSet", "db", "replicas: "+replicas+", podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenScaled: "+policy+"}, "+
					"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]", "")
			}
			s.Apply(set("2"))
			s.Await("statefulset/db", "{.status.replicas}", "2")
			s.Via.SetHook(proxy.Nth(1, writeOf("create", "deployments"), func(proxy.Request) proxy.Action {
				if awaitAbsent(t, s, "pod/db-1"); destroys {
					awaitAbsent(t, s, "persistentvolumeclaim/data-db-1")
				}
				return proxy.Pass()
			}))
			_, err := s.Try(Join(set("1"), refused), applier.InOrder(true))
			s.Expect("statefulset/db", "{.spec.replicas}", "2")
			Same(t, "partial", errors.Is(err, applier.ErrPartial) && errors.Is(err, resources.ErrHoldsData), destroys)
			Same(t, "names the claim", strings.Contains(err.Error(), "/data-db-1"), destroys)
			Same(t, "names the other", strings.Contains(err.Error(), "/data-db-0"), false)
		})
	}
}
