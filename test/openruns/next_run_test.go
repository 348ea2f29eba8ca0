package openruns_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func version(tag string) string { return Join(ConfigMap("settings", "version: "+tag), web(tag)) }

func isAt(t *testing.T, s *Story, tag string) {
	t.Helper()
	Same(t, "the versions", s.Field("configmap/settings", "{.data.version}")+" "+imageOf(s, "deployment/web"), tag+" "+tag)
}

func killInWait(t *testing.T, s *Story, documents string) {
	t.Helper()
	kill(t, s, after(writeOf("patch", "deployments")), func(p process) { _, _ = p.apply(documents, waits) })
}

func TestBothAttemptsAtABadUpgradeAreUndone(t *testing.T) {
	t.Parallel()
	for name, again := range map[string]func(process) (applier.Result, error){
		"the same declarations": func(p process) (applier.Result, error) { return p.apply(version("missing"), waits) },
		"without their wait":    func(p process) (applier.Result, error) { return p.apply(version("missing")) },
		"resume":                func(p process) (applier.Result, error) { return p.resume() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			succeeds(t)(start(t, s).apply(version("v1"), waits, applier.History(5)))
			killInWait(t, s, version("missing"))
			result, err := again(start(t, s))
			isUndone(t, err, "web:missing")
			Same(t, "the actions", fmt.Sprint(Actions(result)), "map[settings:undone web:undone]")
			isAt(t, s, "v1")
			Same(t, "the history", outcomes(t, s), "1 succeeded, 2 undone")
			isClosed(t, s)
		})
	}
}

func TestOtherDeclarationsCloseAnOpenRunOnlyIfTheySucceed(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := start(t, s)
	succeeds(t)(p.apply(version("v1"), waits, applier.History(9)))
	killInWait(t, s, Join(version("v2"), secret("added", "x")))

	_, err := p.apply(version("missing"), waits)
	isPartial(t, err, "web:missing", "has an open run")
	isAt(t, s, "v2")
	s.Present("secret/added")

	t.Log("an abort undoes every run that is open")
	killInWait(t, s, version("v3"))
	succeeds(t)(p.abort())
	isAt(t, s, "v1")
	s.Absent("secret/added")
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 undone, 3 undone, 4 undone")
	isClosed(t, s)

	killInWait(t, s, Join(version("v2"), secret("added", "x")))
	succeeds(t)(p.apply(version("v3")))
	s.Absent("secret/added")
	isClosed(t, s)
	if _, err := p.abort(); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("got %v", err)
	}
}

func TestANewPasswordAloneMakesOtherDeclarations(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(version("v1"), app)
	killInWait(t, s, Join(version("v2"), secret("token", "first")))
	kill(t, s, writeOf("patch", "secrets"), func(p process) { _, _ = p.apply(Join(version("v2"), secret("token", "second"))) })
	succeeds(t)(start(t, s).resume())
	s.Expect("secret/token", "{.data.password}", "c2Vjb25k")
}

func TestWhatAnOpenRunHasAdoptedIsGivenBack(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(process) (applier.Result, error){
		"a rollback":         func(p process) (applier.Result, error) { return p.rollBack(0) },
		"other declarations": func(p process) (applier.Result, error) { return p.apply(version("v3")) },
		"a delete":           func(p process) (applier.Result, error) { return p.delete() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(version("v1"), app, applier.History(5))
			s.Create(secret("theirs", "old"))
			before := Comparable(s.Get("secret/theirs"))
			killInWait(t, s, Join(version("v2"), secret("theirs", "new")))
			Same(t, "the action", Actions(succeeds(t)(next(start(t, s))))["theirs"], applier.Disowned)
			Same(t, "the Secret", Comparable(s.Get("secret/theirs")), before)
			s.Expect("secret/theirs", "{.metadata.annotations}", "")
			isClosed(t, s)
		})
	}
}

