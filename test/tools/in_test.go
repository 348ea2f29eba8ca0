package tools_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

const (
	kept     = "env: [{name: KEEP, value: a}]"
	leftover = "env: [{name: KEEP, value: a}, {name: DROPPED, value: a}]"
)

func TestALeftoverIsNamedAndGoesWithATakeOver(t *testing.T) {
	t.Parallel()
	for name, tool := range tools() {
		if name == "client-side kubectl" {
			continue // its annotation tells the first apply what to drop
		}
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tool.deploy(w, web(leftover)).MustSucceed(t)
			for _, verb := range []string{"apply", "diff"} {
				r := w.davit(web(kept), verb, "--adopt", "always").MustSucceed(t)
				says(t, r, "env[name=DROPPED]", "--take-over "+tool.manager)
				omits(t, r, "KEEP", "dnsPolicy", "strategy", "replicas")
			}
			w.Expect("deployment/web", envNames, "KEEP DROPPED")

			says(t, exits(t, w.davit(web(kept), "diff", "--take-over", tool.manager), 1), "-        - name: DROPPED")
			w.davit(web(kept), "apply", "--take-over", tool.manager).MustSucceed(t)
			w.Expect("deployment/web", envNames, "KEEP")
			omits(t, w.davit(web(kept), "diff", "--take-over", tool.manager).MustSucceed(t), "warning")
		})
	}
}

func TestATakeOverRestartsNoPodAndKeepsThirdPartiesFields(t *testing.T) {
	t.Parallel()
	pod := Container(kept+", ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}}") +
		", volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}, {name: c, configMap: {name: c}}], serviceAccountName: default"
	declared := Workload("Deployment", "web", "", pod)
	for name, tool := range tools() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tool.deploy(w, declared).MustSucceed(t)
			w.Edit("deployment/web", "{spec: {strategy: {rollingUpdate: {maxSurge: 3}}, template: {spec: {containers: [{name: app, env: [{name: THEIRS}]}]}}}}")
			w.Patch("deployment/web", types.MergePatchType, "{spec: {replicas: 2}}", "scale")
			before := w.Get("deployment/web")

			r := exits(t, w.davit(declared, "diff", "--take-over", tool.manager), 1)
			if !regexp.MustCompile(`(?m)^-# .*` + tool.manager).MatchString(r.Stdout) {
				t.Errorf("the diff does not show the take-over:\n%s", r)
			}
			w.Apply(declared, applier.TakeOver(tool.manager))
			after := w.Get("deployment/web")
			Same(t, "spec", after.Object["spec"], before.Object["spec"])
			Same(t, "managers", w.managers("deployment/web"), []string{"davit", Other})
			w.Expect("deployment/web", `{.metadata.labels}{.metadata.annotations.meta\.helm\.sh/release-name}{.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration}`, "")
		})
	}
}

func claim(name string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}

func TestTheRestOfAHelmReleaseIsPruned(t *testing.T) {
	w := newWorld(t)
	// The template's label and the Deployment's annotations reach the ReplicaSet, which is no part of the release.
	deployment := strings.Replace(web(kept), "{labels: {app: web}}", "{labels: {app: web, app.kubernetes.io/managed-by: Helm}}", 1)
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"
	w.helm("app", Join(deployment, ConfigMap("dropped", ""), role, claim("data"),
		WithMetadata(ConfigMap("keep", ""), "annotations: {helm.sh/resource-policy: keep}"))).MustSucceed(t)
	w.helm("other", ConfigMap("others", "")).MustSucceed(t)
	w.Await("deployment/web", "{.status.observedGeneration}", "1")
	replicaSet := w.List("replicasets")[0]
	args := []string{"--set", "shop", "--take-over", "helm"}

	says(t, exits(t, w.davit(deployment, append([]string{"apply"}, args...)...), 1), "PersistentVolumeClaim", "holds data")
	w.Present("configmap/dropped", "persistentvolumeclaim/data")
	Same(t, "managers after the refusal", w.managers("deployment/web"), []string{"helm"})

	declared := Join(deployment, claim("data"))
	says(t, exits(t, w.davit(declared, append([]string{"diff"}, args...)...), 1), "-  name: dropped")
	r := w.davit(declared, append([]string{"apply"}, args...)...).MustSucceed(t)
	w.Absent("configmap/dropped", "clusterrole/$NS")
	w.Present("configmap/keep", "configmap/others", "persistentvolumeclaim/data")
	Same(t, "the ReplicaSet", w.Get("replicaset/"+replicaSet.GetName()).GetUID(), replicaSet.GetUID())

	// The command that davit prints retires the record and nothing else.
	_, command, _ := strings.Cut(r.Stderr, "kubectl ")
	command, _, _ = strings.Cut(command, "\n")
	w.kubectl("", strings.Fields(command)...).MustSucceed(t)
	w.Absent("secret/sh.helm.release.v1.app.v1")
	w.Present("secret/sh.helm.release.v1.other.v1", "deployment/web")
}

func TestAnotherOwnersObjectIsNamedOrRefused(t *testing.T) {
	w := newWorld(t)
	secret := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: " + value + "}}"
	}
	w.helm("db", secret("theirs")).MustSucceed(t)
	release := "Helm release " + w.Namespace + "/db"
	batch := Join(ConfigMap("first", ""), secret("mine"))

	r := exits(t, w.davit(batch, "apply", "--set", "app"), 1)
	says(t, r, release)
	omits(t, r, "theirs", "mine")
	w.Absent("configmap/first")
	w.Expect("secret/db", "{.data.password}", "dGhlaXJz")

	says(t, w.davit(batch, "apply", "--set", "app", "--adopt", "always").MustSucceed(t), "warning", release)
	exits(t, w.davit(batch, "apply", "--adopt", "some"), 2)
}

func TestWhichObjectsAreAdopted(t *testing.T) {
	w := newWorld(t)
	w.Create(ConfigMap("plain", ""))
	controller := "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: plain, controller: true, uid: " + string(w.Get("configmap/plain").GetUID()) + "}]"
	for name, c := range map[string]struct{ marks, owner string }{
		"argo":       {"annotations: {argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:$NS/argo'}", "Argo CD application shop"},
		"flux":       {"labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}", "Flux Kustomization flux/apps"},
		"kapp":       {"labels: {kapp.k14s.io/app: '17'}", "kapp app 17"},
		"controlled": {controller, "ConfigMap plain"},
	} {
		w.Create(WithMetadata(ConfigMap(name, ""), c.marks))
		w.Quietly(func() {
			_, err := w.Read(ConfigMap(name, "a: b"))[0].Apply(t.Context(), w.Davit, resources.Namespace(w.Namespace))
			if Mentions(t, err, c.owner); !errors.Is(err, resources.ErrConflict) {
				t.Errorf("not a conflict: %v", err)
			}
		})
		Mentions(t, errors.New(strings.Join(w.Apply(ConfigMap(name, "a: b"), applier.Adopt(resources.AdoptAlways)).Items[0].Change.Warnings, "\n")), c.owner)
		w.Apply(ConfigMap(name, "a: c"), applier.Adopt(resources.AdoptNever)) // it is davit's now
	}

	w.Quietly(func() {
		_, err := w.Try(Join(ConfigMap("new", ""), ConfigMap("plain", "")), applier.Adopt(resources.AdoptNever))
		Mentions(t, err, "ConfigMap "+w.Namespace+"/plain", "exists")
	})
	w.Apply(Join(ConfigMap("new", ""), ConfigMap("plain", "")), applier.Adopt(resources.AdoptUnowned))
}
