package openruns_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// readableIn returns all that the Secrets and ConfigMaps of a namespace hold, inflated.
func readableIn(t *testing.T, s *Story, namespace string) string {
	t.Helper()
	secrets, err := s.Client.CoreV1().Secrets(namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	configMaps, err := s.Client.CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	text := configMaps.String()
	for _, secret := range secrets.Items {
		text += fmt.Sprint(secret.Annotations)
		if inflated, err := gzip.NewReader(bytes.NewReader(secret.Data["part"])); err == nil {
			plain, err := io.ReadAll(inflated)
			Must(t, err)
			text += string(plain)
		}
	}
	return text
}

func TestAValueNeverLeavesItsNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	p, other := start(t, s), s.Namespace+"-other"
	release := func(tag string) string {
		return Join(version(tag), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}", WithMetadata(secret("token", "password-"+tag), "namespace: $NS-other"))
	}
	encoded := func(tag string) string { return base64.StdEncoding.EncodeToString([]byte("password-" + tag)) }
	isOnlyThere := func(tags ...string) {
		t.Helper()
		for _, tag := range tags {
			if here, there := readableIn(t, s, s.Namespace), readableIn(t, s, other); strings.Contains(here, encoded(tag)) || !strings.Contains(there, encoded(tag)) {
				t.Errorf("the password of %s:\nhere %s\nthere %s", tag, here, there)
			}
		}
	}
	kill(t, s, func(r proxy.Request) bool {
		return writeOf("create", "secrets")(r) && strings.Contains(string(r.Body), `"token"`) && !strings.Contains(string(r.Body), "parcel")
	},
		func(p process) { _, _ = p.apply(release("v1"), applier.History(3)) })
	succeeds(t)(p.resume())
	killInWait(t, s, release("v2"))
	isOnlyThere("v1", "v2")
	succeeds(t)(p.abort())
	s.Expect("secret/$NS-other/token", "{.data.password}", encoded("v1"))

	s.Apply(release("v3"), app)
	succeeds(t)(p.rollBack(1))
	s.Expect("secret/$NS-other/token", "{.data.password}", encoded("v1"))
	isOnlyThere("v1", "v3")

	succeeds(t)(p.apply(release("v1"), applier.History(0)))
	Same(t, "what is stored there", strings.Contains(readableIn(t, s, other), "davit-set-"), false)
	succeeds(t)(p.apply(release("v1"), applier.History(2)))
	succeeds(t)(p.delete())
	s.AwaitAbsent("namespace/$NS-other")
}

func limitSecrets(s *Story, n int) {
	s.Create(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: limit}, spec: {hard: {secrets: '%d'}}}", n))
	s.Await("resourcequota/limit", "{.status.used.secrets}", fmt.Sprint(len(s.List("secrets"))))
}

func TestTheWayBackWorksWhenRevisionsHaveUsedUpAQuota(t *testing.T) {
	t.Parallel()
	release := func(n int) string {
		if n == 1 {
			return Join(ConfigMap("settings", "version: '1'"), secret("only-in-1", "x"))
		}
		return ConfigMap("settings", fmt.Sprintf("version: '%d'", n))
	}
	for name, c := range map[string]struct {
		revisions int
		back      func(process) (applier.Result, error)
		want      string
	}{
		"a rollback":                         {4, func(p process) (applier.Result, error) { return p.rollBack(0) }, "3"},
		"a rollback that needs a Secret too": {4, func(p process) (applier.Result, error) { return p.rollBack(1) }, "1"},
		"with no third revision to give up":  {3, func(p process) (applier.Result, error) { return p.rollBack(1) }, "1"},
		"a shorter history":                  {4, func(p process) (applier.Result, error) { return p.apply(release(4), applier.History(2)) }, "4"},
		"a shorter history and a change":     {4, func(p process) (applier.Result, error) { return p.apply(release(5), applier.History(1)) }, "5"},
		"no history":                         {4, func(p process) (applier.Result, error) { return p.apply(release(5), applier.History(0)) }, "5"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			for n := range c.revisions {
				s.Apply(release(n+1), app, applier.History(10))
			}
			limitSecrets(s, c.revisions)
			_, err := start(t, s).apply(release(9))
			isUndone(t, err, "quota")
			result := succeeds(t)(c.back(start(t, s)))
			s.Expect("configmap/settings", "{.data.version}", c.want)
			if history := outcomes(t, s); history != "" && !strings.HasSuffix(history, fmt.Sprint(result.Revision, " succeeded")) {
				t.Errorf("the history is %s, and the result has %d and %q", history, result.Revision, result.Warnings)
			}
			isClosed(t, s)
		})
	}
}

func TestAJournalYieldsItsRoomToAMember(t *testing.T) {
	t.Parallel()
	s := New(t)
	limitSecrets(s, 1)
	result := succeeds(t)(start(t, s).apply(secret("token", "x")))
	Mentions(t, errors.New(fmt.Sprint(result.Warnings)), "no room for its journal")
	s.Present("secret/token")
	isClosed(t, s)
}

func TestARunWithoutAJournalStillReportsOnlyWhatIsTrue(t *testing.T) {
	t.Parallel()
	admin := New(t)
	s := admin.As(admin.User(harness.Rights{Namespace: []rbacv1.PolicyRule{
		harness.Rule("", "configmaps", "*"), harness.Rule("", "pods", "*"), harness.Rule("apps", "*", "*"), harness.Rule("coordination.k8s.io", "leases", "*"),
	}}))
	p := start(t, s)
	Mentions(t, errors.New(fmt.Sprint(succeeds(t)(p.apply(version("v1"), waits)).Warnings)), "cannot be aborted or resumed from another process")
	s.Create(ConfigMap("theirs", "a: old"))
	bad := Join(version("missing"), ConfigMap("theirs", "a: new"))
	if _, err := p.apply(bad, waits, applier.NoBlock(true)); !errors.Is(err, applier.ErrInProgress) {
		t.Fatal(err)
	}
	Same(t, "it has a journal", openRun(t, s).HasJournal, false)
	if _, err := p.resume(); !errors.Is(err, jujuerrors.NotValid) {
		t.Errorf("resume: %v", err)
	}
	_, err := p.apply(bad)
	isPartial(t, err, "web:missing", "no journal")
	_, err = p.abort()
	isPartial(t, err, "no journal")

	succeeds(t)(p.apply(version("v1")))
	s.Expect("configmap/theirs", "{.metadata.labels}", "")
	isClosed(t, s)
}

func TestAJournalThatIsGoneOrDamagedIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*Story, string){
		"someone has deleted it": func(s *Story, name string) { s.Remove("secret/" + name) },
		"it is damaged":          func(s *Story, name string) { s.Edit("secret/"+name, "{stringData: {part: nonsense}}") },
	} {
		s := New(t)
		s.Apply(version("v1"), app)
		killInWait(t, s, version("v2"))
		spoil(s, s.List("secrets")[0].GetName())
		_, err := start(t, s).abort()
		isPartial(t, err, want)
		_, err = start(t, s).resume()
		Mentions(t, err, want, "run the same declarations again")
		succeeds(t)(start(t, s).apply(version("v2")))
		isClosed(t, s)
	}
}