func TestARecreateThatIsKilledHalfwayCarriesItsFieldsOver(t *testing.T) {
	t.Parallel()
	db := func(service string) string {
		sts := Workload("StatefulSet", "db", "serviceName: "+service+", minReadySeconds: 0, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}", "")
		return Join(annotated(sts, "update: recreate-orphan", "ignore: spec.minReadySeconds"), annotated(job("migrate", service), "step: '-1'", "update: once"))
	}
	for name, c := range map[string]struct {
		next    func(process) (applier.Result, error)
		service string
	}{
		"the same declarations": {func(p process) (applier.Result, error) { return p.apply(db("new")) }, "new"},
		"resume":                {func(p process) (applier.Result, error) { return p.resume() }, "new"},
		"other declarations":    {func(p process) (applier.Result, error) { return p.apply(db("newer")) }, "newer"},
		"a rollback":            {func(p process) (applier.Result, error) { return p.rollBack(0) }, "old"},
		"abort":                 {func(p process) (applier.Result, error) { return p.abort() }, "old"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(db("old"), app, applier.History(5))
			s.Edit("statefulset/db", "{spec: {replicas: 2, minReadySeconds: 1}}")
			isScaled := false
			kill(t, s, func(r proxy.Request) bool {
				if writeOf("create", "jobs")(r) && !isScaled { // after the journal was stored
					isScaled = true
					s.Edit("statefulset/db", "{spec: {replicas: 3}}")
				}
				return writeOf("create", "statefulsets")(r)
			}, func(p process) { _, _ = p.apply(db("new")) })
			succeeds(t)(c.next(start(t, s)))
			s.Expect("statefulset/db", "{.spec.serviceName} {.spec.replicas} {.spec.minReadySeconds}", c.service+" 3 1")
		})
	}
}

func TestADeleteOfASetThatIsKilledAtAnyWriteLeavesNoNamespace(t *testing.T) {
	t.Parallel()
	install := func(t *testing.T) (*Story, applier.Option) {
		s := New(t)
		own := applier.Namespace(s.Namespace + "-own")
		succeeds(t)(start(t, s).apply(Join("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}", ConfigMap("a", ""), clusterRole), own, applier.History(2)))
		return s, own
	}
	s, own := install(t)
	for n := range writesOf(t, s, func(p process) { _, _ = p.delete(own) }) {
		t.Run(fmt.Sprint("after ", n), func(t *testing.T) {
			t.Parallel()
			s, own := install(t)
			killedAt(t, s, afterWrites(n), func(p process) { _, _ = p.delete(own) })
			if namespace := s.Get("namespace/$NS-own"); namespace != nil && namespace.GetDeletionTimestamp() == nil {
				if s.Get("lease/$NS-own/davit-set-app") != nil {
					s.Edit("lease/$NS-own/davit-set-app", "{spec: {leaseDurationSeconds: 1}}")
				}
				succeeds(t)(start(t, s).delete(own))
			}
			s.AwaitAbsent("namespace/$NS-own")
			s.Absent("clusterrole/$NS")
		})
	}
}

const clusterRole = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"

func TestADeleteOfASetWhoseNamespaceHasGoneNamesTheRest(t *testing.T) {
	t.Parallel()
	s := New(t)
	own := applier.Namespace(s.Namespace + "-own")
	succeeds(t)(start(t, s).apply(Join(ConfigMap("a", ""), clusterRole), own, applier.CreateNamespace(true)))
	s.Remove("namespace/$NS-own")
	s.AwaitAbsent("namespace/$NS-own")
	_, err := start(t, s).delete(own)
	isUndone(t, err, "ClusterRole "+s.Namespace, "delete them by name")
	s.Remove("clusterrole/$NS")
	succeeds(t)(start(t, s).delete(own))
}

func TestTheDefaultRollbackPassesOverARevisionThatWasFailing(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := start(t, s)
	succeeds(t)(p.apply(version("v1"), waits, applier.History(2)))
	succeeds(t)(p.apply(version("crash")))
	davit(t, s, 1, "", "status --set app --wait --grace crash=1s", "exited")
	succeeds(t)(p.apply(Join(version("crash"), ConfigMap("more", ""))))
	davit(t, s, 0, "", "history --set app", "failing when it was replaced")
	result := succeeds(t)(p.rollBack(0, waits))
	Same(t, "the target", result.RollbackTo.Revision, 1)
	isAt(t, s, "v1")
}

