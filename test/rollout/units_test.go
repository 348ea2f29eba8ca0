package rollout_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
)

func TestUnitsGoOneAtATimeWithTheLeaderLast(t *testing.T) {
	db := newDatabase(t)
	db.elect("db-2")
	before := db.set()
	db.on["after db-1 v2"] = func() error { db.runs("v1 v2 v1"); return nil }
	db.on["before db-2 v1"] = func() error { db.runs("v2 v2 v1"); return nil }

	// The rights are those that the manual names, and none is outside the namespace.
	user := db.User(harness.Rights{Namespace: []rbacv1.PolicyRule{
		harness.Rule("apps", "statefulsets", "get", "patch"), harness.Rule("apps", "controllerrevisions", "list"), harness.Rule("", "pods", "list", "delete"),
	}})
	result, err := rollout.StartCanary(t.Context(), user.Client, []resources.Resource{db.release("v2")}, db.hooks(rollout.Last(leader), rollout.Soak(time.Millisecond))...)
	db.ends(rollout.Promoted)(result, err)
	same(t, "the canary's unit", result.Unit, "db-1")
	db.called(turns("v1", "v2", "db-1", "db-0", "db-2")...)
	db.settled("v2 v2 v2", before.Spec.UpdateStrategy)
	same(t, "a plain apply afterwards", db.write(db.release("v2")).Action, resources.Unchanged)
}

func TestALeaderThatMovesStillGoesLast(t *testing.T) {
	for call, c := range map[string]struct {
		to   string
		want []string
	}{
		"after db-2 v2":  {"db-1", turns("v1", "v2", "db-2", "db-0", "db-1")},
		"before db-2 v1": {"db-2", slices.Concat(turns("v1", "v1", "db-2"), turns("v1", "v2", "db-1", "db-0", "db-2"))},
		"before db-1 v1": {"db-1", slices.Concat(turns("v1", "v2", "db-2"), turns("v1", "v1", "db-1"), turns("v1", "v2", "db-0", "db-1"))},
	} {
		t.Run(call, func(t *testing.T) {
			db := newDatabase(t)
			db.elect("db-0")
			db.on[call] = func() error { db.elect(c.to); return nil }
			db.ends(rollout.Promoted)(db.start(db.release("v2"), db.hooks(rollout.Last(leader))...))
			db.called(c.want...)
		})
	}
}

func TestAHookThatFailsPauses(t *testing.T) {
	db := newDatabase(t)
	ctx, strategy := t.Context(), db.set().Spec.UpdateStrategy
	db.on["before db-2 v1"] = func() error { return errors.New("cannot\ndrain \x1b[2J") }
	db.on["after db-1 v2"] = func() error { return errors.New("no quorum") }

	result, err := db.start(db.release("v2"), db.hooks(rollout.Manual(true))...)
	fails(t, err, rollout.ErrPaused, "StatefulSet "+db.Namespace+"/db", `before db-2 failed: cannot drain \x1b[2J`)
	same(t, "the reason", result.Reason, rollout.ReasonBeforeUnit)
	db.runs("v1 v1 v1")
	db.called("before db-2 v1")

	for _, steer := range []string{"resume", "promote", "abort"} {
		refused := db.davit(steer, "sts/db")
		same(t, "the exit code without the hooks", refused.Code, 1)
		says(t, refused.Stderr, "BeforeUnit, AfterUnit", "--skip-hooks")
	}
	db.ends(rollout.Passed)(rollout.Resume(ctx, db.Client, db.id, db.hooks()...))
	db.called(turns("v1", "v2", "db-2")...)

	result, err = rollout.Promote(ctx, db.Client, db.id, db.hooks()...)
	fails(t, err, rollout.ErrPaused, "after db-1 failed: no quorum")
	same(t, "the reason", result.Reason, rollout.ReasonAfterUnit)
	db.runs("v1 v2 v2")
	db.called(turns("v1", "v2", "db-1")...)

	db.ends(rollout.Promoted)(rollout.Resume(ctx, db.Client, db.id, db.hooks()...))
	db.called("after db-1 v2", "before db-0 v1", "after db-0 v2")
	db.settled("v2 v2 v2", strategy)
}

