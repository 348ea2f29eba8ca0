package embedders_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// editing changes its value in Apply, as the type critical of docs/embedding.md does.
type editing struct {
	*object
	edit func(*unstructured.Unstructured)
}

func (e editing) Apply(ctx context.Context, c kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	e.edit(e.Value)
	return e.object.Apply(ctx, c, opts...)
}
func (e editing) Clone() resources.Resource       { return editing{e.object.Clone().(*object), e.edit} }
func (editing) CanDryRun(resources.Resource) bool { return true }

func valueOf(s *Story, document string) *object { return s.Read(document)[0].(*object) }

func applyAll(s *Story, rs []resources.Resource, opts ...applier.Option) (applier.Result, error) {
	q := applier.New()
	q.Apply(rs...)
	return s.Run(q, opts...)
}

func setKey(key, value string) func(*unstructured.Unstructured) {
	return func(u *unstructured.Unstructured) { _ = unstructured.SetNestedField(u.Object, value, "data", key) }
}

const gadget = "gadgets.$NS.test/g"

func TestAnUnchangedRunOfAnEditingWrapperRunsNoHook(t *testing.T) {
	t.Parallel()
	s := New(t)
	var result applier.Result
	for range 3 {
		var err error
		result, err = applyAll(s, []resources.Resource{editing{valueOf(s, ConfigMap("a", "k: v")), setKey("x", "y")},
			valueOf(s, WithMetadata(job("migrate", "v1"), "annotations: {helm.sh/hook: pre-upgrade}"))}, app, applier.HelmHooks(true))
		Must(t, err)
	}
	Same(t, "the actions", Actions(result), actions{"a": unchanged, "migrate": applier.Skipped})
	Same(t, "Leases taken", len(s.Via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "create" && r.Resource == "leases" })), 1)
}

func TestAHookRunsForAChangeThatOnlyAWrapperMakes(t *testing.T) {
	t.Parallel()
	s := New(t)
	hook := WithMetadata(job("migrate", "v1"), "annotations: {helm.sh/hook: pre-upgrade}")
	run := func(version string, more ...applier.Option) applier.Result {
		result, err := applyAll(s, []resources.Resource{editing{valueOf(s, ConfigMap("a", "k: v1")), setKey("k", version)}, valueOf(s, hook)},
			append(more, app, applier.HelmHooks(true))...)
		Must(t, err)
		return result
	}
	run("v1")
	want := map[string]resources.Action{"a": resources.Configured, "migrate": resources.Created}
	Same(t, "the dry run", Actions(run("v2", applier.DryRun(true))), want)
	Same(t, "the run", Actions(run("v2", applier.History(3))), want)
}

func TestAnOwnerThatAWrapperDeclaresIsKept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("owner", ""), app)
	ref := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: s.Get("configmap/owner").GetUID()}
	child := func() resources.Resource {
		return editing{valueOf(s, ConfigMap("child", "k: v")), func(u *unstructured.Unstructured) { u.SetOwnerReferences([]metav1.OwnerReference{ref}) }}
	}
	_, err := applyAll(s, []resources.Resource{valueOf(s, ConfigMap("owner", "")), child()}, app)
	Must(t, err)
	for range 2 {
		result, err := applyAll(s, []resources.Resource{child()}, app)
		Must(t, err)
		Same(t, "the owner", Actions(result)["owner"], applier.Kept)
	}
	s.Present("configmap/owner", "configmap/child")
}

func TestTheOwnerOfAForeignMemberIsKept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("owner", ""), app)
	child := WithMetadata(ConfigMap("child", "k: v"), fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]", s.Get("configmap/owner").GetUID()))
	s.Apply(Join(ConfigMap("owner", ""), child), app)
	result, err := applyAll(s, []resources.Resource{foreign{valueOf(s, child)}}, app, applier.AllowEmpty(true))
	Must(t, err)
	Same(t, "the owner", Actions(result)["owner"], applier.Kept)
	s.Present("configmap/child")
}

func TestTheCRDOfAForeignMemberIsKept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(CRD(AnySpec), Gadget("g", "")), app)
	result, err := applyAll(s, []resources.Resource{foreign{valueOf(s, Gadget("g", ""))}}, app, applier.AllowDataLoss(true))
	Must(t, err)
	Same(t, "it has changed something", result.Changed(), false)
	s.Present("customresourcedefinition/gadgets.$NS.test")
}

func TestARollbackKeepsWhatItsRevisionHadAsForeign(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(CRD(AnySpec))
	_, err := applyAll(s, []resources.Resource{valueOf(s, ConfigMap("a", "")), foreign{valueOf(s, Gadget("g", ""))}}, app, applier.History(3))
	Must(t, err)
	s.Apply(Join(ConfigMap("a", ""), Gadget("g", "")), app)
	result, err := applier.Rollback(t.Context(), s.Davit, "app", 1, applier.Namespace(s.Namespace))
	Must(t, err)
	Same(t, "items", len(result.Items), 2)
	s.Present(gadget)
}

// hiding wraps each value without Unwrap.
type hiding struct{ applier.Applier }

func (d hiding) Apply(values ...resources.Resource) {
	for _, r := range values {
		d.Applier.Apply(foreign{r})
	}
}

