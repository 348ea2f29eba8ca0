package releases_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// large returns ConfigMaps of 512 KiB each that do not compress.
func large(seed byte, count int) string {
	random, noise := rand.NewChaCha8([32]byte{seed}), make([]byte, 512<<10)
	var documents []string
	for i := range count {
		_, _ = random.Read(noise)
		documents = append(documents, fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large%d"}, "binaryData": {"a": %q}}`,
			i, base64.StdEncoding.EncodeToString(noise)))
	}
	return Join(documents...)
}

func TestARollbackIsARunLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := New(t)
	web := func(tag string) string { return strings.Replace(Workload("Deployment", "web", "", ""), ":v1", tag, 1) }
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	shipper := applier.FieldManager("shipper")
	s.Apply(Join(release(1), web(":v1")), app, history, shipper, applier.Label{Key: "release", Value: "one"})
	s.Apply(Join(release(2), web(":v2"), claim), app, shipper, applier.Label{Key: "newer", Value: "two"})
	s.Edit("deployment/web", "{metadata: {labels: {theirs: kept}}}")

	withoutRealWrites(t, s, func() {
		if _, err := tryRollback(t, s, 0); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("got %v", err)
		}
		Same(t, "a dry run", Actions(rollback(t, s, 0, applier.AllowDataLoss(true), applier.DryRun(true))), map[string]resources.Action{
			"settings": resources.Configured, "web": resources.Configured, "token1": resources.Created, "token2": resources.Deleted, "data": resources.Deleted,
		})
	})

	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return IsRealWrite(r) && r.Name == "web" }, proxy.Do(proxy.Fail(403))))
	_, err := tryRollback(t, s, 0, applier.AllowDataLoss(true))
	Mentions(t, err, "revision 1 of set", "/web")
	Same(t, "after a failure", releaseAt(s), 2)

	result := rollback(t, s, 0, applier.AllowDataLoss(true), applier.Wait(true), applier.WithWaitOption(resources.Steady(0)))
	Same(t, "the target", result.RollbackTo, applier.RollbackTarget{Revision: 1, Reason: "the last that succeeded before revision 2"})
	Same(t, "the release", releaseAt(s), 1)
	s.Absent("persistentvolumeclaim/data")
	s.Expect("deployment/web", "{.metadata.labels['release','newer','theirs']} {.status.updatedReplicas} {.spec.template.spec.containers[0].image}", "one kept 1 "+Image)
	Same(t, "outcomes", outcomes(t, s), "1 succeeded, 2 succeeded, 3 undone, 4 succeeded")
	Same(t, "what it went back to", revisions(t, s)[3].RollbackTo, 1)
	s.Quietly(func() {
		rollback(t, s, 1)
		s.Apply(Join(release(1), web(":v1")), app, shipper, applier.Label{Key: "release", Value: "one"})
	})
}

func TestALargeReleaseRollsBackUnlessItIsDamaged(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try(large(1, 10), app, history)
	Must(t, err)
	first := s.Field("configmap/large9", "{.binaryData.a}")
	_, err = s.Try(ConfigMap("small", ""), app)
	Must(t, err)
	rollback(t, s, 0)
	if s.Absent("configmap/small"); s.Field("configmap/large9", "{.binaryData.a}") != first {
		t.Error("the content is not back")
	}

	s.Remove("secret/davit-set-app.v3-6")
	s.Edit("secret/davit-set-app.v2-1", "{data: {part: AAAA}}")
	var damage []string
	for _, r := range revisions(t, s) {
		damage = append(damage, r.Damage)
	}
	Same(t, "damage", damage, []string{"", "its content does not match its checksum", "part 6 of 6 is missing"})
	withoutRealWrites(t, s, func() {
		for to, want := range map[int]string{0: "revision 2 of set", 2: "checksum", 3: "part 6 of 6 is missing"} {
			_, err := tryRollback(t, s, to)
			if Mentions(t, err, want); !errors.Is(err, jujuerrors.NotValid) {
				t.Errorf("not NotValid: %v", err)
			}
		}
	})
}

func TestARunStoresADamagedCurrentRevisionAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	s.Edit("secret/davit-set-app.v1-1", "{metadata: {labels: {harmless: a}}}")
	Same(t, "after a harmless edit", s.Apply(release(1), app).Revision, 1)
	s.Edit("secret/davit-set-app.v1-1", "{data: {part: AAAA}}")
	Same(t, "after damage", s.Apply(release(1), app).Revision, 2)
}

func TestWhatARollbackRefusesBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	s := New(t)
	refuses := func(to int, kind error, words ...string) {
		t.Helper()
		withoutRealWrites(t, s, func() {
			_, err := tryRollback(t, s, to)
			if Mentions(t, err, words...); !errors.Is(err, kind) {
				t.Errorf("not %v: %v", kind, err)
			}
		})
	}
	refuses(0, jujuerrors.NotFound, "does not exist")
	s.Apply(release(1), app)
	refuses(0, jujuerrors.NotFound, "keeps no history")
	s.Apply(CRD(AnySpec))
	s.Apply(Join(release(1), Gadget("one", "")), app, history)
	refuses(0, jujuerrors.NotFound, "no revision before 1")
	refuses(7, jujuerrors.NotFound, "no revision 7; it keeps 1")
	refuses(-2, jujuerrors.NotValid, "negative")

	s.Create(ConfigMap("owner", ""))
	s.Apply(release(2), app, applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "owner", UID: s.Get("configmap/owner").GetUID()})
	s.Apply(release(3), app)
	s.Remove("configmap/owner")
	s.Create(ConfigMap("owner", ""))
	refuses(2, jujuerrors.NotValid, "its owner ConfigMap", "garbage collector")

	s.Apply(strings.Replace(CRD(AnySpec), "served: true", "served: false", 1))
	harness.Eventually(t, "v1 is not served", func() error {
		if _, err := s.Client.Discovery().ServerResourcesForGroupVersion(s.Namespace + ".test/v1"); err == nil {
			return errors.New("it is")
		}
		return nil
	})
	refuses(1, jujuerrors.NotSupported, "revision 1 of set", "Gadget", "no kind Gadget in "+s.Namespace+".test/v1")
}

// hooked wraps a ConfigMap, and may change it before it is applied.
type hooked struct {
	*resources.Object[*corev1.ConfigMap]
	stamp string
}

func (h hooked) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	if h.stamp != "" {
		h.Value.Data["stamp"] = h.stamp
	}
	return h.Object.Apply(ctx, client, opts...)
}

// opaque shows nothing of the resource that it wraps.
type opaque struct{ resources.Resource }

func TestWhatCannotBeReplayedIsKept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(ConfigMap("observed", ""))
	run := func(version string) {
		value := func(name string) *resources.Object[*corev1.ConfigMap] {
			return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.Namespace}, Data: map[string]string{"v": version}})
		}
		observed := value("observed")
		Must(t, observed.Get(t.Context(), s.Davit))
		observed.Value.Data = map[string]string{"v": version}
		queue := applier.New(app, history)
		queue.Apply(value("plain"), hooked{value("hooked"), ""}, hooked{value("stamped"), version}, opaque{value("opaque")}, observed)
		_, err := s.Run(queue)
		Must(t, err)
	}
	run("one")
	run("two")
	want := map[string]resources.Action{
		"plain": resources.Configured, "hooked": resources.Configured, "stamped": applier.Kept, "opaque": applier.Kept, "observed": applier.Kept,
	}
	result := rollback(t, s, 0)
	Same(t, "actions", Actions(result), want)
	stamped := slices.IndexFunc(result.Items, func(item applier.Item) bool { return item.ID.Name == "stamped" })
	Mentions(t, errors.New(result.Items[stamped].Message), "revision 1 cannot replay it", "wrapper")
	for name, value := range map[string]string{"plain": "one", "hooked": "one", "stamped": "two", "opaque": "two", "observed": "two"} {
		s.Expect("configmap/"+name, "{.data.v}", value)
	}

	t.Log("the rollback's own revision spares them too, also one that has gone")
	s.Remove("configmap/opaque")
	run("three")
	s.Remove("configmap/observed")
	Same(t, "actions", Actions(rollback(t, s, 3)), want)
	declared, err := applier.Declarations(t.Context(), s.Davit, "app", applier.CurrentRevision, in(s)...)
	Must(t, err)
	Same(t, "declarations", fmt.Sprint(declared), s.Expand("[ConfigMap $NS/plain ConfigMap $NS/hooked]"))
}

func TestARollbackDoesNotActOnAnOutdatedChoice(t *testing.T) {
	t.Parallel()
	s := New(t)
	other := s.As(s.Access)
	s.Apply(release(1), app, history)
	s.Apply(release(2), app)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.Verb == "create" && r.Resource == "leases" }, func(proxy.Request) proxy.Action {
		if _, err := other.Try(release(3), app); err != nil {
			t.Error(err)
		}
		return proxy.Pass()
	}))
	if _, err := tryRollback(t, s, 0); !errors.Is(err, resources.ErrConflict) {
		t.Errorf("got %v", err)
	}
	Same(t, "the release", releaseAt(s), 3)
}