func TestAbortGoesUnitByUnitWithTheSameHooksAndOrder(t *testing.T) {
	db := newDatabase(t, replicas(4))
	db.elect("db-0")
	before := db.set()
	db.on["before db-0 v1"] = func() error { return errors.New("it will not step down") }
	_, err := db.start(db.release("v2"), db.hooks(rollout.Last(leader))...)
	fails(t, err, rollout.ErrPaused, "step down")
	db.runs("v1 v2 v2 v2")
	db.calls = nil

	db.elect("db-3")
	db.on["after db-2 v1"] = func() error { return errors.New("no quorum") }
	result, err := rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...)
	fails(t, err, rollout.ErrPaused, "no quorum", "abort the canary again")
	same(t, "the phase", result.Phase, rollout.Aborting)
	db.called("after db-0 v1", "before db-2 v2", "after db-2 v1") // The first undoes the drain.

	db.ends(rollout.Aborted)(rollout.Resume(t.Context(), db.Client, db.id, db.hooks()...))
	db.called(append([]string{"after db-2 v1"}, turns("v2", "v1", "db-1", "db-3")...)...)
	db.settled("v1 v1 v1 v1", before.Spec.UpdateStrategy)
	same(t, "the spec", db.set().Spec, before.Spec)
	same(t, "applying the old release", db.write(db.release("v1")).Action, resources.Unchanged)
}

func (db *database) file(tag string) string {
	db.t.Helper()
	set := db.release(tag).Value
	set.APIVersion, set.Kind = "apps/v1", "StatefulSet"
	data, err := json.Marshal(set)
	db.must(err)
	path := filepath.Join(db.t.TempDir(), "db.json")
	db.must(os.WriteFile(path, data, 0o600))
	return path
}

func TestTheCommandTakesAStatefulSet(t *testing.T) {
	db := newDatabase(t)
	db.elect("db-2")
	strategy := db.set().Spec.UpdateStrategy

	says(t, db.davit("canary", "-f", db.file("v2"), "--last", leader, "--dry-run").MustSucceed(t).Stdout, "would go to db-1")
	says(t, db.davit("canary", "-f", db.file("v2"), "--last", "role=chief", "--dry-run").MustSucceed(t).Stderr, `no pod matches "role=chief"`)
	for _, selector := range []string{"", " ", "a in ("} {
		same(t, "the exit code of a wrong selector", db.davit("canary", "-f", db.file("v2"), "--last", selector).Code, 2)
	}
	bad := db.davit("canary", "-f", db.file("v2-crash"), "--last", leader)
	same(t, "the exit code", bad.Code, 3)
	says(t, bad.Stderr, "CrashLoopBackOff", "(on db-1)", "statefulset/db takes it back")
	db.runs("v1 v2-crash v1")
	says(t, db.davit("units", "sts/db").MustSucceed(t).Stdout, "UNIT", "db-0", "CrashLoopBackOff", "canary paused: ")
	says(t, db.davit("nodes", "sts/db", "-o", "json").MustSucceed(t).Stdout, `"ordinal": 2`, `"unit": "db-1"`)

	// This pod holds up the controller, which would not create db-1 again before it is mended.
	db.evict(0, func(p *rollout.Pod) bool { return p.Current && p.Restarts > 0 })
	db.davit("abort", "sts/db", "--steady", "0").MustSucceed(t)
	db.settled("v1 v1 v1", strategy)

	says(t, db.davit("canary", "-f", db.file("v2"), "--soak", "0", "--steady", "0").MustSucceed(t).Stdout, "promoted: the new revision is on 3 units")
	db.settled("v2 v2 v2", strategy)
	says(t, db.davit("history", "sts/db").MustSucceed(t).Stdout, "3         no       db:v1", "4         yes      db:v2")
	db.davit("undo", "sts/db").MustSucceed(t)
	gate, err := rollout.WaitReady(t.Context(), db.Client, []resources.ID{db.id}, promptly()...)
	db.must(err)
	same(t, "the gate", gate.DaemonSets[0].Message, "available on 3 of 3 units")
	db.settled("v1 v1 v1", strategy)
}

// A canary of two units makes these writes: the apply, three for each unit, the promotion and the removal of its state.
const writesOfTwoUnits = 9

// checkTurns checks that no two turns overlap, and that each ends with AfterUnit.
func (db *database) checkTurns() {
	db.t.Helper()
	var open string
	for _, call := range db.calls {
		switch words := strings.Fields(call); {
		case open != "" && open != words[1]:
			db.t.Errorf("%q comes within the turn of %s: %q", call, open, db.calls)
		case words[0] == "before":
			open = words[1]
		default:
			open = ""
		}
	}
	same(db.t, "the unit that is owed AfterUnit", open, "")
}

