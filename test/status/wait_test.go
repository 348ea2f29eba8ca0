package status_test

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

// held applies a DaemonSet whose pods do not start until release is called.
func (p place) held() (rs []resources.Resource, release func()) {
	image := p.Namespace + ":hold"
	ds := p.daemonSet("app", image)
	p.apply(ds)
	return []resources.Resource{ds}, func() { p.Nodes.SetImage(image, nodes.Healthy) }
}

func awaitWatch(t *testing.T, via *harness.Proxy, resource string) {
	t.Helper()
	harness.Eventually(t, resource+" are watched", func() error {
		if len(via.Requests().Where(func(r proxy.Request) bool { return r.IsWatch() && r.Resource == resource && r.Code != 0 })) == 0 {
			return errors.New("not yet")
		}
		return nil
	})
}

func TestWaitSurvivesADroppedConnectionAndAnExpiredVersion(t *testing.T) {
	p := newPlace(t)
	rs, release := p.held()
	via := p.Proxy()
	w := p.start(resources.WaitActive, via.Client, rs)
	w.sees("ContainerCreating on 3 nodes")
	awaitWatch(t, via, "daemonsets")
	ofDaemonSets := func(r proxy.Request) bool { return r.IsWatch() && r.Resource == "daemonsets" }
	via.SetHook(proxy.Nth(1, ofDaemonSets, proxy.Do(proxy.Answer(apierrors.NewResourceExpired("too old resource version").Status()))))
	via.DropConnections()
	harness.Eventually(t, "the watch is open for the third time", func() error {
		w.clock.Advance(time.Second)
		if watches := via.Requests().Where(ofDaemonSets); len(watches) < 3 {
			return errors.New(watches.String())
		}
		return nil
	})
	release()
	w.ends(time.Second, nil, "3 of 3")
}

func TestWaitPollsWhereWatchingIsForbidden(t *testing.T) {
	t.Parallel()
	for name, verbs := range map[string][]string{"list": {"get", "list"}, "get": {"get"}} {
		t.Run(name, func(t *testing.T) {
			p := newPlace(t)
			rs, release := p.held()
			via := p.ProxyFor(p.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("apps", "daemonsets", verbs...)}}))
			w := p.start(resources.WaitActive, via.Client, rs)
			w.sees()
			release()
			w.ends(time.Second, nil, "3 of 3", "could not read pods")
		})
	}
}

func TestWaitEndsOnAForbiddenRead(t *testing.T) {
	p := newPlace(t)
	rs, _ := p.held()
	user := p.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("", "configmaps", "get")}})
	p.start(resources.WaitActive, user.Client, rs).ends(0, jujuerrors.Forbidden, "DaemonSet")
}

func TestWaitOutlastsOneCrashAndALateSecret(t *testing.T) {
	p := newPlace(t)
	ds := p.daemonSet("app", "app:crash-once")
	mountSecret(&ds.Spec.Template.Spec)
	p.apply(ds)
	w := p.await(ds)
	w.sees(`"tls" not found`)
	w.clock.Advance(20 * time.Second)
	p.apply(resources.New(&corev1.Secret{ObjectMeta: p.meta("tls")}))
	w.ends(0, nil, "3 of 3")
}

func TestWaitNeverEndsEarlyForLackOfCapacity(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:v1")
	web.Value.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}
	p.apply(web)
	w := p.await(web, resources.Timeout(time.Hour))
	w.sees("Insufficient cpu")
	w.ends(5*time.Minute, jujuerrors.Timeout, "Deployment", "Insufficient cpu")
}

func TestWaitDoesNotHangOnAnUnusedClaim(t *testing.T) {
	p := newPlace(t)
	p.apply(resources.New(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: p.Namespace}, Provisioner: "example.com/none",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}))
	claim := resources.New(p.claim(p.Namespace))
	p.apply(claim)
	p.await(claim).ends(0, nil, "first use")
}

func TestWaitForAJobThatItsTimeToLiveRemoves(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]error{"healthy": nil, "crash": resources.ErrStuck} {
		t.Run(image, func(t *testing.T) {
			p := newPlace(t)
			job := resources.New(&batchv1.Job{ObjectMeta: p.meta("job"), Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(0)), BackoffLimit: new(int32(0))}})
			_, job.Value.Spec.Template = template("job", "app:"+image)
			job.Value.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			p.apply(job)
			p.await(job).ends(0, want)
			p.start(resources.WaitGone, p.Client, []resources.Resource{job}).ends(0, nil, "gone")
			p.await(job).ends(time.Second, want)
		})
	}
}