func (d hiding) Delete(values ...resources.Resource) {
	for _, r := range values {
		d.Applier.Delete(foreign{r})
	}
}

func TestSyncDeletesNothingThatItAppliesBehindADecoratorThatHidesValues(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{{"custom", Gadget("g", ""), gadget}, {"builtin", ConfigMap("a", ""), "configmap/a"}} {
		t.Run(c[0], func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(CRD(AnySpec))
			current := s.Read(c[1])
			_, err := applyAll(s, current) // which gives the value its namespace
			Must(t, err)
			q := hiding{applier.New()}
			applier.Sync(q, current, s.Read(c[1]))
			_, err = s.Run(q)
			Mentions(t, err, "applied and then deleted")
			s.Present(c[2])
		})
	}
}

type failingLate struct {
	resources.Resource
	after func() error
}

func (a failingLate) Apply(ctx context.Context, c kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	change, err := a.Resource.Apply(ctx, c, opts...)
	if err != nil {
		return change, err
	}
	if err := a.after(); err != nil {
		return resources.Change{}, err
	}
	return change, nil
}

type unwrapping struct{ failingLate }

func (u unwrapping) Unwrap() resources.Resource { return u.Resource }

func TestAWriteIsUndoneThoughItsWrapperDropsTheChange(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("a", "k: old"), app)
	_, err := applyAll(s, []resources.Resource{unwrapping{failingLate{valueOf(s, ConfigMap("a", "k: new")), func() error { return errors.New("audit is down") }}}}, app)
	Mentions(t, err, "audit is down")
	s.Expect("configmap/a", "{.data.k}", "old")
}

func TestAPanicInAForeignWrapperOfACustomResourceIsUndone(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(CRD(AnySpec), Gadget("g", "size: 1")))
	func() {
		defer func() { Same(t, "it has panicked", recover() != nil, true) }()
		_, _ = applyAll(s, []resources.Resource{failingLate{valueOf(s, Gadget("g", "size: 2")), func() error { panic("bug") }}})
	}()
	s.Expect(gadget, "{.spec.size}", "1")
}

func TestAPanicInTheCleanUpOfAHookDoesNotSkipTheUndo(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("a", "k: old"), app, applier.History(3))
	hook := WithMetadata(job("check", "crash"), "annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: hook-failed}")
	func() {
		defer func() { Same(t, "it has panicked", recover() != nil, true) }()
		_, _ = applyAll(s, []resources.Resource{valueOf(s, ConfigMap("a", "k: new")), panicsOnDelete{valueOf(s, hook)}}, app, applier.HelmHooks(true))
	}()
	s.Expect("configmap/a", "{.data.k}", "old")
}

func TestAPanicInOnProgressDoesNotSkipTheUndo(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("a", "k: old"), app, applier.History(3))
	func() {
		defer func() { Same(t, "it has panicked", recover() != nil, true) }()
		_, _ = s.Try(Join(ConfigMap("a", "k: new"), annotated(ConfigMap("common", ""), "shared: 'true'"), refused), app, applier.OnProgress(func(item applier.Item) {
			if item.Action == applier.Kept {
				panic("unknown action")
			}
		}))
	}()
	s.Expect("configmap/a", "{.data.k}", "old")
}

type panicsOnDelete struct{ *object }

func (panicsOnDelete) Delete(context.Context, kubernetes.Interface, ...resources.DeleteOption) (resources.Change, error) {
	panic("bug")
}

func TestAJobThatAWrapperEditsRunsOnce(t *testing.T) {
	t.Parallel()
	s, q := New(t), applier.New()
	q.Apply(editing{valueOf(s, annotated(job("seed", "v1"), "update: once")), func(u *unstructured.Unstructured) {
		_ = unstructured.SetNestedField(u.Object, int64(600), "spec", "activeDeadlineSeconds")
	}})
	_, err := s.Run(q, app)
	Must(t, err)
	s.Remove("job/seed")
	s.AwaitAbsent("job/seed")
	result, err := s.Run(q, app)
	Must(t, err)
	Same(t, "the action", result.Items[0].Action, resources.Unchanged)
}

func TestADryRunShowsAWrappersEditOfANewKind(t *testing.T) {
	t.Parallel()
	s := New(t)
	result, err := applyAll(s, []resources.Resource{valueOf(s, CRD(AnySpec)), editing{valueOf(s, Gadget("g", "size: 1")), func(u *unstructured.Unstructured) {
		_ = unstructured.SetNestedField(u.Object, int64(2), "spec", "size")
	}}}, applier.DryRun(true))
	Must(t, err)
	Same(t, "the size", s.FieldOf(result.Items[1].Change.After, "{.spec.size}"), "2")
}

func TestARunThatStartsAgainMakesAWrappersEditOnce(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("a", "k: v"), app)
	_, err := applyAll(s, []resources.Resource{appending{valueOf(s, ConfigMap("a", "k: v"))}}, app)
	Must(t, err)
	s.Expect("configmap/a", "{.data.k}", "v+")
}

type appending struct{ *object }

func (a appending) Clone() resources.Resource { return appending{a.object.Clone().(*object)} }

func (a appending) Apply(ctx context.Context, c kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	k, _, _ := unstructured.NestedString(a.Value.Object, "data", "k")
	setKey("k", k+"+")(a.Value)
	return a.object.Apply(ctx, c, opts...)
}
