// Package controlplane runs a real Kubernetes control plane on loopback: etcd, kube-apiserver,
// kube-controller-manager and kube-scheduler. It has no kubelet; package nodes stands in for that.
//
// The programs and their data do not outlive the process that started them, however it ends.
// See [Install] for where the programs come from. The package needs a Unix system.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// RootCAConfigMap is the ConfigMap that the controllers put in every namespace.
const RootCAConfigMap = "kube-root-ca.crt"

const bootAttempts = 4

// Options says how to run a control plane. The zero value runs all four programs.
type Options struct {
	// NoControllers leaves out the controller manager and the scheduler. Nothing then creates pods,
	// collects garbage or finishes the deletion of a namespace.
	NoControllers bool
	// APIServerFlags come after the built-in flags, and so override those that take one value.
	APIServerFlags []string
	// ControllerManagerFlags come after the built-in flags in the same way.
	ControllerManagerFlags []string
	// Env holds variables for the programs, as NAME=value. They inherit none.
	Env []string
	// PickPorts chooses the ports for each attempt to boot. The default is [FreePorts].
	PickPorts func() (Ports, error)
}

// Plane is a running control plane. Stop and the methods that stop or start the API server must not
// run at the same time as each other.
type Plane struct {
	options     Options
	programs    string
	group       *processGroup
	ports       Ports
	credentials credentials
	client      kubernetes.Interface
	apiServer   *process
}

// Start installs the programs if they are missing, boots them and returns when they serve.
// ctx bounds the boot only: the plane runs until Stop, or until this process ends.
func Start(ctx context.Context, options Options) (*Plane, error) {
	if err := checkSystem(); err != nil {
		return nil, err
	}
	programs, err := Install(ctx)
	if err != nil {
		return nil, err
	}
	if options.PickPorts == nil {
		options.PickPorts = FreePorts
	}
	for attempt := 1; ; attempt++ {
		p := &Plane{options: options, programs: programs}
		err := p.boot(ctx)
		if err == nil {
			return p, nil
		}
		// Another process can take a free port before the program that was given it binds it.
		if stopErr := p.Stop(); stopErr != nil || !errors.Is(err, errPortTaken) || attempt == bootAttempts {
			return nil, fmt.Errorf("starting the control plane: %w", errors.Join(err, stopErr))
		}
	}
}

// Config returns a new configuration for an administrator, with no client-side throttle. The
// administrator is in system:masters, which priority and fairness never holds back.
func (p *Plane) Config() *rest.Config {
	return p.configFor(adminUser)
}

// Kubeconfig returns the path of a kubeconfig file for the administrator.
func (p *Plane) Kubeconfig() string {
	return p.path(adminUser.kubeconfig)
}

// Dir returns the folder that holds the plane's data and a NAME.log for each program.
func (p *Plane) Dir() string {
	return p.group.dir
}

// Ports returns the ports that the programs listen on.
func (p *Plane) Ports() Ports {
	return p.ports
}

// ProcessGroup returns the ID of the process group that holds the programs.
func (p *Plane) ProcessGroup() int {
	return p.group.leader.cmd.Process.Pid
}

// APIServerPID returns the process id of the API server, which must be running.
func (p *Plane) APIServerPID() int {
	return p.apiServer.cmd.Process.Pid
}

// Stop ends the programs and removes their data. A second call does nothing.
func (p *Plane) Stop() error {
	if p.group == nil {
		return nil
	}
	return p.group.close()
}

// StopAPIServer kills the API server, which breaks every connection to it. The data stays.
func (p *Plane) StopAPIServer() {
	p.apiServer.kill()
}

// RestartAPIServer kills the API server if it runs, starts it on the same address and waits until it
// is ready. Its watch cache starts anew, so a watch from an earlier resource version has expired.
// The controllers reconnect with a backoff of their own, which can take some seconds more.
func (p *Plane) RestartAPIServer(ctx context.Context) error {
	p.StopAPIServer()
	return p.startAPIServer(ctx)
}

func (p *Plane) boot(ctx context.Context) (err error) {
	if p.group, err = newProcessGroup(); err != nil {
		return err
	}
	p.group.env = p.options.Env
	if p.ports, err = p.options.PickPorts(); err != nil {
		return err
	}
	if err := p.writeCredentials(); err != nil {
		return err
	}
	if p.client, err = kubernetes.NewForConfig(p.Config()); err != nil {
		return err
	}
	if _, err := p.run("etcd", p.etcdFlags()); err != nil {
		return err
	}
	if err := p.group.await(ctx, "etcd", p.etcdListens); err != nil {
		return err
	}
	if err := p.startAPIServer(ctx); err != nil || p.options.NoControllers {
		return err
	}
	return p.startControllers(ctx)
}

func (p *Plane) startAPIServer(ctx context.Context) (err error) {
	if p.apiServer, err = p.run("kube-apiserver", p.apiServerFlags()); err != nil {
		return err
	}
	return p.group.await(ctx, "kube-apiserver", p.apiServerReady)
}

func (p *Plane) startControllers(ctx context.Context) error {
	if err := os.WriteFile(p.path(schedulerConfigFile), p.schedulerConfig(), 0o600); err != nil {
		return err
	}
	if _, err := p.run("kube-scheduler", p.schedulerFlags()); err != nil {
		return err
	}
	if _, err := p.run("kube-controller-manager", p.controllerManagerFlags()); err != nil {
		return err
	}
	return p.AwaitNamespace(ctx, corev1.NamespaceDefault)
}

// AwaitNamespace waits until [NamespaceReady] holds.
func (p *Plane) AwaitNamespace(ctx context.Context, namespace string) error {
	return p.group.await(ctx, "kube-controller-manager", func(ctx context.Context) error {
		return NamespaceReady(ctx, p.client, namespace)
	})
}

func (p *Plane) etcdListens(ctx context.Context) error {
	return dial(ctx, p.ports.Etcd)
}

func (p *Plane) apiServerReady(ctx context.Context) error {
	if err := p.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return err
	}
	_, err := p.client.CoreV1().Namespaces().Get(ctx, corev1.NamespaceDefault, metav1.GetOptions{})
	return err
}

// NamespaceReady returns nil once the controllers have given a namespace its default service account,
// without which pods are refused, and its root certificate.
func NamespaceReady(ctx context.Context, client kubernetes.Interface, namespace string) error {
	if _, err := client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	_, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, RootCAConfigMap, metav1.GetOptions{})
	return err
}

func (p *Plane) run(program string, flags []string) (*process, error) {
	return p.group.start(filepath.Join(p.programs, program), flags)
}

func (p *Plane) path(name string) string {
	return filepath.Join(p.group.dir, name)
}
