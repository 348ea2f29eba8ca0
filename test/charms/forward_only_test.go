package charms_test

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

// storedText returns all that the set's revisions and journals hold.
func storedText(t *testing.T, s *Story) string {
	t.Helper()
	secrets, err := s.Client.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	var text strings.Builder
	for _, secret := range secrets.Items {
		for _, packed := range secret.Data {
			plain, _ := stored.Inflate(packed, 1<<20) // The application's own Secret is no gzip.
			text.Write(plain)
		}
	}
	return text.String()
}

func TestARollbackLeavesWhatIsForwardOnly(t *testing.T) {
	s := begin(t)
	byOption := applier.Policy{ID: resources.ID{Kind: "Secret", Name: "password"}, ForwardOnly: true}
	release(s, Join(settings("LEVEL: info"), password("first-secret"), annotated(role("'*'"), forwardOnly), web), history, byOption)
	release(s, Join(settings("LEVEL: debug"), password("second-secret"), annotated(ConfigMap("added", ""), forwardOnly), web), byOption)
	text := storedText(t, s)
	Same(t, "the revisions hold the settings and a password", []bool{strings.Contains(text, "LEVEL"), strings.Contains(text, "PASSWORD")}, []bool{true, false})

	actions := Actions(rollBack(t, s, 1))
	Same(t, "what it did", []resources.Action{actions["password"], actions["trust"], actions["added"]}, []resources.Action{applier.Kept, applier.Kept, applier.Kept})
	runsOn(t, s, "LEVEL", "info")
	runsOn(t, s, "PASSWORD", "second-secret")
	s.Absent("role/trust")
	s.Present("configmap/added")
}

func TestLaterPoliciesHoldInARollback(t *testing.T) {
	s := begin(t)
	release(s, Join(settings("A: old, B: old"), ConfigMap("tuned", "A: old, B: old"), ConfigMap("data", ""), password("first"), role("'*'")), history)
	later := Join(annotated(settings("A: new, B: new"), "ignore: data.A"), ConfigMap("tuned", "A: new, B: new"), annotated(ConfigMap("data", ""), "keep: 'true'"), annotated(password("second"), forwardOnly))
	ignore := applier.Policy{ID: resources.ID{Kind: "ConfigMap", Name: "tuned"}, Ignore: "data.A"}
	release(s, Join(later, annotated(role("'*'"), forwardOnly)), ignore)
	release(s, later, ignore)
	for _, name := range []string{"configmap/settings", "configmap/tuned"} {
		s.Edit(name, "{data: {A: theirs}}")
	}
	for range 2 { // The rollback's own revision passes them on.
		rollBack(t, s, 1)
		s.Expect("configmap/settings", "{.data.A} {.data.B}", "theirs old")
		s.Expect("configmap/tuned", "{.data.A} {.data.B}", "theirs old")
		s.Expect("configmap/data", `{.metadata.annotations.davit-k8s\.github\.io/keep}`, "true")
		s.Expect("secret/password", "{.data.PASSWORD}", "c2Vjb25k")
		s.Absent("role/trust")
	}
}

func TestAnUndoLeavesWhatIsForwardOnly(t *testing.T) {
	rotated := Join(annotated(password("second"), forwardOnly), annotated(ConfigMap("added", ""), forwardOnly), web)
	abort := func(t *testing.T, s *Story) error {
		_, err := applier.Abort(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
		return err
	}
	for name, fail := range map[string]func(*testing.T, *Story) error{
		"after a bad setting": func(t *testing.T, s *Story) error {
			_, err := fails(t, s, Join(settings("LEVEL: bad, "+crashes), rotated))
			return err
		},
		"after a later step": func(t *testing.T, s *Story) error {
			_, err := fails(t, s, Join(settings("LEVEL: info"), rotated, annotated("{apiVersion: batch/v1, kind: Job, metadata: {name: check}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: '127.0.0.1:1/app:crash'}]}}}}", "step: '1'")))
			Same(t, "the ReplicaSets", len(s.List("replicasets")), 2)
			return err
		},
		"in an abort before the restart": func(t *testing.T, s *Story) error {
			kill(t, s, writesDeployment, Join(settings("LEVEL: bad"), rotated))
			return abort(t, s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			release(s, Join(settings("LEVEL: info"), annotated(password("first"), forwardOnly), web), history)
			err := fail(t, s)
			Same(t, "it is partial", errors.Is(err, applier.ErrPartial), true)
			Mentions(t, err, "password: configured, not undone: it is forward-only")
			runsOn(t, s, "PASSWORD", "second")
			runsOn(t, s, "LEVEL", "info")
			Same(t, "a journal or a revision holds a password", strings.Contains(storedText(t, s), `"PASSWORD"`), false)

			release(s, role("get"), noPrune) // The run is closed.
			release(s, role("get"))
			s.Absent("configmap/added")
		})
	}
}