func TestUnitsCutOffAfterEachWrite(t *testing.T) {
	for n := 1; n < writesOfTwoUnits; n++ {
		for _, verb := range []string{"resume", "abort"} {
			t.Run(fmt.Sprint(verb, " after ", n), func(t *testing.T) {
				db := newDatabase(t, replicas(2))
				db.elect("db-1")
				strategy := db.set().Spec.UpdateStrategy
				db.cutAfter(n, func(ctx context.Context, via *harness.Proxy) error {
					_, err := rollout.StartCanary(ctx, via.Client, []resources.Resource{db.release("v2")}, db.hooks(rollout.Last(leader), rollout.Soak(0))...)
					return err
				})
				if verb == "resume" {
					db.ends(rollout.Promoted)(rollout.Resume(t.Context(), db.Client, db.id, db.hooks()...))
					db.settled("v2 v2", strategy)
					same(t, "the calls, less their repeats", slices.Compact(slices.Clone(db.calls)), turns("v1", "v2", "db-0", "db-1"))
				} else {
					db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
					db.settled("v1 v1", strategy)
				}
				db.checkTurns()
			})
		}
	}
}

func TestAnAbortOfUnitsCutOffAfterEachWrite(t *testing.T) {
	for n := 1; n <= 4; n++ { // the old template, and three for the unit
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			db := newDatabase(t, replicas(2))
			strategy := db.set().Spec.UpdateStrategy
			db.ends(rollout.Passed)(db.start(db.release("v2"), db.hooks(rollout.Manual(true))...))
			db.calls = nil
			db.cutAfter(n, func(ctx context.Context, via *harness.Proxy) error {
				_, err := rollout.Abort(ctx, via.Client, db.id, db.hooks()...)
				return err
			})
			db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
			db.settled("v1 v1", strategy)
			same(t, "the calls, less their repeats", slices.Compact(db.calls), turns("v2", "v1", "db-1"))
		})
	}
}

func TestAnotherProcessKeepsTheStoredOrder(t *testing.T) {
	db := newDatabase(t, replicas(4))
	db.elect("db-2")
	db.ends(rollout.Passed)(db.start(db.release("v2"), db.hooks(rollout.Last(leader), rollout.Manual(true))...))
	via := db.Proxy()
	harness.Davit(t, via.Kubeconfig, "rollout", "promote", "sts/db", "--skip-hooks", "--steady", "0").MustSucceed(t)
	same(t, "the order", deletedThrough(via), []string{"db-1", "db-0", "db-2"})
}

func TestNoReadyUnitGoesWhileAnotherIsNot(t *testing.T) {
	db := newDatabase(t, func(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement })
	db.ends(rollout.Passed)(db.start(db.release("v2"), db.hooks(rollout.Manual(true))...))
	db.calls = nil
	ailing := db.units()[0]
	db.on["before db-1 v1"] = func() error {
		db.Nodes.Fail(&ailing, nodes.Unready)
		db.until("db-0 is not ready", func(s *rollout.Snapshot) bool { return !s.Units[0].Pod.Ready })
		return nil
	}
	result, err := rollout.Promote(t.Context(), db.Client, db.id, db.hooks(rollout.Timeout(3*time.Second))...)
	fails(t, err, rollout.ErrPaused, "is not ready", "(on db-0)")
	same(t, "the reason", result.Reason, rollout.ReasonTimeout)
	db.runs("v1 v1 v2")

	_, err = rollout.Abort(t.Context(), db.Client, db.id, db.hooks(rollout.Timeout(3*time.Second))...)
	fails(t, err, jujuerrors.Timeout, "(on db-0)")
	db.runs("v1 v1 v2")

	db.Nodes.Release(&ailing)
	db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
	db.called(slices.Concat(turns("v1", "v1", "db-1"), turns("v2", "v1", "db-2"))...)
}