func TestWaitGoneEndsWhenTheNameComesBack(t *testing.T) {
	p := newPlace(t)
	account := resources.New(&corev1.ServiceAccount{ObjectMeta: p.meta("default")})
	_, err := account.Delete(t.Context(), p.Client)
	p.must(err)
	harness.Eventually(t, "the controller has made a new one", func() error { return account.Clone().Get(t.Context(), p.Client) })
	p.start(resources.WaitGone, p.Client, []resources.Resource{account}).ends(0, nil, "new object")
}

func TestAStuckDeleteNamesWhatHoldsIt(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:v1")
	web.Value.Spec.Template.Finalizers = []string{"example.com/hold"}
	p.install(web)
	pod := p.pods(1, "app:v1")[0].Name
	_, err := web.Delete(t.Context(), p.Client, resources.Foreground)
	p.must(err)
	w := p.start(resources.WaitGone, p.Client, []resources.Resource{web}, resources.Timeout(time.Minute))
	w.sees(pod)
	w.ends(time.Minute, jujuerrors.Timeout, "foregroundDeletion", pod, "example.com/hold")

	w = p.start(resources.WaitGone, p.Client, []resources.Resource{web})
	_, err = p.Client.CoreV1().Pods(p.Namespace).Patch(t.Context(), pod, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	p.must(err)
	w.ends(0, nil, "gone")
}

// The two stories share a control plane, which no other test can use meanwhile.
func TestWaitThroughOutages(t *testing.T) {
	cluster := harness.Private(t, harness.Options{Nodes: nodeCount})
	t.Run("of a node", func(t *testing.T) {
		p := place{cluster.Env(t), t}
		ds := p.daemonSet("app", "app:v1")
		ds.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		p.install(ds)
		p.must(p.Nodes.SetReady(t.Context(), nodes.Name(2), false))
		ds.Spec.Template.Spec.Containers[0].Image = "app:v2"
		ds.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable.IntVal = 2
		p.apply(ds)
		p.await(ds, resources.SkipNotReadyNodes(true)).ends(0, nil, "2 ready nodes", "left out", nodes.Name(2))
		p.pods(2, "app:v2")
		p.reaches(ds, status.Blocked, "NodeNotReady on "+nodes.Name(2))
		p.must(p.Nodes.SetReady(t.Context(), nodes.Name(2), true))
		p.await(ds).ends(0, nil, "3 of 3")
	})
	t.Run("of the API server", func(t *testing.T) {
		p := place{cluster.Env(t), t}
		settings := resources.New(&corev1.ConfigMap{ObjectMeta: p.meta("settings")})
		via := p.Proxy()
		w := p.start(resources.WaitActive, via.Client, []resources.Resource{settings}, resources.Grace{Duration: resources.Forever})
		awaitWatch(t, via, "configmaps")
		p.must(p.Plane.RestartAPIServer(t.Context()))
		w.sees("does not exist")
		p.apply(settings.Clone())
		w.ends(time.Second, nil, "exists")
	})
}

var ofAWait = regexp.MustCompile(`davit/(internal/(wait|observe|kube|parallel)|resources)\.`)

// This test is not parallel, so that it can count goroutines.
func TestWatchesDoNotGrowWithTheWorkloads(t *testing.T) {
	watches := func(workloads int) int {
		p := place{harness.New(t), t}
		image := p.Namespace + ":hold"
		var rs []resources.Resource
		for i := range workloads {
			rs = append(rs, p.deployment(fmt.Sprint("web-", i), image))
		}
		p.apply(rs...)
		p.pods(workloads, image)
		via := p.Proxy()
		w := p.start(resources.WaitActive, via.Client, rs)
		awaitWatch(t, via, "events")
		p.Nodes.SetImage(image, nodes.Healthy)
		w.ends(0, nil)
		t.Logf("%d workloads: %d requests", workloads, len(via.Requests()))
		harness.Eventually(t, "no goroutine or watch is left", func() error {
			stacks := make([]byte, 1<<24)
			stacks = stacks[:runtime.Stack(stacks, true)]
			if text := string(stacks); ofAWait.MatchString(text) {
				return errors.New(text)
			}
			if open := via.Requests().Where(func(r proxy.Request) bool { return !r.Done }); len(open) > 0 {
				return errors.New(open.String())
			}
			return nil
		})
		return len(via.Requests().Where(proxy.Request.IsWatch))
	}
	if few, many := watches(2), watches(200); few != 4 || many != 4 {
		t.Errorf("%d watches for 2 workloads, %d for 200", few, many)
	}
}
