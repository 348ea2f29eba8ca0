package harness_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{Plane: controlplane.Options{NoControllers: true}})
}

func TestUserHasExactlyItsRights(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	user := env.User(harness.Rights{
		Namespace: []rbacv1.PolicyRule{harness.Rule("", "configmaps", "list")},
		Cluster:   []rbacv1.PolicyRule{harness.Rule("", "pods", "list")},
	})
	other, core := env.NewNamespace(), env.ProxyFor(user).Client.CoreV1().RESTClient()
	for _, test := range []struct {
		resource, namespace string
		allowed             bool
	}{
		{"configmaps", env.Namespace, true},
		{"configmaps", other, false},
		{"secrets", env.Namespace, false},
		{"pods", other, true},
	} {
		err := core.Get().Namespace(test.namespace).Resource(test.resource).Do(t.Context()).Error()
		if test.allowed && err != nil || !test.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("listing %s in %s gave %v", test.resource, test.namespace, err)
		}
	}
}

func TestKubectlWorksInTheNamespaceThroughAProxy(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	via := env.Proxy()

	harness.Kubectl(t, via.Kubeconfig, "version").MustSucceed(t)
	harness.Kubectl(t, via.Kubeconfig, "create", "configmap", "settings").MustSucceed(t)

	if _, err := env.Client.CoreV1().ConfigMaps(env.Namespace).Get(t.Context(), "settings", metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
	if writes := via.Writes(); len(writes) != 1 {
		t.Errorf("want one write, got:\n%s", writes)
	}
}

func TestCommandSeesNothingOfTheUsersEnvironment(t *testing.T) {
	t.Setenv("KUBECONFIG", "the user's")
	script := `cat; echo "$KUBECONFIG|$EXTRA|$(ls -A "$HOME")" >&2; exit 7`

	got := harness.Command{Program: "/bin/sh", Args: []string{"-c", script}, Stdin: "input", Env: []string{"EXTRA=1"}}.Run(t)

	if got.Stdout != "input" || got.Stderr != "|1|\n" || got.Code != 7 {
		t.Error(got)
	}
}

func TestProcessCanBeSignalled(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Kill} {
		process := harness.Command{Program: "/bin/sh", Args: []string{"-c", "echo started; exec sleep 600"}}.Start(t)
		harness.Eventually(t, "the process has started", func() error {
			if !strings.Contains(process.Stdout(), "started") {
				return errors.New("it has printed nothing")
			}
			return nil
		})
		process.Signal(signal)
		if got := process.Wait(); got.Code != -1 {
			t.Errorf("after %v: %s", signal, got)
		}
	}
}

func TestDavitIsBuiltFromTheCheckout(t *testing.T) {
	t.Parallel()
	if got := harness.Davit(t, "", "--help").MustSucceed(t); !strings.Contains(got.Stdout, "apply") {
		t.Error(got)
	}
}
