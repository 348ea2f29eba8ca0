package plans_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// A plan that nothing has come between is never stale, and shows the actions that the run then takes.
func TestAFreshPlanHoldsWithEachFeature(t *testing.T) {
	t.Parallel()
	hook := func(events string) string {
		return WithMetadata(job("hook", "v1"), "annotations: {helm.sh/hook: '"+events+"'}")
	}
	schema := func(property string) string {
		return CRD("{type: object, properties: {" + property + ": {type: string}}}")
	}
	for name, c := range map[string]struct {
		before, after string
		options       []applier.Option
	}{
		"an install that waits":     {"", v2, []applier.Option{applier.Wait(true), applier.History(2)}},
		"a new namespace":           {"", v2, []applier.Option{applier.Namespace("fresh"), applier.CreateNamespace(true)}},
		"a new kind":                {"", Join(CRD(AnySpec), Gadget("one", "a: x")), nil},
		"a changed schema":          {Join(schema("a"), Gadget("one", "a: x")), Join(schema("b"), Gadget("one", "b: x")), nil},
		"a recreate":                {immutable(ConfigMap("fixed", "a: one")), immutable(ConfigMap("fixed", "a: two")), []applier.Option{applier.Recreate(true)}},
		"hooks":                     {ConfigMap("a", "k: '1'"), Join(ConfigMap("a", "k: '2'"), hook("pre-upgrade,post-upgrade")), []applier.Option{applier.HelmHooks(true)}},
		"a Job with a new spec":     {annotated(job("seed", "v1"), "update: once"), annotated(job("seed", "v2"), "update: once"), nil},
		"steps":                     {web("one"), Join(annotated(job("migrate", "v1"), "step: '-1'"), web("two")), nil},
		"a port that changes hands": {Service("old", "type: NodePort, ports: [{port: 80, nodePort: 30471}]"), Service("new", "type: NodePort, ports: [{port: 80, nodePort: 30471}]"), []applier.Option{applier.Recreate(true)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, options := New(t), append([]applier.Option{app}, c.options...)
			if c.before != "" {
				s.Apply(c.before, options...)
			}
			plan := &applier.Plan{}
			Must(t, json.Unmarshal(saved(t, s, c.after, options...), plan))
			result, err := s.Try(c.after, append(options, applier.Expect(plan))...)
			Must(t, err)
			planned := map[string]resources.Action{}
			for _, o := range plan.Objects {
				planned[o.Name] = cmp.Or(planned[o.Name], o.Action) // A result lists a hook once.
			}
			Same(t, "the actions", Actions(result), planned)
		})
	}
}

func TestAPlanBindsARollbackAndTheDeleteOfASet(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*testing.T, *Story, applier.Option) (applier.Result, error){
		"rollback": func(t *testing.T, s *Story, opt applier.Option) (applier.Result, error) {
			return applier.Rollback(t.Context(), s.Davit, "app", 1, applier.Namespace(s.Namespace), opt)
		},
		"delete": func(_ *testing.T, s *Story, opt applier.Option) (applier.Result, error) {
			return s.Run(applier.New(), app, applier.DeleteSet(true), opt)
		},
		"disown": func(t *testing.T, s *Story, opt applier.Option) (applier.Result, error) {
			return applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace), opt)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(v1, app, applier.History(5))
			s.Apply(v2, app)
			dry, err := run(t, s, applier.DryRun(true))
			Must(t, err)
			s.Apply(Join(v2, ConfigMap("theirs", "")), app)
			isRefused(t, s, func() (applier.Result, error) { return run(t, s, applier.Expect(dry.Plan)) }, "/theirs")
			s.Remove("configmap/theirs")
			result, err := run(t, s, applier.Expect(dry.Plan))
			Must(t, err)
			Same(t, "it has changed something", result.Changed(), true)
		})
	}
}

func TestAPlanAndAResultShowNoSecretAndAllowNoGuess(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(v1, app)
	s.Edit("secret/token", `{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"first-password"}}'}}}`)
	plan := saved(t, s, v2, app)
	result, err := s.Try(v2, app)
	Must(t, err)
	asJSON, err := json.Marshal(result)
	Must(t, err)
	Mentions(t, errors.New(string(plan)), "data.password", "(hidden) ")
	key := string(s.Get("configmap/kube-root-ca.crt").GetUID())
	for _, hidden := range []string{"first-password", "second-password", key} {
		for _, form := range []string{hidden, base64.StdEncoding.EncodeToString([]byte(hidden))} {
			if strings.Contains(string(plan)+string(asJSON), form) {
				t.Errorf("%s shows in:\n%s\n%s", form, plan, asJSON)
			}
		}
	}

	t.Log("the same Secret has other digests under another key")
	s.Remove("secret/token")
	digests := func() string {
		dry, err := s.Try(secret("first-password"), applier.DryRun(true))
		Must(t, err)
		o := dry.Plan.Objects[0]
		return fmt.Sprintf("%s\n%s", o.Declaration, o.Fields[len(o.Fields)-1].New)
	}
	before := digests()
	s.Remove("configmap/kube-root-ca.crt")
	s.Await("configmap/kube-root-ca.crt", "{.metadata.name}", "kube-root-ca.crt")
	for digest := range strings.SplitSeq(digests(), "\n") {
		if strings.Contains(before, digest) {
			t.Errorf("%s does not depend on the cluster", digest)
		}
	}
}

func TestAUserWhoCannotIdentifyTheClusterGetsNoBindingPlan(t *testing.T) {
	t.Parallel()
	admin := New(t)
	s := admin.As(admin.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("", "secrets", "*")}}))
	Mentions(t, errors.New(string(saved(t, s, secret("a-password")))), `"(hidden)"`)
	_, err := s.Try(secret("a-password"), approved(t, s, secret("a-password")))
	Mentions(t, err, "names no cluster", "kube-root-ca.crt")
	s.Absent("secret/token")
}
