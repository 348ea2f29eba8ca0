package embedders_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// forms are the ways to hand davit a value that must all end alike.
var forms = map[string]func(resources.Resource) resources.Resource{
	"plain":     func(r resources.Resource) resources.Resource { return r },
	"embedded":  func(r resources.Resource) resources.Resource { return embedded{r.(*object)} },
	"unwrapped": func(r resources.Resource) resources.Resource { return holder{r} },
	"nested":    func(r resources.Resource) resources.Resource { return &holder{holder{embedded{r.(*object)}}} },
}

// telling is a story in which every value has one form.
type telling struct {
	*Story
	t    *testing.T
	wrap func(resources.Resource) resources.Resource
}

func (s telling) values(documents string) []resources.Resource {
	values := s.Read(documents)
	for i, r := range values {
		values[i] = s.wrap(r)
	}
	return values
}

func (s telling) try(documents string, opts ...applier.Option) (applier.Result, error) {
	queue := applier.New()
	queue.Apply(s.values(documents)...)
	return s.Run(queue, opts...)
}

// apply expects a run to succeed with no warning, and with these actions.
func (s telling) apply(documents string, want actions, opts ...applier.Option) applier.Result {
	s.t.Helper()
	result, err := s.try(documents, opts...)
	Must(s.t, err)
	Same(s.t, "the actions", Actions(result), want)
	warnings := result.Warnings
	for _, item := range result.Items {
		warnings = append(warnings, item.Change.Warnings...)
	}
	Same(s.t, "the warnings", fmt.Sprint(warnings), "[]")
	return result
}

type actions = map[string]resources.Action

const (
	created    = resources.Created
	configured = resources.Configured
	unchanged  = resources.Unchanged
	deleted    = resources.Deleted

	token = "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {password: hunter2-hunter2}}"
	claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
)

func job(name, tag string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, "+
		"containers: [{name: app, image: '127.0.0.1:1/%[1]s:%s'}]}}}}", name, tag)
}

