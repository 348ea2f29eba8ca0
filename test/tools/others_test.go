package tools_test

import (
	"testing"

	. "github.com/davit-k8s/davit/test/story"
)

func TestTheRestOfAReleaseStaysWhereAnotherToolDeploysItToo(t *testing.T) {
	w := newWorld(t)
	w.helm("app", Join(ConfigMap("app", ""), ConfigMap("moved", ""), ConfigMap("old", ""))).MustSucceed(t)
	w.Edit("configmap/moved", "{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: platform}}}")
	args := []string{"apply", "--set", "app", "--take-over", "helm"}
	says(t, w.davit(ConfigMap("app", ""), args...).MustSucceed(t), "Flux Kustomization platform")
	w.Present("configmap/moved")
	w.Absent("configmap/old")

	w.davit(ConfigMap("app", ""), append(args, "--take-over", "kustomize-controller")...).MustSucceed(t)
	w.Absent("configmap/moved")
}

func TestALeftoverOfAProgramThatEmbedsHelmIsNamed(t *testing.T) {
	w := newWorld(t)
	const marks = "labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}"
	w.kubectl(WithMetadata(web("env: [{name: OLD}]"), marks), "create", "--field-manager", "terraform-provider-helm").MustSucceed(t)
	r := w.davit(web(kept), "apply", "--take-over", "helm").MustSucceed(t)
	says(t, r, "env[name=OLD]", "--take-over terraform-provider-helm")
}
