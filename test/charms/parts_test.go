package charms_test

import (
	"errors"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func role(verbs string) string {
	return "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: trust}, rules: [{apiGroups: [''], resources: [pods], verbs: [" + verbs + "]}]}"
}

func declared(t *testing.T, s *Story) (names []string) {
	t.Helper()
	declarations, err := applier.Declarations(t.Context(), s.Client, "app", applier.CurrentRevision, applier.Namespace(s.Namespace))
	Must(t, err)
	for _, r := range declarations {
		names = append(names, r.ID().Name)
	}
	return names
}

func TestABatchOfEditsPrunesNothing(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), role("get")), history)
	edited := resources.New(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "trust", Namespace: s.Namespace}})
	Must(t, edited.Get(t.Context(), s.Davit))
	edited.Value.Rules[0].Verbs = []string{"list"}
	queue := applier.New(app)
	queue.Apply(edited)
	result, err := s.Run(queue)
	Must(t, err)
	Mentions(t, errors.New(strings.Join(result.Warnings, "")), "is not pruned")
	s.Expect("role/trust", "{.rules[0].verbs[0]}", "list")
	Same(t, "the revision", declared(t, s), []string{"settings", "trust"})
	release(s, role("list"))
	s.Absent("configmap/settings") // It had stayed a member.
}

func TestAPartChangesJustWhatIsQueued(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), role("get"), web), history, applier.Label{Key: "team", Value: "a"})
	davit(t, s, 0, Join(settings("LEVEL: debug"), ConfigMap("added", "")), "apply --set app --no-prune --wait", "restart for LEVEL")
	runsOn(t, s, "LEVEL", "debug")
	s.Quietly(func() { release(s, settings("LEVEL: debug"), noPrune) })

	queue := applier.New(app, noPrune)
	queue.Delete(s.Read(role(""))...)
	result, err := s.Run(queue)
	Must(t, err)
	Same(t, "what it did", Actions(result), map[string]resources.Action{"trust": resources.Deleted})
	Same(t, "the revision", declared(t, s), []string{"settings", "web", "added"})
	s.Quietly(func() { rollBack(t, s, applier.CurrentRevision) })

	rollBack(t, s, 2)
	s.Expect("role/trust", "{.metadata.labels.team}", "a")
	rollBack(t, s, 1)
	s.Absent("configmap/added")
	runsOn(t, s, "LEVEL", "info")
}

func TestARollbackToAPartPrunesNothingThatWasThere(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("A: a, B: b"), role("get")))
	release(s, settings("A: a, B: b"), noPrune, history)
	release(s, Join(settings("C: c"), ConfigMap("theirs", "")), noPrune, applier.FieldManager("other-hook"))
	release(s, settings("A: new, B: b"), noPrune)
	rollBack(t, s, 2)
	s.Present("role/trust", "configmap/theirs")
	s.Expect("configmap/settings", "{.data}", `{"A":"a","B":"b","C":"c"}`)
}

func TestAPartHasAJournalAndClosesNoOtherRun(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("LEVEL: info"), role("get"), web))
	kill(t, s, writesDeployment, settings("LEVEL: debug"), noPrune)
	_, err := s.Try(role("list"), app, noPrune)
	Same(t, "it is busy", errors.Is(err, applier.ErrBusy), true)
	s.Expect("role/trust", "{.rules[0].verbs[0]}", "get")

	_, err = applier.Resume(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
	Must(t, err)
	runsOn(t, s, "LEVEL", "debug")
	s.Present("role/trust")

	_, err = fails(t, s, settings("LEVEL: bad, "+crashes), noPrune)
	Same(t, "it is partial", errors.Is(err, applier.ErrPartial), false)
	runsOn(t, s, "LEVEL", "debug")
}
