package marks_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func secret(t *testing.T, metadata string) tree.Object {
	t.Helper()
	return treetest.Parse(t, "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: ns, "+metadata+"}}")
}

const helm = "annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: shop}"

func wrote(manager, section, key string) string {
	return ", managedFields: [{manager: " + manager + ", fieldsV1: {f:metadata: {f:" + section + ": {f:" + key + ": {}}}}}]"
}

func TestOwnerOf(t *testing.T) {
	const instance = "labels: {app.kubernetes.io/instance: web}"
	for metadata, want := range map[string]string{
		helm: "Helm release shop/web",
		"labels: {app.kubernetes.io/managed-by: Helm}":                                                  "",
		helm + ", labels: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: flux}":   "Flux HelmRelease flux/web",
		"labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}": "Flux Kustomization flux/apps",
		"annotations: {argocd.argoproj.io/tracking-id: 'web:/Secret:ns/s'}":                             "Argo CD application web",
		"annotations: {argocd.argoproj.io/tracking-id: 'web:cert-manager.io/Certificate:ns/s'}":         "",
		"labels: {argocd.argoproj.io/instance: web}":                                                    "Argo CD application web",
		instance + wrote("argocd-controller", "labels", "app.kubernetes.io/instance"):                   "Argo CD application web",
		instance + wrote("kubectl", "labels", "app.kubernetes.io/instance"):                             "",
		"labels: {kapp.k14s.io/app: '17'}":                                                              "kapp app 17",
		helm + ", ownerReferences: [{kind: Certificate, name: tls, uid: other, controller: true}]":      "its controller, Certificate tls",
		"ownerReferences: [{kind: Certificate, name: tls, uid: other}]":                                 "",
		"ownerReferences: [{kind: Certificate, name: tls, uid: declared, controller: true}]":            "",
	} {
		owner, found := marks.OwnerOf(secret(t, metadata), secret(t, "ownerReferences: [{uid: declared}]"))
		if owner.Name != want || found != (want != "") {
			t.Errorf("%s: got %q, want %q", metadata, owner.Name, want)
		}
	}
}

func TestAReleaseHasOnlyWhatHelmWrote(t *testing.T) {
	const key = "meta.helm.sh/release-name"
	release := marks.Release{Namespace: "shop", Name: "web"}
	if !release.Has(secret(t, helm+wrote("helm", "annotations", key))) {
		t.Error("it lacks its own object")
	}
	if release.Has(secret(t, helm+wrote("kube-controller-manager", "annotations", key))) {
		t.Error("it has an object that inherited the marks")
	}
	if (marks.Release{Namespace: "other", Name: "web"}).Has(secret(t, helm+wrote("helm", "annotations", key))) {
		t.Error("a release of the same name in another namespace has it")
	}
}

func TestANameThatHelmCannotGiveIsNoRelease(t *testing.T) {
	for _, name := range []string{"", "web,owner", "web; ls"} {
		if (marks.Release{Namespace: "shop", Name: name}).IsValid() {
			t.Errorf("%q is valid", name)
		}
	}
}

func TestKubectlStandsForItsAppliesAndNotForEdits(t *testing.T) {
	for manager, want := range map[string]bool{"kubectl": true, "kubectl-client-side-apply": true, "kubectl-edit": false, "helm": false} {
		if marks.Covers([]string{"kubectl"}, manager) != want {
			t.Errorf("%s: want %t", manager, want)
		}
	}
}
