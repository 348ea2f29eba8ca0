package status_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

func logsOf(report status.Report) (logs string) {
	for _, cause := range report.Causes {
		logs += cause.Log
	}
	return logs
}

// This test is not parallel, since the nodes must report each exit in time. It has nodes of
// its own, since they send events one at a time and other tests would wait for its backlog.
// Its grace outlasts the second run of each container, which the kubelet starts at once.
func TestFiftyReleasesThatCrashSoonAllFailAndFiftyGoodOnesPass(t *testing.T) {
	p := place{harness.Private(t, harness.Options{Nodes: nodeCount}), t}
	release := func(name string, env ...corev1.EnvVar) (applier.Result, error) {
		web := p.deployment(name, "app:v1")
		web.Value.Spec.Template.Spec.Containers[0].Env = env
		batch := applier.New(applier.Wait(true), applier.Timeout(harness.Timeout), applier.WithWaitOption(resources.Logs(10)),
			applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: 8 * time.Second}))
		batch.Apply(web)
		return batch.Run(t.Context(), p.Client)
	}
	var releases sync.WaitGroup
	places := make(chan struct{}, 25)
	for i := range 50 {
		places <- struct{}{}
		releases.Go(func() {
			defer func() { <-places }()
			after, words := 3*time.Second*time.Duration(i)/49, fmt.Sprint("panic in release ", i)
			result, err := release(fmt.Sprint("bad-", i), corev1.EnvVar{Name: nodes.ExitAfterVariable, Value: after.String()}, corev1.EnvVar{Name: nodes.LogVariable, Value: words})
			if item := result.Items[0]; !errors.Is(err, resources.ErrStuck) || item.Action != applier.Undone || !strings.HasSuffix(logsOf(item.Report), words) {
				t.Errorf("a crash after %s: %s, %+v, %v", after, item.Action, item.Report, err)
			}
			if _, err := release(fmt.Sprint("good-", i)); err != nil {
				t.Error(err)
			}
		})
	}
	releases.Wait()
}

func (p place) failingJob(policy corev1.RestartPolicy) *resources.Object[*batchv1.Job] {
	job := resources.New(&batchv1.Job{ObjectMeta: p.meta("migrate"), Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}})
	_, job.Value.Spec.Template = template("migrate", "app:crash")
	job.Value.Spec.Template.Spec.RestartPolicy = policy
	job.Value.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: nodes.LogVariable, Value: "connecting\nno such table"}}
	return job
}

func TestTheLogOfAFailedJob(t *testing.T) {
	p := newPlace(t)
	job, via := p.failingJob(corev1.RestartPolicyNever), p.Proxy()
	p.apply(job)
	logs := func(w *waiting) string {
		w.ends(0, resources.ErrStuck)
		return logsOf(w.reports[0])
	}
	if got := logs(p.await(job, resources.Logs(2))); got != "connecting\nno such table" {
		t.Errorf("got %q", got)
	}
	if report, err := job.ComputeStatus(t.Context(), p.Client, time.Now(), resources.Logs(1)); err != nil || logsOf(report) != "no such table" {
		t.Errorf("a status gave %+v, %v", report, err)
	}
	got := logs(p.start(resources.WaitActive, via.Client, []resources.Resource{job}))
	if read := via.Requests().Where(func(r proxy.Request) bool { return r.Subresource == "log" }); got != "" || len(read) > 0 {
		t.Errorf("unasked, it gave %q and sent %s", got, read)
	}
	user := p.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("batch", "jobs", "get"), harness.Rule("", "pods", "list")}})
	if got := logs(p.start(resources.WaitActive, user.Client, []resources.Resource{job}, resources.Logs(2))); got != "" {
		t.Errorf("without permission it gave %q", got)
	}
}

func TestTheLogOfAJobWhosePodGoesWhenItFails(t *testing.T) {
	p := newPlace(t)
	job, via := p.failingJob(corev1.RestartPolicyOnFailure), p.Proxy()
	job.Value.Spec.BackoffLimit = new(int32(100))
	p.apply(job)
	w := p.start(resources.WaitActive, via.Client, []resources.Resource{job}, resources.Logs(1))
	w.sees("CrashLoopBackOff")
	_, err := p.Client.BatchV1().Jobs(p.Namespace).Patch(t.Context(), "migrate", types.MergePatchType, []byte(`{"spec":{"backoffLimit":1}}`), metav1.PatchOptions{})
	p.must(err)
	if w.ends(0, resources.ErrStuck, "BackoffLimitExceeded"); logsOf(w.reports[0]) != "no such table" {
		t.Errorf("got %+v", w.reports[0])
	}
}

func TestAWatchThatNeverAnswersIsNoticed(t *testing.T) {
	p := newPlace(t)
	rs, release := p.held()
	via := p.Proxy()
	via.SetHook(proxy.Every(proxy.Request.IsWatch, proxy.Do(proxy.Block(nil))))
	w := p.start(resources.WaitActive, via.Client, rs)
	w.sees()
	release()
	w.ends(5*time.Second, nil, "3 of 3")
}

