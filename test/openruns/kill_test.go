package openruns_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// From the old release to the new there are steps, a hook, a Job that runs once, a recreate, an adoption and a prune.
var (
	oldRelease = Join(
		ConfigMap("settings", "version: old, dropped: x"), annotated(immutable(ConfigMap("fixed", "version: old")), "update: recreate"), secret("legacy", "old"), web("old"))
	newRelease = Join(
		annotated(expiring(job("migrate", "new")), "step: '-1'", "update: once"), hook(job("notify", "new"), "post-upgrade", "hook-succeeded"),
		ConfigMap("settings", "version: new"), annotated(immutable(ConfigMap("fixed", "version: new")), "update: recreate"), secret("theirs", "new"), web("new"))
)

func installOld(t *testing.T) *Story {
	s := New(t)
	succeeds(t)(start(t, s).apply(oldRelease, applier.History(5)))
	s.Create(secret("theirs", "old"))
	s.Edit("configmap/settings", "{data: {foreign: kept}}")
	return s
}

func upgrade(p process) { _, _ = p.apply(newRelease, hooks, waits) }

// stateOf tells what the namespace holds, with each member of the set marked by a star.
func stateOf(s *Story) string {
	var lines []string
	for _, resource := range []string{"configmaps", "secrets", "deployments"} {
		for _, obj := range s.List(resource) {
			if name := obj.GetName(); !strings.HasPrefix(name, "davit-set-") && name != "kube-root-ca.crt" {
				star := strings.Repeat("*", min(1, len(obj.GetLabels()["applyset.kubernetes.io/part-of"])))
				content := strings.ReplaceAll(s.FieldOf(&obj, "{.data}{.spec.template.spec.containers[0].image}"), "127.0.0.1:1/"+s.Namespace+"-", "")
				lines = append(lines, name+star+" "+content)
			}
		}
	}
	return strings.Join(lines, "\n")
}

const (
	whollyOld = `fixed* {"version":"old"}
settings* {"dropped":"x","foreign":"kept","version":"old"}
legacy* {"password":"b2xk"}
theirs {"password":"b2xk"}
web* web:old`
	whollyNew = `fixed* {"version":"new"}
settings* {"foreign":"kept","version":"new"}
theirs* {"password":"bmV3"}
web* web:new`
)

// writesOf counts the writes of a process that is not killed.
func writesOf(t *testing.T, s *Story, do func(process)) (writes int) {
	killedAt(t, s, func(r proxy.Request) bool {
		if isWork(r) {
			writes++
		}
		return false
	}, do)
	return writes
}

// ending is one way to end an open run, and what that must leave.
type ending struct {
	end  func(process) (applier.Result, error)
	want string
}

var endings = map[string]ending{
	"abort":  {func(p process) (applier.Result, error) { return p.abort() }, whollyOld},
	"resume": {func(p process) (applier.Result, error) { return p.resume() }, whollyNew},
}

// settle ends a run from another process, and checks the result. A run that was killed before it
// opened, or after it closed, is NotFound, and has then left the cluster wholly as it is.
func (e ending) settle(t *testing.T, s *Story) (wasOpen bool) {
	t.Helper()
	other := s.As(s.Access)
	before := stateOf(s)
	_, err := e.end(start(t, other))
	want := e.want
	if wasOpen = !errors.Is(err, jujuerrors.NotFound); wasOpen {
		Must(t, err)
	} else if want = whollyOld; before != whollyOld {
		want = whollyNew
	}
	Same(t, "the state", stateOf(s), want)
	isClosed(t, s)
	s.AwaitAbsent("job/notify")
	s.AwaitAbsent("job/migrate")
	documents := map[string]string{whollyOld: oldRelease, whollyNew: newRelease}[want]
	other.Via.Reset()
	if result := succeeds(t)(start(t, other).apply(documents, hooks)); result.Changed() {
		t.Errorf("the same release again changes %v", Actions(result))
	}
	davit(t, s, 0, "", "status --set app --wait --steady 0s")
	return wasOpen
}

func TestARunThatIsKilledAtAnyWriteIsAbortedOrResumed(t *testing.T) {
	t.Parallel()
	writes := writesOf(t, installOld(t), upgrade)
	const beforeOpen, afterClose = 4, 3 // The Lease, the revision, the journal and the parent; the journal and the Lease.
	for name, e := range endings {
		for n := 1; n < writes; n++ {
			t.Run(fmt.Sprint(name, " after ", n), func(t *testing.T) {
				t.Parallel()
				s := installOld(t)
				migrations := countSuccesses(t, s)
				killedAt(t, s, afterWrites(n), upgrade)
				if wasOpen := e.settle(t, s); wasOpen != (n >= beforeOpen) && n < writes-afterClose-2 { // A long wait adds a write.
					t.Errorf("open: %t", wasOpen)
				}
				succeeds(t)(start(t, s).apply(newRelease, hooks))
				Same(t, "migrations", migrations.of("migrate:new"), 1)
			})
		}
	}
}

