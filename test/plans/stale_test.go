package plans_test

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

var (
	v1 = Join(ConfigMap("settings", "level: info, same: x"), ConfigMap("legacy", ""), ConfigMap("steady", "a: b"), secret("first-password"), web("one"))
	v2 = Join(ConfigMap("settings", "level: debug, same: x"), ConfigMap("added", "a: b"), ConfigMap("steady", "a: b"), secret("second-password"), web("two"),
		Service("web", "ports: [{port: 80}]"))
)

func TestWhatMakesAPlanStale(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*Story)
		documents string
		option    applier.Option
		words     []string
	}{
		"another run has added a member": {meanwhile: func(s *Story) { s.Apply(Join(v1, ConfigMap("theirs", "")), app) }, words: []string{"/theirs", "deleted"}},
		"a changed field has a new old value": {
			meanwhile: func(s *Story) { s.Edit("configmap/settings", "{data: {level: warn}}") }, words: []string{"/settings", "data.level", `"warn"`},
		},
		"another field has drifted":         {meanwhile: func(s *Story) { s.Edit("configmap/settings", "{data: {same: z}}") }, words: []string{"/settings", "data.same"}},
		"an unchanged object has drifted":   {meanwhile: func(s *Story) { s.Edit("configmap/steady", "{data: {a: c}}") }, words: []string{"/steady", "data.a"}},
		"an unchanged object has gone":      {meanwhile: func(s *Story) { s.Remove("configmap/steady") }, words: []string{"/steady", "created"}},
		"someone has made the new object":   {meanwhile: func(s *Story) { s.Create(ConfigMap("added", "a: theirs")) }, words: []string{"/added", "data.a"}},
		"a Secret has been rotated":         {meanwhile: func(s *Story) { s.Edit("secret/token", "{stringData: {password: rotated}}") }, words: []string{"/token", "data.password"}},
		"the files have another value":      {documents: strings.Replace(v2, "debug", "trace", 1), words: []string{"/settings", "data.level", `"trace"`}},
		"the files have another password":   {documents: strings.Replace(v2, "second", "third", 1), words: []string{"/token", "data.password"}},
		"the files have one more object":    {documents: Join(v2, ConfigMap("extra", "")), words: []string{"/extra", "created"}},
		"the files lack a planned object":   {documents: strings.Replace(v2, ConfigMap("added", "a: b"), "", 1), words: []string{"/added", "no longer declared"}},
		"an option adds a label":            {option: applier.Label{Key: "team", Value: "blue"}, words: []string{"metadata.labels"}},
		"an option changes the cascade":     {option: applier.Propagation(resources.Orphan), words: []string{"/legacy", "orphan"}},
		"an option changes the order":       {option: applier.Policy{ID: resources.ID{Kind: "ConfigMap", Name: "added"}, Step: 1}, words: []string{"/added", "after"}},
		"the run is of another set":         {option: applier.Set("other"), words: []string{"/other"}},
		"the run has another field manager": {option: applier.FieldManager("other"), words: []string{"field manager"}},
		"the pruned object is a newer one": {
			meanwhile: func(s *Story) {
				s.Remove("configmap/legacy")
				s.Apply(v1, app)
			},
			words: []string{"/legacy", "newer object"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(v1, app)
			plan, documents := approved(t, s, v2, app), v2
			if c.meanwhile != nil {
				c.meanwhile(s)
			}
			if c.documents != "" {
				documents = c.documents
			}
			if _, isSet := c.option.(applier.Set); isSet {
				documents = ConfigMap("added", "a: b") // The others are members of app.
			}
			isRefused(t, s, func() (applier.Result, error) {
				result, err := s.Try(documents, app, plan, c.option)
				if err != nil && strings.Contains(err.Error(), "-password") {
					t.Errorf("a password shows: %v", err)
				}
				return result, err
			}, c.words...)
		})
	}
}

func TestWhatLeavesAPlanGood(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*Story){
		"a new status": func(s *Story) {
			s.Patch("deployment/web", types.MergePatchType, "{status: {collisionCount: 7}}", "status")
			s.Await("deployment/web", "{.status.availableReplicas}", "1")
		},
		"another writer's fields": func(s *Story) {
			s.Edit("configmap/settings", "{metadata: {labels: {team: ops}}, data: {theirs: x}}")
			s.Edit("secret/token", "{metadata: {annotations: {rotated: never}}, stringData: {theirs: x}}")
			s.Edit("deployment/web", "{spec: {replicas: 2, template: {spec: {containers: [{name: proxy, image: '"+Image+"'}]}}}}")
			s.Edit("configmap/legacy", "{data: {more: x}}")
		},
		"a part is done already": func(s *Story) {
			s.Remove("configmap/legacy")
			s.Edit("configmap/settings", "{data: {level: debug}}")
		},
		"all is done already": func(s *Story) { s.Apply(v2, app) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(v1, app, applier.History(3))
			plan := approved(t, s, v2, app)
			meanwhile(s)
			_, err := s.Try(v2, app, plan)
			Must(t, err)
			s.Quietly(func() { s.Apply(v2, app) })
			s.Absent("configmap/legacy")
		})
	}
}

func TestAPlanIsComparedUnderTheLease(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(v1, app)
	plan, other := approved(t, s, v2, app), s.As(s.Access)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.Verb == "create" && r.Resource == "leases" }, func(proxy.Request) proxy.Action {
		if _, err := other.Try(Join(v1, ConfigMap("theirs", "")), app); err != nil {
			t.Error(err)
		}
		return proxy.Pass()
	}))
	isRefused(t, s, func() (applier.Result, error) { return s.Try(v2, app, plan) }, "/theirs")
	s.Present("configmap/theirs", "configmap/legacy")
}

func TestAChangeDuringTheRunEndsItAsStale(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("settings", "level: info, same: x"), app)
	documents := Join(annotated(job("migrate", "v1"), "step: '-1'"), ConfigMap("settings", "level: debug, same: x"))
	plan := approved(t, s, documents, app)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "jobs" }, func(proxy.Request) proxy.Action {
		s.Edit("configmap/settings", "{data: {same: hotfix}}")
		return proxy.Pass()
	}))
	result, err := s.Try(documents, app, plan)
	if Mentions(t, err, "/settings", "data.same"); !errors.Is(err, applier.ErrStale) || result.Changed() {
		t.Errorf("got %v and %v", Actions(result), err)
	}
	s.Expect("configmap/settings", "{.data.level} {.data.same}", "info hotfix")
}

func TestAPlanIsForOneCluster(t *testing.T) {
	t.Parallel()
	here := New(t)
	there := In(t, harness.Private(t, harness.Options{Plane: controlplane.Options{NoControllers: true}}))
	there.Create("{apiVersion: v1, kind: Namespace, metadata: {name: " + here.Namespace + "}}")
	there.Namespace = here.Namespace
	documents := ConfigMap("a", "")
	for from, to := range map[*Story]*Story{here: there, there: here} {
		plan := approved(t, from, documents)
		isRefused(t, to, func() (applier.Result, error) { return to.Try(documents, plan) }, "another cluster")
	}
}
