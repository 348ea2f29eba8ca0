package deletes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func database(settings, partition string) string {
	spec := "replicas: 2, updateStrategy: {rollingUpdate: {partition: " + partition + "}}"
	return Join(ConfigMap(settings, ""), Workload("StatefulSet", "db", spec, "volumes: [{name: v, configMap: {name: "+settings+"}}]"))
}

func TestWhatAPodUsesGoesAfterThatPod(t *testing.T) {
	s := begin(t)
	s.Apply(database("one", "0"), app, waits, atOnce)
	Same(t, "behind a partition", Actions(s.Apply(database("two", "1"), app, waits, atOnce))["one"], applier.Kept)
	s.Present("configmap/one")
	Same(t, "once all have moved", Actions(s.Apply(database("two", "0"), app, waits, atOnce))["one"], resources.Deleted)

	t.Log("a run that does not wait leaves it to a later one")
	Same(t, "at first", Actions(succeeds(t)(s.Try(database("three", "0"), app)))["two"], applier.Kept)
	s.Await("pod/db-0", "{.spec.volumes[0].configMap.name}", "three")
	succeeds(t)(s.Try(database("three", "0"), app))
	s.Absent("configmap/two")
}

func TestPodsKeepTheirAccountUntilTheyHaveStopped(t *testing.T) {
	for name, opts := range map[string][]applier.Option{"in one call": nil, "in several": with(applier.NoBlock(true))} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Apply(Join(object("v1", "ServiceAccount", "robot", "secrets: []"), web("v1", "serviceAccountName: robot, nodeName: slow")), app)
			s.Await("deployment/web", "{.status.replicas}", "1")
			pod := s.List("pods")[0].GetName() // No kubelet confirms that it has stopped.
			s.Via.Reset()
			done := make(chan error, 1)
			go func() {
				err := error(applier.ErrInProgress)
				for errors.Is(err, applier.ErrInProgress) {
					_, err = deleteSet(s, append(opts, waits)...)
				}
				done <- err
			}()
			harness.Eventually(t, "the run has looked at the pods a few times", func() error {
				if len(s.Via.Requests().Where(func(r proxy.Request) bool { return r.Resource == "pods" })) < 3 {
					return errors.New("not yet")
				}
				return nil
			})
			s.Present("serviceaccount/robot")
			Must(t, s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), pod, *metav1.NewDeleteOptions(0)))
			Must(t, <-done)
			s.Absent("pod/"+pod, "serviceaccount/robot")
		})
	}
}

func TestADepartingMemberMakesWay(t *testing.T) {
	quota := func(hard string) string { return object("v1", "ResourceQuota", "quota", "spec: {hard: {"+hard+"}}") }
	impatient := with(app, waits, atOnce, applier.Timeout(4*time.Second))
	for name, c := range map[string]struct{ resource, beside, document string }{
		"a host port":      {"deployment", stays, Workload("Deployment", "NAME", "", Container("ports: [{containerPort: 80, hostPort: 8080}]"))},
		"room for pods":    {"deployment", quota("pods: '1'"), Workload("Deployment", "NAME", "", "")},
		"room for objects": {"service", quota("services: '1'"), Service("NAME", "ports: [{port: 80}]")},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			release := func(name string) string { return Join(c.beside, strings.ReplaceAll(c.document, "NAME", name)) }
			if c.beside != stays { // An object that is created during a quota's first count can stay uncounted for minutes.
				s.Apply(c.beside, app)
				s.Await("resourcequota/quota", "{.status.used.*}", "0")
			}
			succeeds(t)(s.Try(release("old"), app, waits, atOnce))
			if c.beside != stays { // Admission goes by what the quota's controller has counted.
				s.Await("resourcequota/quota", "{.status.used.*}", "1")
			}
			_, err := s.Try(release("new"), impatient...)
			Mentions(t, err, "/old holds that", "--recreate")
			s.Present(c.resource + "/old")
			succeeds(t)(s.Try(release("new"), app, waits, atOnce, recreate))
			s.Absent(c.resource + "/old")
		})
	}
}

func TestAFilledSecretIsMaskedInALaterStep(t *testing.T) {
	s := begin(t)
	const first, logged = "davit-k8s.github.io/step: '-1'", "config key missing"
	before(s, writeOf("create", "jobs"), func() { s.Edit("secret/filled", "{stringData: {password: "+logged+"}}") })
	result, err := s.Try(Join(annotated(object("v1", "Secret", "filled", "type: Opaque"), first+", davit-k8s.github.io/wait: 'false'"), annotated(job("fill", "v1"), first),
		annotated(job("use", "crash"), "davit-k8s.github.io/update: always")), app, applier.WithWaitOption(resources.Logs(5)))
	text, _ := json.Marshal(result)
	if all := fmt.Sprint(err) + string(text); err == nil || strings.Contains(all, logged) || !strings.Contains(all, "***") {
		t.Errorf("want a failure with a masked log, got %s", all)
	}
}

func TestALogHidesThePodsOwnSecrets(t *testing.T) {
	s := begin(t)
	s.Create(object("v1", "Secret", "outside", "stringData: {password: config key missing}"))
	crashing := strings.Replace(job("use", "crash"), "name: app,", "name: app, envFrom: [{secretRef: {name: outside}}],", 1)
	if output := davit(t, s, 1, crashing, "apply --wait", "| ***"); strings.Contains(output, "config key missing") {
		t.Errorf("the value shows:\n%s", output)
	}
}

func TestNothingMakesWayThatWouldNotMakeRoom(t *testing.T) {
	claim := func(name, size string) string {
		return object("v1", "PersistentVolumeClaim", name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}")
	}
	for name, c := range map[string]struct{ hard, old, successor string }{
		"more than the whole quota": {"requests.storage: 2Gi", claim("old", "1Gi"), claim("new", "10Gi")},
		"more than it would free":   {"requests.storage: 3Gi", Join(claim("old", "1Gi"), annotated(claim("kept", "1Gi"), keep)), claim("new", "3Gi")},
		"what it does not use":      {"services.nodeports: '0'", Service("old", "ports: [{port: 80}]"), Service("new", "type: NodePort, ports: [{port: 80}]")},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			quota := object("v1", "ResourceQuota", "quota", "spec: {hard: {"+c.hard+"}}")
			s.Apply(quota, app)
			s.Await("quota/quota", "{.status.used.*}", "0")
			s.Apply(Join(quota, c.old), app)
			s.Via.Reset()
			_, err := s.Try(Join(quota, c.successor), app, recreate, applier.AllowDataLoss(true))
			Mentions(t, err, "exceeded quota")
			Same(t, "its deletes", len(s.Via.Requests().Where(func(r proxy.Request) bool { return IsRealWrite(r) && r.Name == "old" })), 0)
		})
	}
}