var stories = map[string]func(*testing.T, telling){
	"a repeated run writes nothing and takes no Lease": func(_ *testing.T, s telling) {
		documents := Join(ConfigMap("a", "k: v"), token)
		s.apply(documents, actions{"a": created, "token": created}, app)
		s.Quietly(func() { s.apply(documents, actions{"a": unchanged, "token": unchanged}, app) })
	},
	"the only Secret of a set is pruned": func(_ *testing.T, s telling) {
		s.apply(token, actions{"token": created}, app)
		s.apply(ConfigMap("a", ""), actions{"a": created, "token": deleted}, app)
		s.Absent("secret/token")
	},
	"the only Secret of a set is listed, and deleted with it": func(t *testing.T, s telling) {
		s.apply(token, actions{"token": created}, app)
		members, err := applier.Members(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
		Must(t, err)
		Same(t, "the members", fmt.Sprint(members), s.Expand("[Secret $NS/token]"))
		_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
		Must(t, err)
		Same(t, "Secrets left", len(s.List("secrets")), 0)
	},
	"a DaemonSet that exits after three seconds fails the wait": func(t *testing.T, s telling) {
		env := fmt.Sprintf("env: [{name: %s, value: 3s}, {name: %s, value: out of luck}]", nodes.ExitAfterVariable, nodes.LogVariable)
		result, err := s.try(Workload("DaemonSet", "agent", "", Container(env)), applier.Wait(true), applier.Timeout(harness.Timeout),
			applier.WithWaitOption(resources.Logs(10)), applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: time.Second}))
		item := result.Items[0]
		if !errors.Is(err, resources.ErrStuck) || item.Action != applier.Undone || len(item.Report.Causes) == 0 {
			t.Fatalf("got %s, %+v and %v", item.Action, item.Report, err)
		}
		Same(t, "the class of the cause", item.Report.Causes[0].Class, status.ClassCrash)
		Mentions(t, errors.New(fmt.Sprint(item.Report.Causes)), "out of luck")
		s.AwaitAbsent("daemonset/agent")
	},
	"a failed run is undone": func(t *testing.T, s telling) {
		s.apply(Join(ConfigMap("a", "k: old"), token), actions{"a": created, "token": created}, app)
		result, err := s.try(Join(ConfigMap("a", "k: new"), ConfigMap("b", ""), refused), app)
		Mentions(t, err, "refused")
		Same(t, "the actions", Actions(result), actions{"a": applier.Undone, "b": applier.Undone, "refused": applier.Failed, "token": applier.Skipped})
		s.Expect("configmap/a", "{.data.k}", "old")
		s.Present("secret/token")
		s.Absent("configmap/b")
	},
	"a misspelt field is refused before any write": func(t *testing.T, s telling) {
		misspelt := resources.New(s.Read(ConfigMap("b", ""))[0].(*object).Value)
		misspelt.Value.Object["dtaa"] = map[string]any{}
		queue := applier.New()
		queue.Apply(append(s.values(ConfigMap("a", "")), s.wrap(misspelt))...)
		_, err := s.Run(queue)
		Mentions(t, err, "dtaa")
		Same(t, "writes", len(s.Via.Requests().Where(IsRealWrite)), 0)
	},
	"a step waits for the one before it": func(t *testing.T, s telling) {
		result, err := s.try(Join(ConfigMap("later", ""), annotated(job("migrate", "crash"), "step: '-1'")))
		Mentions(t, err, "migrate")
		Same(t, "the actions", Actions(result), actions{"later": applier.Skipped, "migrate": applier.Undone})
	},
	"a Job runs once": func(_ *testing.T, s telling) {
		once := annotated(job("seed", "v1"), "update: once")
		s.apply(once, actions{"seed": created}, app)
		s.Remove("job/seed")
		s.AwaitAbsent("job/seed")
		s.apply(once, actions{"seed": unchanged}, app)
		s.Absent("job/seed")
	},
	"a hook runs when the release changes": func(t *testing.T, s telling) {
		hook := WithMetadata(job("migrate", "v1"), "annotations: {helm.sh/hook: pre-upgrade}")
		s.apply(Join(ConfigMap("a", "k: '1'"), hook), actions{"a": created, "migrate": applier.Skipped}, app, applier.HelmHooks(true))
		s.apply(Join(ConfigMap("a", "k: '1'"), hook), actions{"a": unchanged, "migrate": applier.Skipped}, app, applier.HelmHooks(true))
		s.apply(Join(ConfigMap("a", "k: '2'"), hook), actions{"a": configured, "migrate": created}, app, applier.HelmHooks(true))
		Same(t, "it is a member", strings.Contains(s.Field("job/migrate", "{.metadata.labels}"), "applyset"), false)
	},
	"what is shared, kept or holds data outlasts a prune": func(t *testing.T, s telling) {
		s.apply(Join(annotated(ConfigMap("common", ""), "shared: 'true'"), annotated(ConfigMap("kept", ""), "keep: 'true'"), claim),
			actions{"common": created, "kept": created, "data": created}, app)
		if _, err := s.try(token, app); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("got %v", err)
		}
		s.Present("persistentvolumeclaim/data")
		s.apply(token, actions{"token": created, "kept": applier.Kept, "data": deleted}, app, applier.AllowDataLoss(true))
		s.Present("configmap/common", "configmap/kept")
	},
	"Sync guards data": func(t *testing.T, s telling) {
		s.apply(claim, actions{"data": created})
		queue := applier.New()
		applier.Sync(queue, s.values(claim), s.values(token))
		s.Quietly(func() {
			if _, err := s.Run(queue); !errors.Is(err, resources.ErrHoldsData) {
				t.Errorf("got %v", err)
			}
		})
	},
	"a rollback replays it": func(t *testing.T, s telling) {
		s.apply(Join(ConfigMap("a", "k: one"), token), actions{"a": created, "token": created}, app, applier.History(3))
		s.apply(ConfigMap("a", "k: two"), actions{"a": configured, "token": deleted}, app)
		result, err := applier.Rollback(t.Context(), s.Davit, "app", 0, applier.Namespace(s.Namespace))
		Must(t, err)
		Same(t, "the actions", Actions(result), actions{"a": configured, "token": created})
		s.Expect("configmap/a", "{.data.k}", "one")
	},
	"a plan binds it": func(t *testing.T, s telling) {
		s.apply(ConfigMap("a", "k: one"), actions{"a": created}, app)
		plan := s.apply(ConfigMap("a", "k: two"), actions{"a": configured}, app, applier.DryRun(true)).Plan
		s.Edit("configmap/a", "{data: {k: urgent}}")
		if _, err := s.try(ConfigMap("a", "k: two"), app, applier.Expect(plan)); !errors.Is(err, applier.ErrStale) {
			t.Errorf("got %v", err)
		}
		s.Edit("configmap/a", "{data: {k: one}}")
		s.apply(ConfigMap("a", "k: two"), actions{"a": configured}, app, applier.Expect(plan))
	},
	"a batch is read in bulk": func(t *testing.T, s telling) {
		var documents []string
		for i := range 30 {
			documents = append(documents, ConfigMap(fmt.Sprint("c", i), ""))
		}
		_, err := s.try(Join(documents...))
		Must(t, err)
		Same(t, "reads", len(s.Via.Requests().Where(func(r proxy.Request) bool { return !r.IsWrite() })), 1)
	},
}

func TestEveryFormOfAValueEndsAlike(t *testing.T) {
	t.Parallel()
	for name, tell := range stories {
		for form, wrap := range forms {
			t.Run(name+"/"+form, func(t *testing.T) {
				t.Parallel()
				tell(t, telling{New(t), t, wrap})
			})
		}
	}
}

// foreign has neither an Unwrap nor davit's type.
type foreign struct{ resources.Resource }

func TestAWrapperWithoutUnwrapIsNeverHalfAMember(t *testing.T) {
	t.Parallel()
	s := telling{New(t), t, func(r resources.Resource) resources.Resource { return foreign{r} }}
	result, err := s.try(token, app)
	Must(t, err)
	Mentions(t, errors.New(fmt.Sprint(result.Items[0].Change.Warnings)), "never prune it", "Unwrap")
	s.Expect("secret/token", "{.metadata.labels}", "")
}
