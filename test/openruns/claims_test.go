package openruns_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// storing returns a StatefulSet of one pod with a claim template of a size.
func storing(size string) string {
	return annotated(Workload("StatefulSet", "db", "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: $NS-true, "+
		"accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]", ""), "update: recreate-orphan")
}

// withClaims installs a StatefulSet of 1Gi whose first claim is in use, and whose others are of ordinals that are scaled away.
// The third has a class that does not allow expansion, the fourth is larger, and the last is another StatefulSet's.
func withClaims(t *testing.T) *Story {
	t.Helper()
	s := New(t)
	for _, expands := range []bool{true, false} {
		s.Create(fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-%t}, provisioner: a.test, allowVolumeExpansion: %[1]t}", expands))
	}
	claims := []struct{ name, class, size string }{
		{"data-db-0", "true", "1Gi"}, {"data-db-1", "true", "1Gi"}, {"data-db-2", "false", "1Gi"}, {"data-db-3", "true", "5Gi"}, {"data-db-4-0", "true", "1Gi"},
	}
	for _, c := range claims {
		common := "storageClassName: $NS-" + c.class + ", accessModes: [ReadWriteOnce], "
		s.Create("{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-" + c.name + "}, spec: {" + common +
			"capacity: {storage: " + c.size + "}, csi: {driver: a.test, volumeHandle: $NS-" + c.name + "}, claimRef: {namespace: $NS, name: " + c.name + "}}}")
		s.Create("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + c.name + "}, spec: {" + common +
			"volumeName: $NS-" + c.name + ", resources: {requests: {storage: " + c.size + "}}}}")
	}
	for _, c := range claims {
		s.Await("persistentvolumeclaim/"+c.name, "{.status.phase}", "Bound")
	}
	s.Apply(storing("1Gi"), app)
	return s
}

const (
	asInstalled = "1Gi: 1Gi 1Gi 1Gi 5Gi 1Gi"
	asGrown     = "2Gi: 2Gi 2Gi 1Gi 5Gi 1Gi"
)

// storage gives the size of the template, and then those of the claims.
func storage(s *Story) string {
	sizes := []string{s.Field("statefulset/db", "{..requests.storage}") + ":"}
	for _, claim := range s.List("persistentvolumeclaims") {
		sizes = append(sizes, s.FieldOf(&claim, "{.spec.resources.requests.storage}"))
	}
	return strings.Join(sizes, " ")
}

func isOfClaims(r proxy.Request) bool { return r.Resource == "persistentvolumeclaims" }

func TestALargerClaimTemplateGrowsTheClaims(t *testing.T) {
	t.Parallel()
	s := withClaims(t)
	p := start(t, s)
	warnings := func(result applier.Result) {
		t.Helper()
		Same(t, "the action", result.Items[0].Action, resources.Recreated)
		Same(t, "the warnings", s.Expand(strings.Join(result.Items[0].Change.Warnings, "\n")), s.Expand(
			"PersistentVolumeClaim $NS/data-db-0 grows from 1Gi to 2Gi, which cannot be undone\n"+
				"PersistentVolumeClaim $NS/data-db-1 grows from 1Gi to 2Gi, which cannot be undone\n"+
				"PersistentVolumeClaim $NS/data-db-2 stays at 1Gi and does not grow to 2Gi, since its storage class does not allow expansion"))
	}
	tried := succeeds(t)(p.apply(storing("2Gi"), applier.DryRun(true)))
	warnings(tried)
	Same(t, "after a dry run", storage(s), asInstalled)

	warnings(succeeds(t)(p.apply(storing("2Gi"), applier.Expect(tried.Plan))))
	Same(t, "the storage", storage(s), asGrown)

	s.Via.Reset()
	s.Quietly(func() { succeeds(t)(p.apply(storing("2Gi"))) })
	succeeds(t)(p.apply(storing("1Gi")))
	Same(t, "with a smaller template", storage(s), "1Gi: 2Gi 2Gi 1Gi 5Gi 1Gi")
	Same(t, "the requests for claims", s.Via.Requests().Where(isOfClaims).String(), "")
}

func TestARefusedClaimStopsTheRecreateBeforeAnyGrows(t *testing.T) {
	t.Parallel()
	s := withClaims(t)
	uid := s.Field("statefulset/db", "{.metadata.uid}")
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Name == "data-db-1" }, proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := start(t, s).apply(storing("2Gi"))
	isUndone(t, err, "StatefulSet", "data-db-1")
	Same(t, "the storage", storage(s), asInstalled)
	s.Expect("statefulset/db", "{.metadata.uid}", uid)
}

func TestAFailedRunSaysThatClaimsHaveGrown(t *testing.T) {
	t.Parallel()
	s := withClaims(t)
	_, err := start(t, s).apply(Join(storing("2Gi"), annotated(refused, "step: '1'")))
	isPartial(t, err, "data-db-0", "data-db-1", "cannot shrink")
	if strings.Contains(err.Error(), "data-db-3") {
		t.Errorf("it names a claim that was larger before: %v", err)
	}
	Same(t, "the storage", storage(s), "1Gi: 2Gi 2Gi 1Gi 5Gi 1Gi")

	succeeds(t)(start(t, s).apply(storing("1Gi")))
	isClosed(t, s)
}

func TestAGrowthThatIsKilledIsFinishedOrReported(t *testing.T) {
	t.Parallel()
	again := func(p process) (applier.Result, error) { return p.apply(storing("2Gi")) }
	resume := func(p process) (applier.Result, error) { return p.resume() }
	abort := func(p process) (applier.Result, error) { return p.abort() }
	for name, c := range map[string]struct {
		at        func(proxy.Request) bool
		next      func(process) (applier.Result, error)
		want      string
		isPartial bool
	}{
		"between two claims, and run again":  {writeOfName("data-db-1"), again, asGrown, false},
		"before the create, and resumed":     {writeOf("create", "statefulsets"), resume, asGrown, false},
		"between two claims, and aborted":    {writeOfName("data-db-1"), abort, "1Gi: 2Gi 1Gi 1Gi 5Gi 1Gi", true},
		"before the first claim, and undone": {writeOfName("data-db-0"), abort, asInstalled, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := withClaims(t)
			kill(t, s, c.at, func(p process) { _, _ = again(p) })
			if _, err := c.next(start(t, s)); errors.Is(err, applier.ErrPartial) != c.isPartial || (err != nil) != c.isPartial {
				t.Errorf("got %v", err)
			}
			Same(t, "the storage", storage(s), c.want)
		})
	}
}