func TestAUnitThatFailsInThePromotionPausesIt(t *testing.T) {
	db := newDatabase(t)
	tag := db.Namespace // an image that no other test has
	db.on["after db-2 "+tag] = func() error {
		db.Nodes.Release(&db.units()[2])
		db.Nodes.SetImage("db:"+tag, nodes.Missing)
		return nil
	}
	_, err := db.start(db.release(tag), db.hooks()...)
	fails(t, err, rollout.ErrPaused, "ImagePull", "(on db-1)")
	db.runs("v1 " + tag + " " + tag)
	db.calls = nil
	db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
	db.called(turns(tag, "v1", "db-1", "db-2")...)
}

func TestTheDeclaredStrategyComesBack(t *testing.T) {
	onDelete := func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }
	fromFive := func(set *appsv1.StatefulSet) { set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5} }
	for name, c := range map[string]struct {
		edits []setEdit
		units []string
		want  string
	}{
		"OnDelete":                 {[]setEdit{onDelete}, []string{"db-2", "db-1", "db-0"}, "v2 v2 v2"},
		"a partition from ordinal": {[]setEdit{partition(1), fromFive}, []string{"db-7", "db-6"}, "v1 v2 v2"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, c.edits...)
			strategy := db.set().Spec.UpdateStrategy
			db.ends(rollout.Passed)(db.start(db.release("v2"), rollout.Manual(true)))
			db.abort()
			db.settled("v1 v1 v1", strategy)
			db.ends(rollout.Promoted)(db.start(db.release("v2"), db.hooks()...))
			db.called(turns("v1", "v2", c.units...)...)
			db.settled(c.want, strategy)
		})
	}
}

func TestAbortSparesWhatAPartitionHeldAtTheRevisionOnTrial(t *testing.T) {
	db := newDatabase(t, partition(1))
	strategy := db.set().Spec.UpdateStrategy
	result, err := db.start(db.release("v2"))
	db.ends(rollout.Promoted)(result, err)
	says(t, result.Message, "partition of 1 holds back db-0")
	_, err = db.start(db.release("v2", partition(0)))
	fails(t, err, rollout.ErrNotContained, "lowering the partition")

	db.ends(rollout.Passed)(db.start(db.release("v1"), rollout.Manual(true)))
	db.abort()
	db.settled("v1 v2 v2", strategy)
}

func TestScalingDuringACanary(t *testing.T) {
	t.Run("down", func(t *testing.T) {
		db := newDatabase(t)
		db.on["after db-2 v2"] = func() error { db.write(db.release("v2", replicas(2))); return nil }
		result, err := db.start(db.release("v2"), db.hooks(rollout.Manual(true))...)
		db.ends(rollout.Passed)(result, err)
		same(t, "the canary's unit", result.Unit, "db-1")
		db.runs("v1 v2")

		db.write(db.release("v2", replicas(0)))
		result, err = rollout.Resume(t.Context(), db.Client, db.id, db.hooks()...)
		fails(t, err, rollout.ErrPaused, "scaled down")
		same(t, "the reason", result.Reason, rollout.ReasonUnitsGone)
		db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
		db.runs("")
	})
	t.Run("up, and the abort keeps the claims", func(t *testing.T) {
		db := newDatabase(t, replicas(0), withClaim("1Gi"))
		db.addVolumes(3)
		_, _, err := rollout.Apply(t.Context(), db.Client, db.release("v1", replicas(2)), promptly()...)
		db.must(err)
		strategy := db.set().Spec.UpdateStrategy
		db.ends(rollout.Passed)(db.start(db.release("v2", replicas(2)), rollout.Manual(true)))
		db.write(db.release("v2", replicas(3)))
		db.until("the new unit is ready", func(s *rollout.Snapshot) bool { return s.Units[2].Pod != nil && s.Units[2].Pod.Ready })
		db.runs("v1 v2 v2")
		claims := db.claims()

		db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
		db.called(turns("v2", "v1", "db-2", "db-1")...)
		db.settled("v1 v1 v1", strategy)
		same(t, "the number of claims", len(claims), 3)
		same(t, "the claims", db.claims(), claims)
	})
}

// withClaim gives each unit a claim that a scale-down would delete. Its class is named for the namespace.
func withClaim(size string) setEdit {
	return func(set *appsv1.StatefulSet) {
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete"}
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &set.Namespace, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		}}}
	}
}

func (db *database) addVolumes(n int) {
	db.t.Helper()
	for i := range n {
		db.write(resources.New(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(db.Namespace, "-", i)}, Spec: corev1.PersistentVolumeSpec{
			StorageClassName: db.Namespace, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
		}}))
	}
}