func TestARollbackLeavesAClaimThatHasGrown(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: disk.example.test, allowVolumeExpansion: true}")
	bind(s, "data", "$NS")
	release := func(tag, size string) string {
		return Join(version(tag), "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, "+
			"spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}")
	}
	s.Apply(release("v1", "1Gi"), app, applier.History(5))
	s.Await("persistentvolumeclaim/data", "{.status.phase}", "Bound")
	s.Apply(release("v2", "2Gi"), app)
	s.Patch("persistentvolumeclaim/data", "application/merge-patch+json", "{status: {capacity: {storage: 2Gi}}}", "status")
	davit(t, s, 0, "", "rollback --set app", "/data", "storage stays larger than declared")
	isAt(t, s, "v1")
	s.Expect("persistentvolumeclaim/data", "{.spec.resources.requests.storage}", "2Gi")
}

func TestTheCommandShowsAnOpenRunAndEndsIt(t *testing.T) {
	t.Parallel()
	s := New(t)
	davit(t, s, 0, version("v1"), "apply --set app --history 5")
	davit(t, s, 1, "", "abort --set app", "has no open run")
	saysWhatItAwaits := func(r proxy.Request) bool { return strings.Contains(string(r.Body), "awaiting") }
	kill(t, s, after(saysWhatItAwaits), func(p process) { _, _ = p.apply(version("hold"), waits) })
	awaited := "waiting for Deployment " + s.Namespace + "/web"
	davit(t, s, 1, "", "status --set app", "open run, interrupted", awaited, "davit resume --set app")
	davit(t, s, 0, "", "list", "OPEN RUN", "interrupted", awaited)
	davit(t, s, 0, "", "history --set app -o json", `"openRun"`, `"awaiting"`)

	davit(t, s, 4, "", "resume --set app --no-block --timeout 1m", "in progress", "/web")
	davit(t, s, 4, version("hold"), "apply --set app --no-block --wait", "in progress")
	davit(t, s, 0, "", "history --set app", "2         running", awaited)
	davit(t, s, 0, "", "abort --set app", "/web undone")
	isAt(t, s, "v1")
	davit(t, s, 1, version("hold"), "apply --set app --no-block --wait", "aborted", "not tried again before", "--retry")
	davit(t, s, 4, version("hold"), "apply --set app --no-block --wait --retry")
	davit(t, s, 2, version("v1"), "apply --no-block", "needs --set")
}

func TestAnAbortFindsADisownedObjectThatALaterUndoHasMadeAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	fixed := func(version string) string {
		return annotated(immutable(ConfigMap("fixed", "version: "+version)), "update: recreate")
	}
	succeeds(t)(start(t, s).apply(fixed("old")))
	was := stateOf(s)
	kill(t, s, after(writeOfName("fixed")), func(p process) {
		_, _ = applier.Disown(p.ctx, p.Davit, "app", "", applier.Namespace(p.Namespace))
	})
	_, err := start(t, s).apply(Join(fixed("new"), refused))
	isPartial(t, err, "spec.replicas")
	succeeds(t)(start(t, s).abort())
	Same(t, "the state", stateOf(s), was)
}

func TestARunThatIsCancelledBeforeItOpensIsNotSuspended(t *testing.T) {
	t.Parallel()
	s := New(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Via.SetHook(proxy.Nth(1, writeOf("create", "secrets"), func(proxy.Request) proxy.Action {
		cancel()
		return proxy.Pass()
	}))
	_, err := process{s, ctx}.apply(ConfigMap("settings", ""), applier.SuspendOnCancel(true))
	isUndone(t, err, "canceled")
	Same(t, "bookkeeping", bookkeeping(s), nil)
}
