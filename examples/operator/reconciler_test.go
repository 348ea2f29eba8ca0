package main

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inventory names the ConfigMaps, Deployments, Services, Leases and pods of a namespace, a pod by its image.
func inventory(t *testing.T, client kubernetes.Interface, namespace string) string {
	t.Helper()
	var names []string
	for _, kind := range []string{"configmaps", "deployments", "services", "leases"} {
		found, err := resources.List(t.Context(), client, kind, "", resources.Namespace(namespace))
		must(t, err)
		for _, obj := range found {
			names = append(names, obj.ID().Kind+"/"+obj.ID().Name)
		}
	}
	pods, err := client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, pod := range pods.Items {
		names = append(names, "Pod/"+pod.Spec.Containers[0].Image)
	}
	slices.Sort(names)
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "ConfigMap/kube-root-ca.crt" }), " ")
}

const (
	hidden  = "ConfigMap/blog ConfigMap/davit-set-website-blog Deployment/blog Pod/server:v2"
	exposed = "ConfigMap/blog ConfigMap/davit-set-website-blog Deployment/blog Pod/server:v1 Service/blog"
)

// newSite returns a fake that has the CRD and one Website.
func newSite(t *testing.T) (*davittest.Fake, *resources.Object[*Website]) {
	t.Helper()
	fake, scheme := davittest.NewFake(), newScheme()
	must(t, installDefinition(t.Context(), fake, scheme))
	site := resources.NewWithScheme(scheme, &Website{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "blog"}, Spec: WebsiteSpec{Image: "server:v1", Exposed: true},
	})
	_, err := site.Apply(t.Context(), fake)
	must(t, err)
	return fake, site
}

func expectDeploy(t *testing.T, fake *davittest.Fake, site *Website, want status.Status, words string) {
	t.Helper()
	report, err := (&reconciler{children: fake}).deploy(t.Context(), site)
	if err != nil || report.Status != want || !strings.Contains(report.Message, words) {
		t.Fatalf("got %+v, %v; want %s with %q", report, err, want, words)
	}
}

func TestChildrenFollowTheSiteAndGoWithIt(t *testing.T) {
	fake, site := newSite(t)
	expectInventory := func(want string) {
		t.Helper()
		if got := inventory(t, fake, "shop"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expectDeploy(t, fake, site.Value, status.Active, "")
	expectInventory(exposed)

	site.Value.Spec = WebsiteSpec{Image: "server:v2"}
	expectDeploy(t, fake, site.Value, status.Active, "")
	expectInventory(hidden)

	_, err := site.Delete(t.Context(), fake)
	must(t, err)
	expectInventory("")
}

func TestTheReportNamesTheCauseOfABadUpgrade(t *testing.T) {
	fake, site := newSite(t)
	expectDeploy(t, fake, site.Value, status.Active, "")

	fake.FailImage("server:v2", davittest.Crash)
	site.Value.Spec.Image = "server:v2"
	expectDeploy(t, fake, site.Value, status.Error, "CrashLoopBackOff")

	fake.HealImage("server:v2")
	expectDeploy(t, fake, site.Value, status.Active, "")
}

func TestABadUpgradeIsUndoneAndNotTriedInALoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, site := newSite(t)
		expectDeploy(t, fake, site.Value, status.Active, "")

		fake.FailImage("server:v2", davittest.Crash)
		site.Value.Spec = WebsiteSpec{Image: "server:v2"}
		expectDeploy(t, fake, site.Value, status.Error, "CrashLoopBackOff")
		<-time.After(time.Minute) // which is longer than the grace of a crash
		expectDeploy(t, fake, site.Value, status.Error, "not tried again")

		fake.HealImage("server:v2")
		expectDeploy(t, fake, site.Value, status.Error, "not tried again")
		if got := inventory(t, fake, "shop"); got != exposed {
			t.Errorf("got %q, want the earlier release", got)
		}
		<-time.After(10 * time.Minute)
		expectDeploy(t, fake, site.Value, status.Active, "")
	})
}