// claims returns the UIDs of the claims that are not going.
func (db *database) claims() []types.UID {
	db.t.Helper()
	list, err := db.Client.CoreV1().PersistentVolumeClaims(db.Namespace).List(db.t.Context(), metav1.ListOptions{})
	db.must(err)
	var uids []types.UID
	for _, claim := range list.Items {
		if claim.DeletionTimestamp == nil {
			uids = append(uids, claim.UID)
		}
	}
	return uids
}

func (db *database) settings(value string) resources.Resource {
	return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: db.Namespace}, Data: map[string]string{"a": value}})
}

func TestACanaryOfUnitsRefusesWhatItCannotContain(t *testing.T) {
	db := newDatabase(t)
	db.write(db.settings("1"))
	via := db.Proxy()
	start := func(opt rollout.Option, app ...resources.Resource) error {
		_, err := rollout.StartCanary(t.Context(), via.Client, app, opt)
		return err
	}
	for word, change := range map[string]setEdit{
		"spec.replicas": replicas(2),
		"spec.ordinals": func(set *appsv1.StatefulSet) { set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} },
		"spec.persistentVolumeClaimRetentionPolicy": func(set *appsv1.StatefulSet) {
			set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete"}
		},
		"volumeClaimTemplates": withClaim("1Gi"),
	} {
		fails(t, start(rollout.WithApplyOption(resources.Recreate(true)), db.release("v2", change)), rollout.ErrNotContained, word)
	}
	for _, tag := range []string{"v1", "v2"} {
		fails(t, start(rollout.Option{}, db.settings("2"), db.release(tag)), rollout.ErrOthersDiffer, "ConfigMap "+db.Namespace+"/settings")
	}
	fails(t, start(rollout.Option{}, db.release("v2", partition(3))), jujuerrors.NotValid, "holds back all of its 3 units")
	fails(t, start(rollout.Nodes(intstr.FromInt(2)), db.release("v2")), jujuerrors.NotValid, "are for a DaemonSet")
	fails(t, start(rollout.Last(leader), db.agent("v2")), jujuerrors.NotValid, "are for a StatefulSet")
	if writes := via.Requests().Where(isRealWrite); len(writes) > 0 {
		t.Errorf("unexpected writes:\n%s", writes)
	}
}

func TestTheWorkloadThatChangesGetsTheCanary(t *testing.T) {
	db := newDatabase(t, replicas(1))
	db.apply(db.agent("v1"))
	for name, c := range map[string]struct {
		agent, db string
		opt       rollout.Option
		want      string
	}{
		"only the StatefulSet": {"v1", "v2", rollout.Option{}, "StatefulSet"},
		"both":                 {"v2", "v2", rollout.Option{}, "DaemonSet"},
		"both, with Last":      {"v2", "v2", rollout.Last(leader), "StatefulSet"},
	} {
		result, err := rollout.StartCanary(t.Context(), db.Client, []resources.Resource{db.release(c.db), db.agent(c.agent)},
			c.opt, rollout.ApplyOthers(true), rollout.WithApplyOption(resources.DryRun(true)))
		db.ends(rollout.Planned)(result, err)
		same(t, name, result.ID.Kind, c.want)
	}
}

func TestASetsRunsDuringACanaryOfUnits(t *testing.T) {
	db := newDatabase(t)
	ctx, strategy := t.Context(), db.set().Spec.UpdateStrategy
	run := func(release resources.Resource, opts ...applier.Option) (applier.Result, error) {
		batch := applier.New(applier.Set("app"), applier.Namespace(db.Namespace))
		batch.Apply(db.settings("1"), release)
		return batch.Run(ctx, db.Client, opts...)
	}
	_, err := run(db.release("v1"))
	db.must(err)
	db.ends(rollout.Passed)(db.start(db.release("v2"), rollout.Manual(true)))

	_, err = run(db.release("v1"))
	fails(t, err, resources.ErrConflict, "canary", "spec.template")
	_, err = run(db.release("v2", func(set *appsv1.StatefulSet) { set.Spec.ServiceName = "other" }), applier.Recreate(true))
	fails(t, err, resources.ErrConflict, "canary", "spec.serviceName")
	_, err = rollout.Restart(ctx, db.Client, db.id)
	fails(t, err, resources.ErrConflict, "canary")
	_, err = rollout.Undo(ctx, db.Client, db.id, 0)
	fails(t, err, resources.ErrConflict, "canary")
	_, err = run(db.release("v2", func(set *appsv1.StatefulSet) { set.Labels = map[string]string{"later": "1"} }))
	db.must(err)
	same(t, "the strategy", db.set().Spec.UpdateStrategy.Type, appsv1.OnDeleteStatefulSetStrategyType)
	db.runs("v1 v1 v2")
	says(t, harness.Davit(t, db.Kubeconfig, "status", "sts/db").Stdout, "OnDelete")

	db.ends(rollout.Promoted)(rollout.Promote(ctx, db.Client, db.id, promptly()...))
	db.settled("v2 v2 v2", strategy)
	members, missing, err := applier.Inventory(ctx, db.Client, "app", applier.Namespace(db.Namespace))
	db.must(err)
	same(t, "members and missing", []int{len(members), len(missing)}, []int{2, 0})
}