func TestAnAbortOrAResumeThatIsKilledAtAnyWriteCanRunAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		killedAt func() func(proxy.Request) bool
	}{
		"abort":  {func() func(proxy.Request) bool { return writeOf("delete", "jobs") }},
		"resume": {func() func(proxy.Request) bool { return after(writeOf("create", "jobs")) }},
	} {
		e := endings[name]
		open := func(t *testing.T) *Story {
			s := installOld(t)
			kill(t, s, c.killedAt(), upgrade)
			return s
		}
		end := func(p process) { _, _ = e.end(p) }
		for n := range writesOf(t, open(t), end) {
			t.Run(fmt.Sprint(name, " after ", n), func(t *testing.T) {
				t.Parallel()
				s := open(t)
				killedAt(t, s, afterWrites(n), end)
				e.settle(t, s)
				Same(t, "the state", stateOf(s), e.want)
			})
		}
	}
}

func TestAnAbortKeepsWhatOthersHaveWrittenSince(t *testing.T) {
	t.Parallel()
	s := installOld(t)
	kill(t, s, writeOf("delete", "jobs"), upgrade)
	s.Edit("configmap/settings", "{data: {foreign: null, later: kept}}")
	s.Edit("deployment/web", "{spec: {template: {spec: {containers: [{name: app, image: '127.0.0.1:1/hotfix:v1'}]}}}}")
	result := succeeds(t)(start(t, s).abort())
	Same(t, "the actions", Actions(result)["legacy"], applier.Undone)
	s.Expect("configmap/settings", "{.data}", `{"dropped":"x","later":"kept","version":"old"}`)
	s.Expect("deployment/web", "{.spec.template.spec.containers[0].image}", "127.0.0.1:1/hotfix:v1")
	s.Expect("secret/theirs", "{.metadata.managedFields[*].manager} {.metadata.annotations}", Other+" ")
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 undone")
}

func TestAnAbortOfAFirstInstallLeavesNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	fresh := applier.Namespace(s.Namespace + "-fresh")
	documents := Join(CRD(AnySpec), Gadget("one", ""), secret("token", "x"), web("v1"))
	kill(t, s, atCommit(writeOf("patch", "gadgets")), func(p process) {
		_, _ = p.apply(documents, fresh, applier.CreateNamespace(true), applier.History(3))
	})
	succeeds(t)(start(t, s).abort(fresh))
	s.AwaitAbsent("namespace/$NS-fresh")
	s.Absent("customresourcedefinition/gadgets.$NS.test")
}

func TestAnAbortGivesADependantItsOwnerBack(t *testing.T) {
	t.Parallel()
	for name, match := range map[string]func(proxy.Request) bool{
		"before the delete": writeOf("delete", "configmaps"), "before the create": writeOf("create", "configmaps"), "at the end": writeOf("create", "deployments"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			release := func(version string) string {
				return Join(annotated(immutable(ConfigMap("owner", "version: "+version)), "update: recreate"), secret("child", "x"))
			}
			s.Apply(release("old"), app)
			s.Edit("secret/child", "{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+string(s.Get("configmap/owner").GetUID())+"}]}}")
			kill(t, s, match, func(p process) { _, _ = p.apply(Join(release("new"), web("v1"))) })
			succeeds(t)(start(t, s).abort())
			s.Expect("configmap/owner", "{.data.version}", "old")
			s.Expect("secret/child", "{.metadata.ownerReferences[*].uid}", string(s.Get("configmap/owner").GetUID()))
		})
	}
}

func TestAnAbortRestoresACustomResourceAsItsOldSchemaHadIt(t *testing.T) {
	t.Parallel()
	schema := func(property string) string {
		return CRD("{type: object, properties: {" + property + ": {type: string}}}")
	}
	open := func(t *testing.T) *Story {
		s := New(t)
		s.Apply(Join(schema("a"), Gadget("one", "a: old")), app)
		kill(t, s, atCommit(writeOf("patch", "gadgets")), func(p process) { _, _ = p.apply(Join(schema("b"), Gadget("one", "b: new"))) })
		return s
	}
	abort := func(p process) { _, _ = p.abort() }
	for n := range writesOf(t, open(t), abort) {
		t.Run(fmt.Sprint("its first try is killed after ", n), func(t *testing.T) {
			t.Parallel()
			s := open(t)
			killedAt(t, s, afterWrites(n), abort)
			if _, err := start(t, s).abort(); !errors.Is(err, jujuerrors.NotFound) {
				Must(t, err)
			}
			s.Await("gadgets.$NS.test/one", "{.spec}", `{"a":"old"}`)
		})
	}
}
