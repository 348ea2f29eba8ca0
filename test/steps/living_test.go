package steps_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// justBefore does something once, while the first real request with a verb and a resource waits.
func justBefore(s *Story, verb, resource string, do func()) {
	var once sync.Once
	matches := func(r proxy.Request) bool { return IsRealWrite(r) && r.Verb == verb && r.Resource == resource }
	s.Via.SetHook(proxy.Every(matches, func(proxy.Request) proxy.Action {
		once.Do(do)
		return proxy.Pass()
	}))
}

func TestWhatAnEarlierJobDoesToALaterObjectIsSeen(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{
		"a step": annotated(job("prepare", "v1", ""), "step: '-1'"),
		"a hook": hook(job("prepare", "v1", ""), "pre-upgrade", "", ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			rest := Join(ConfigMap("removed", ""), ConfigMap("edited", "mode: normal"))
			s.Apply(rest, app)
			justBefore(s, "create", "jobs", func() {
				s.Remove("configmap/removed")
				s.Edit("configmap/edited", "{data: {mode: maintenance}}")
			})
			s.Apply(Join(first, rest, ConfigMap("new", "")), app, applier.HelmHooks(true))
			s.Present("configmap/removed")
			s.Expect("configmap/edited", "{.data.mode}", "normal")
		})
	}
}

func TestAJobThatExpiresDuringARunIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	migration := annotated(job("migrate", "v1", ""), "update: once")
	s.Apply(migration, app)
	justBefore(s, "patch", "jobs", func() {
		s.Remove("job/migrate")
		s.AwaitAbsent("job/migrate")
	})
	result := s.Apply(WithMetadata(migration, "labels: {chart: next}"), app)
	Same(t, "action", result.Items[0].Action, resources.Unchanged)
	Same(t, "runs", count(landed(s.Via.Requests()), "create jobs/migrate"), 1)
}

func TestAJobThatSucceedsDuringTheUndoIsRemembered(t *testing.T) {
	t.Parallel()
	s := New(t)
	slow := annotated(strings.Replace(job("migrate", "v1", ""), "spec: {", "spec: {suspend: true, ", 1), "update: once")
	justBefore(s, "delete", "jobs", func() {
		s.Patch("job/migrate", types.MergePatchType, "{spec: {suspend: false}}")
		s.Await("job/migrate", "{.status.conditions[?(@.type=='Complete')].status}", "True")
	})
	result, err := s.Try(Join(slow, refused), app, applier.Concurrency(1))
	wasUndone(t, result, err, "spec.replicas")
	result, err = s.Try(slow, app, applier.DryRun(true))
	Must(t, err)
	Same(t, "the next run", result.Items[0].Action, resources.Unchanged)
}

func TestASuccessIsRememberedWhileItsNewNamespaceHoldsData(t *testing.T) {
	t.Parallel()
	s := New(t)
	fresh := s.Namespace + "-new"
	opts := []applier.Option{app, applier.Namespace(fresh), applier.CreateNamespace(true)}
	migration := annotated(job("migrate", "v1", ""), "step: '-1'", "update: once")
	justBefore(s, "create", "deployments", func() { s.Create(WithMetadata(ConfigMap("migrated", ""), "namespace: "+fresh)) })
	_, err := s.Try(Join(migration, refused), opts...)
	Mentions(t, err, "spared", "/migrated")
	_, err = s.Try(migration, opts...)
	Must(t, err)
	Same(t, "runs", count(landed(s.Via.Requests()), "create jobs/migrate"), 1)
}

// installsGadgets plays an operator, which installs its CRD once it exists and makes a Secret for the Gadget.
func installsGadgets(s *Story, scope string) applier.OnProgress {
	return func(i applier.Item) {
		switch {
		case i.Action != resources.Created || i.Report.Status != "":
		case i.ID.Name == "operator":
			s.Create(strings.Replace(CRD(AnySpec), "Namespaced", scope, 1))
		case i.ID.Kind == "Gadget":
			s.Create(secret("issued", "x"))
		}
	}
}

var firstOperator = annotated(Workload("Deployment", "operator", "replicas: 0", ""), "step: '-1'")

func TestASuccessOutlastsTheWaitForAKind(t *testing.T) {
	t.Parallel()
	s := New(t)
	batch := Join(firstOperator, annotated(job("migrate", "v1", ""), "step: '-1'", "update: once"), Gadget("one", ""))
	_, err := s.Try(batch, app, installsGadgets(s, "Namespaced"))
	Must(t, err)
	s.Remove("job/migrate")
	s.Apply(batch, app)
	Same(t, "runs", count(landed(s.Via.Requests()), "create jobs/migrate"), 1)
}

func TestAnObjectOfAnAwaitedKindIsWrittenWhileOthersWaitForWhatItMakes(t *testing.T) {
	t.Parallel()
	s := New(t)
	batch := Join(firstOperator, Gadget("one", ""), annotated(ConfigMap("user", ""), "after: Secret/issued"))
	_, err := s.Try(batch, app, installsGadgets(s, "Namespaced"), applier.Timeout(time.Minute))
	Must(t, err)
	Same(t, "writes", landed(s.Via.Requests()), []string{"create deployments/operator", "create gadgets/one", "create configmaps/user"})
}

// embedding wraps a type of package resources, and so shows what that declares.
type embedding struct {
	*resources.Object[*unstructured.Unstructured]
}

func embed(r resources.Resource) embedding {
	return embedding{resources.New(r.(resources.Inspector).Inspect().Intent)}
}

func TestAWrappedObjectOfAnAwaitedKindIsKeptInARevision(t *testing.T) {
	t.Parallel()
	s := New(t)
	queue := applier.New(app, applier.History(2), installsGadgets(s, "Cluster"))
	queue.Apply(s.Read(firstOperator)[0], embed(s.Read(Gadget("one", ""))[0]))
	result, err := s.Run(queue)
	Must(t, err)
	Same(t, "revision", result.Revision, 1)
}

// logged wraps any resource, as a program does with those that it has read from manifests. It is no Inspector.
type logged struct{ resources.Resource }

func (l logged) Unwrap() resources.Resource { return l.Resource }

func (l logged) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	return l.Resource.Apply(ctx, client, opts...)
}

func TestAWrapperOfTheInterfaceKeepsItsStep(t *testing.T) {
	t.Parallel()
	s := New(t)
	queue := applier.New()
	for _, r := range s.Read(ConfigMap("later", ""), annotated(job("migrate", "crash", ""), "step: '-1'")) {
		queue.Apply(logged{r})
	}
	result, err := s.Run(queue)
	wasUndone(t, result, err, "migrate")
	Same(t, "the next step", Actions(result)["later"], applier.Skipped)
}

func TestAWrapperOfTheInterfaceKeepsTheDataGuard(t *testing.T) {
	t.Parallel()
	s := New(t)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	s.Apply(claim)
	queue := applier.New()
	applier.Sync(queue, []resources.Resource{&logged{s.Read(claim)[0]}}, s.Read(ConfigMap("rest", "")))
	_, err := s.Run(queue)
	Mentions(t, err, "pruning it would destroy")
	s.Expect("persistentvolumeclaim/data", "{.metadata.deletionTimestamp}", "")
}