func TestAnotherWriterPausesThePromotionOfUnits(t *testing.T) {
	db := newDatabase(t)
	strategy := db.set().Spec.UpdateStrategy
	db.on["before db-1 v1"] = func() error {
		db.kubectl("set", "image", "sts/db", "db=db:v3")
		return nil
	}
	result, err := db.start(db.release("v2"), db.hooks()...)
	fails(t, err, rollout.ErrPaused, "someone else has changed the template")
	same(t, "the reason", result.Reason, rollout.ReasonStatefulSetChanged)
	db.runs("v1 v1 v2")
	db.ends(rollout.Aborted)(rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...))
	db.settled("v1 v1 v1", strategy)
}

func TestAnAbortStopsAtAUnitThatDoesNotComeBack(t *testing.T) {
	db := newDatabase(t, replicas(2))
	old := db.Namespace // an image that no other test has
	_, _, err := rollout.Apply(t.Context(), db.Client, db.release(old), promptly()...)
	db.must(err)
	db.on["after db-0 v2"] = func() error { return errors.New("no quorum") }
	_, err = db.start(db.release("v2"), db.hooks()...)
	fails(t, err, rollout.ErrPaused, "no quorum")

	db.Nodes.SetImage("db:"+old, nodes.Missing)
	_, err = rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...)
	fails(t, err, resources.ErrStuck, "ImagePull", "(on db-0)", "abort the canary again")
	db.runs(old + " v2")

	db.kubectl("delete", "pod", "db-1")
	result, err := rollout.Abort(t.Context(), db.Client, db.id, db.hooks()...)
	fails(t, err, resources.ErrStuck, "abort the canary again")
	same(t, "the phase while AfterUnit is owed", result.Phase, rollout.Aborting)
	result, err = rollout.Abort(t.Context(), db.Client, db.id, promptly(rollout.SkipHooks(true))...)
	fails(t, err, resources.ErrStuck, "aborted, but")
	same(t, "the phase", result.Phase, rollout.Aborted)
	same(t, "the state", db.set().Annotations[stateKey], "")
}

func TestSettingsAndACanaryOfUnits(t *testing.T) {
	db := newDatabase(t, replicas(0), func(set *appsv1.StatefulSet) {
		from := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}
		set.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: from}}
	})
	app := func(tag, setting string) []resources.Resource {
		return []resources.Resource{db.settings(setting), db.release(tag, replicas(2))}
	}
	run := func(objects []resources.Resource, wait bool) error {
		batch := applier.New(applier.Wait(wait), applier.WithWaitOption(resources.Steady(0)))
		batch.Apply(objects...)
		_, err := batch.Run(t.Context(), db.Client)
		return err
	}
	db.must(run(app("v1", "1"), true))
	db.must(run(app("v1", "2"), true))
	restarted := db.set()
	db.ends(rollout.Unneeded)(rollout.StartCanary(t.Context(), db.Client, app("v1", "2"), promptly()...))

	db.ends(rollout.Passed)(rollout.StartCanary(t.Context(), db.Client, app("v2", "2"), promptly(rollout.Soak(0), rollout.Manual(true))...))
	fails(t, run(app("v2", "3"), false), resources.ErrConflict, "canary")
	same(t, "the setting", db.kubectl("get", "configmap", "settings", "-o", "jsonpath={.data.a}"), "2")
	db.runs("v1 v2")
	db.abort()
	same(t, "the spec", db.set().Spec, restarted.Spec)
}
