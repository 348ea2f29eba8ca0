package tools_test

import (
	"testing"

	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestTheRestOfAReleaseStaysWhereAnotherToolDeploysItToo(t *testing.T) {
	takeOver := func(t *testing.T, more ...string) (world, harness.Result) {
		w := newWorld(t)
		w.helm("app", Join(ConfigMap("app", ""), ConfigMap("moved", ""), ConfigMap("old", ""))).MustSucceed(t)
		w.Edit("configmap/moved", "{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: platform}}}")
		return w, w.davit(ConfigMap("app", ""), append([]string{"apply", "--set", "app", "--take-over", "helm"}, more...)...).MustSucceed(t)
	}
	t.Run("from Helm alone", func(t *testing.T) {
		w, result := takeOver(t)
		says(t, result, "Flux Kustomization platform")
		w.Present("configmap/moved")
		w.Absent("configmap/old")
	})
	t.Run("from both", func(t *testing.T) {
		w, _ := takeOver(t, "--take-over", "kustomize-controller")
		w.Absent("configmap/moved", "configmap/old")
	})
}

func TestALeftoverOfAProgramThatEmbedsHelmIsNamed(t *testing.T) {
	w := newWorld(t)
	const marks = "labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}"
	w.kubectl(WithMetadata(web("env: [{name: OLD}]"), marks), "create", "--field-manager", "terraform-provider-helm").MustSucceed(t)
	r := w.davit(web(kept), "apply", "--take-over", "helm").MustSucceed(t)
	says(t, r, "env[name=OLD]", "--take-over terraform-provider-helm")
}