// certificate creates a custom resource, and returns it with the function that sets its conditions.
func (p place) certificate() (certificate *resources.Object[*unstructured.Unstructured], issue func(string)) {
	group := p.Namespace + ".example.com"
	p.install(p.parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.` + group + `},
  spec: {group: ` + group + `, scope: Namespaced, names: {kind: Certificate, plural: certificates}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	certificate = p.parse(`{apiVersion: ` + group + `/v1, kind: Certificate, metadata: {name: web, namespace: ` + p.Namespace + `}}`)
	harness.Eventually(p.t, "the kind is served", func() error {
		_, err := certificate.Apply(p.t.Context(), p.Client)
		return err
	})
	return certificate, func(conditions string) {
		_, err := p.Dynamic.Resource(certificate.Value.GroupVersionKind().GroupVersion().WithResource("certificates")).Namespace(p.Namespace).
			Patch(p.t.Context(), "web", types.MergePatchType, []byte(`{"status":{"conditions":`+conditions+`}}`), metav1.PatchOptions{})
		p.must(err)
	}
}

func TestACustomResourceMustStillBeActiveWhenTheWaitEnds(t *testing.T) {
	p := newPlace(t)
	certificate, issue := p.certificate()
	issue(`[{"type":"Ready","status":"True"}]`)
	settings := resources.New(&corev1.ConfigMap{ObjectMeta: p.meta("settings")})
	w := p.start(resources.WaitActive, p.Client, []resources.Resource{certificate, settings})
	w.sees("ready")
	issue(`[{"type":"Ready","status":"False","message":"renewing"}]`)
	w.sees("renewing")
	issue(`[{"type":"Ready","status":"True"}]`)
	w.sees("ready")

	_, err := certificate.Clone().Delete(t.Context(), p.Client)
	p.must(err)
	p.apply(settings.Clone())
	w.ends(0, nil, "ready")
}

// The report slow-certificate: a pod lacks a Secret that a custom resource of the same wait delivers late.
func TestASecretThatACustomResourceDeliversLate(t *testing.T) {
	p := newPlace(t)
	certificate, issue := p.certificate()
	issue(`[{"type":"Ready","status":"False","reason":"DoesNotExist"},{"type":"Issuing","status":"True"}]`)
	web := p.deployment("web", "app:v1")
	mountSecret(&web.Value.Spec.Template.Spec)
	p.apply(web)

	w := p.start(resources.WaitActive, p.Client, []resources.Resource{web, certificate})
	w.sees(`"tls" not found`)
	w.outlasts(4 * time.Minute)
	p.apply(resources.New(&corev1.Secret{ObjectMeta: p.meta("tls")}))
	issue(`[{"type":"Ready","status":"True"}]`)
	w.ends(0, nil, "1 of 1")
}

// outlasts moves the clock in steps, lets the wait look after each, and wants the wait to go on.
func (w *waiting) outlasts(d time.Duration) {
	w.t.Helper()
	const step = 10 * time.Second
	for ; d > 0; d -= step {
		w.clock.Advance(step)
		w.sees()
		for len(w.clock.Alarms()) > 0 {
			<-w.clock.Alarms()
		}
		w.clock.Advance(time.Second)
		select {
		case <-w.clock.Alarms():
		case <-w.over:
		}
	}
	w.sees()
}

func (p place) davit(objects []resources.APIObject, args ...string) harness.Result {
	var manifests []string
	for _, obj := range objects {
		manifest, err := json.Marshal(resources.New(obj).Inspect().Intent)
		p.must(err)
		manifests = append(manifests, string(manifest))
	}
	return harness.Command{Kubeconfig: p.Kubeconfig, Args: append(args, "-f", "-"), Stdin: strings.Join(manifests, "\n---\n")}.Run(p.t)
}

func TestTheCommandShowsTheLogWithoutTheBatchsSecrets(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:crash").Value
	web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: nodes.LogVariable, Value: "cannot log in with hunter2\x1b[2J"}}
	objects := []resources.APIObject{web, &corev1.Secret{ObjectMeta: p.meta("db"), StringData: map[string]string{"password": "hunter2"}}}
	for _, c := range []struct{ flag, want string }{
		{"--logs=10", `  | cannot log in with ***\x1b[2J`},
		{"--output=json", `cannot log in with ***\\x1b[2J"`},
		{"--logs=0", ""},
	} {
		result := p.davit(objects, "apply", "--wait", "--grace", "crash=1s", c.flag)
		output := result.Stdout + result.Stderr
		if result.Code != 1 || !strings.Contains(output, c.want) || strings.Contains(output, "hunter2") || c.want == "" && strings.Contains(output, "cannot log in") {
			t.Errorf("%s: %s", c.flag, result)
		}
	}
	for _, flag := range []string{"--grace=crash", "--grace=crush=1s", "--grace=crash=-1s", "--steady=-1s", "--logs=-1"} {
		if result := p.davit(objects, "apply", "--wait", flag); result.Code != 2 {
			t.Errorf("%s: %s", flag, result)
		}
	}
}

func TestStatusAndApplyAgreeOnAHeldObject(t *testing.T) {
	p := newPlace(t)
	job := p.failingJob(corev1.RestartPolicyNever).Value
	job.Spec.Suspend = new(true)
	for _, verb := range []string{"apply", "status"} {
		if result := p.davit([]resources.APIObject{job}, verb, "--wait").MustSucceed(t); !strings.Contains(result.Stdout, "suspended") {
			t.Error(result)
		}
	}
	if result := p.davit([]resources.APIObject{job}, "status"); result.Code != 1 {
		t.Errorf("without a wait, held counts as active: %s", result)
	}
}

// The report events-replicaset: only the ReplicaSet's events say why no pod was made.
func TestEventsOfPodsIncludeTheReplicaSets(t *testing.T) {
	p := newPlace(t)
	web := p.deployment("web", "app:v1")
	web.Value.Spec.Template.Spec.ServiceAccountName = "absent"
	p.apply(web)
	prints(t, func() string {
		return harness.Davit(t, p.Kubeconfig, "events", "deploy/web", "--pods").MustSucceed(t).Stdout
	}, "FailedCreate")
}
