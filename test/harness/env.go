package harness

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/proxy"
)

const cleanupTimeout = 10 * time.Second

// Access is one way into the cluster: as some user, directly or through a proxy.
type Access struct {
	// Config has no client-side throttle: QPS is -1. Set it to 0 in a copy to test client defaults.
	Config *rest.Config
	// Kubeconfig is the path of a file whose context has the test's namespace.
	Kubeconfig string
	// Client and Dynamic are plain clients that ignore server warnings.
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
}

// Env is one test's place in a cluster. Its Access is the administrator's, with no proxy. Its methods
// fail the test that made it, so a subtest makes its own.
type Env struct {
	*Cluster
	Access
	// Namespace is the test's own. Its name also suits objects that have no namespace.
	Namespace string

	t testing.TB
}

// Proxy is a proxy with the Access that leads through it.
type Proxy struct {
	*proxy.Proxy
	Config     *rest.Config
	Kubeconfig string
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
}

// Env returns a fresh namespace in the cluster, for a subtest that shares a private one.
func (c *Cluster) Env(t testing.TB) *Env {
	t.Helper()
	e := &Env{Cluster: c, t: t}
	e.Client, e.Dynamic = clients(t, c.Plane.Config())
	e.Namespace = e.NewNamespace()
	e.Access = e.access(c.Plane.Config())
	return e
}

// NewNamespace creates another namespace and returns when pods can be created in it. The deletion
// of its workloads and Services starts when the test ends.
func (e *Env) NewNamespace() string {
	e.t.Helper()
	core := e.Client.CoreV1()
	namespace, err := core.Namespaces().Create(e.t.Context(), &corev1.Namespace{ObjectMeta: e.generatedName()}, metav1.CreateOptions{})
	must(e.t, err)
	e.deleteAtEnd(e.deleteWorkloads, namespace.Name)
	if e.options.Plane.NoControllers {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		_, err := core.ServiceAccounts(namespace.Name).Create(e.t.Context(), account, metav1.CreateOptions{})
		must(e.t, err)
		return namespace.Name
	}
	Eventually(e.t, "namespace "+namespace.Name+" is set up", func() error {
		return controlplane.NamespaceReady(e.t.Context(), e.Client, namespace.Name)
	})
	return namespace.Name
}

// Proxy starts a new proxy for the administrator. It is closed when the test ends.
func (e *Env) Proxy() *Proxy {
	e.t.Helper()
	return e.ProxyFor(e.Access)
}

// ProxyFor starts a new proxy for another user. It is closed when the test ends.
func (e *Env) ProxyFor(user Access) *Proxy {
	e.t.Helper()
	p, err := proxy.Start(user.Config)
	must(e.t, err)
	e.t.Cleanup(p.Close)
	a := e.access(p.Config())
	return &Proxy{Proxy: p, Config: a.Config, Kubeconfig: a.Kubeconfig, Client: a.Client, Dynamic: a.Dynamic}
}

// ServerAtLeast reports whether the server's version is at least the given one, such as "1.33".
func (e *Env) ServerAtLeast(minimum string) bool {
	e.t.Helper()
	info, err := e.Client.Discovery().ServerVersion()
	must(e.t, err)
	return version.MustParseGeneric(info.GitVersion).AtLeast(version.MustParseGeneric(minimum))
}

func (e *Env) access(config *rest.Config) Access {
	e.t.Helper()
	a := Access{Config: config, Kubeconfig: filepath.Join(e.t.TempDir(), "kubeconfig")}
	must(e.t, controlplane.WriteKubeconfig(a.Kubeconfig, config, e.Namespace))
	a.Client, a.Dynamic = clients(e.t, config)
	return a
}

func clients(t testing.TB, config *rest.Config) (kubernetes.Interface, dynamic.Interface) {
	t.Helper()
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	typed, err := kubernetes.NewForConfig(config)
	must(t, err)
	untyped, err := dynamic.NewForConfig(config)
	must(t, err)
	return typed, untyped
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// generatedName is not the test's whole name, so that it leaves room for a suffix within 63 characters.
func (e *Env) generatedName() metav1.ObjectMeta {
	name := notInName.ReplaceAllString(strings.ToLower(e.t.Name()), "-")
	return metav1.ObjectMeta{GenerateName: name[:min(len(name), 24)] + "-"}
}

// deleteAtEnd only spares later tests some load, so a failure, as from a stopped server, is not an error.
func (e *Env) deleteAtEnd(remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	e.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		_ = remove(ctx, name, metav1.DeleteOptions{})
	})
}

// deleteWorkloads removes what would keep controllers busy or hold a port. Deleting the namespace would take the namespace
// controller hundreds of requests, and tests that need a namespace to go would wait behind those of all the others.
func (e *Env) deleteWorkloads(ctx context.Context, namespace string, opts metav1.DeleteOptions) error {
	opts.PropagationPolicy = new(metav1.DeletePropagationBackground)
	var errs []error
	for _, resource := range []string{
		"deployments.v1.apps", "daemonsets.v1.apps", "statefulsets.v1.apps", "replicasets.v1.apps", "cronjobs.v1.batch", "jobs.v1.batch",
		"replicationcontrollers.v1.", "pods.v1.", "services.v1.",
	} {
		parsed, _ := schema.ParseResourceArg(resource)
		errs = append(errs, e.Dynamic.Resource(*parsed).Namespace(namespace).DeleteCollection(ctx, opts, metav1.ListOptions{}))
	}
	return errors.Join(errs...)
}
