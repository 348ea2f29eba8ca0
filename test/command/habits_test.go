package command_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAKindHasTheNamesThatItHasInKubectl(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(
		strings.NewReplacer("Gadget", "Quota", "gadgets", "quotas").Replace(CRD(AnySpec)),
		strings.NewReplacer("kind: Gadget", "kind: Sprocket, singular: cog", "gadgets", "sprockets").Replace(CRD(AnySpec))))
	for name, want := range map[string]string{
		"quota": "$NS.test/v2 Quota", "Quota": "$NS.test/v2 Quota", "quotas.v1.$NS.test": "$NS.test/v1 Quota", "resourcequota": "v1 ResourceQuota",
		"cog": "$NS.test/v2 Sprocket", "sprocket": "$NS.test/v2 Sprocket", "Sprocket.v1.$NS.test": "$NS.test/v1 Sprocket",
		"hpa": "autoscaling/v2 HorizontalPodAutoscaler", "hpa.v1.autoscaling": "autoscaling/v1 HorizontalPodAutoscaler",
		"deployments.app": "apps/v1 Deployment", "DS": "apps/v1 DaemonSet", "events": "v1 Event", "ev.events.k8s.io": "events.k8s.io/v1 Event",
	} {
		harness.Eventually(t, name+" is found", func() error {
			r, err := resources.Lookup(t.Context(), s.Client, s.Expand(name), "x")
			if err == nil && r.Value.GetAPIVersion()+" "+r.Value.GetKind() != s.Expand(want) {
				return fmt.Errorf("got %s, want %s", r.Value.GroupVersionKind(), want)
			}
			return err
		})
	}
	s.Apply("{apiVersion: $NS.test/v1, kind: Quota, metadata: {name: x}}\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: x}}")
	davit(t, s, 0, "delete", "quota/x")
	s.Absent("quotas.$NS.test/x")
	s.Present("resourcequotas/x")
}

// kubeconfigWith returns a copy of a kubeconfig whose user has been edited.
func kubeconfigWith(t *testing.T, path string, edit func(*clientcmdapi.AuthInfo)) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(path)
	Must(t, err)
	name := config.Contexts[config.CurrentContext].AuthInfo
	edit(config.AuthInfos[name])
	edited := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(*config, edited))
	return edited
}

func TestAnExecPluginIsAskedAgainAfterA401(t *testing.T) {
	t.Parallel()
	s := New(t)
	calls := filepath.Join(t.TempDir(), "calls")
	const script = `echo >> "$0"; echo "{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\"$1\"}}"`
	kubeconfig := kubeconfigWith(t, s.Via.Kubeconfig, func(user *clientcmdapi.AuthInfo) {
		*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "/bin/sh", Args: []string{"-c", script, calls, cmp.Or(user.Token, "any")},
		}}
	})
	s.Via.SetHook(proxy.Nth(1, IsRealWrite, proxy.Do(proxy.Fail(http.StatusUnauthorized))))
	harness.Davit(t, kubeconfig, "apply", "-f", file(t, s, ConfigMap("a", ""))).MustSucceed(t)
	s.Present("configmap/a")
	called, err := os.ReadFile(calls)
	Must(t, err)
	Same(t, "calls of the plugin", len(called), 2)

	s.Via.Reset()
	s.Via.SetHook(proxy.Do(proxy.Fail(http.StatusUnauthorized)))
	davit(t, s, 1, "status", "-f", file(t, s, ConfigMap("a", "")))
	Same(t, "requests while every one is refused", len(s.Via.Requests()), 2)
}

func TestAsAndAsGroupEachReplaceOnlyTheirOwnSetting(t *testing.T) {
	t.Parallel()
	s := New(t)
	kubeconfig := kubeconfigWith(t, s.Via.Kubeconfig, func(user *clientcmdapi.AuthInfo) {
		user.Impersonate, user.ImpersonateGroups = "ann", []string{"admins"}
	})
	for flag, want := range map[string]string{"--as=bob": "bob [admins]", "--as-group=guests": "ann [guests]"} {
		s.Via.Reset()
		harness.Davit(t, kubeconfig, "status", "-f", file(t, s, ConfigMap("a", "")), flag)
		header := s.Via.Requests()[0].Header
		Same(t, flag, fmt.Sprint(header.Get("Impersonate-User"), " ", header.Values("Impersonate-Group")), want)
	}
}

func TestAnExplicitNamespaceThatAnObjectOverridesIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	path := file(t, s, ConfigMap("near", ""), WithMetadata(ConfigMap("a", ""), "namespace: "+far), WithMetadata(ConfigMap("b", ""), "namespace: "+far))
	Same(t, "without -n", davit(t, s, 0, "apply", "-f", path).Stderr, "")
	Same(t, "with the same namespace", davit(t, s, 0, "apply", "-f", path, "-n", far, "--dry-run").Stderr, "")
	want := fmt.Sprintf("warning: ConfigMap %s/a and 1 more: the manifest's own namespace %[1]q is used, not %q from -n\n", far, s.Namespace)
	Same(t, "with another", davit(t, s, 0, "apply", "-f", path, "-n", s.Namespace).Stderr, want)
}

func TestALineEndInTheInputForgesNoLine(t *testing.T) {
	t.Parallel()
	s := New(t)
	const forged = `"a\nforged"`
	apply := func(documents ...string) []string { return []string{"apply", "-f", file(t, s, documents...)} }
	for name, args := range map[string][]string{
		"a name":             apply(ConfigMap(forged, "")),
		"a namespace":        apply(WithMetadata(ConfigMap("a", ""), "namespace: "+forged)),
		"a key":              apply(ConfigMap("a", forged+": x")),
		"a label":            apply(WithMetadata(ConfigMap("a", ""), "labels: {"+forged+": x}")),
		"an unknown field":   apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, " + forged + ": x}"),
		"a kind":             apply("{apiVersion: v1, kind: " + forged + ", metadata: {name: a}}"),
		"a version":          apply("{apiVersion: " + forged + ", kind: ConfigMap, metadata: {name: a}}"),
		"a set":              append(apply(ConfigMap("a", "")), "--set", "a\nforged"),
		"a field manager":    append(apply(ConfigMap("a", "")), "--field-manager", "a\nforged"),
		"-n":                 append(apply(ConfigMap("a", "")), "-n", "a\nforged"),
		"a name to look up":  {"events", "cm/a\nforged"},
		"a name to wait for": {"status", "cm/a\nforged", "--wait", "--timeout", "1s"},
		"a set to look up":   {"status", "--set", "a\nforged"},
	} {
		r := harness.Davit(t, s.Kubeconfig, args...)
		if r.Code == 0 || strings.Contains(r.Stdout+r.Stderr, "\nforged") {
			t.Errorf("%s:\n%s", name, r)
		}
	}
}

func TestAValueInPlaceOfASecretsKeyIsNotEchoed(t *testing.T) {
	t.Parallel()
	s := New(t)
	r := davit(t, s, 1, "apply", "-f", file(t, s, "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password:hunter2}}"))
	if strings.Contains(r.String(), "hunter2") || !strings.Contains(r.Stderr, "Secret a: stringData: has a key that is not valid") {
		t.Error(r)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, StringData: map[string]string{"password:hunter2": ""}}
	if _, err := resources.New(secret).Apply(t.Context(), s.Client, resources.Namespace(s.Namespace)); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("from Go, got %v", err)
	}
}
