package controlplane

import (
	"fmt"
	"strconv"
)

const schedulerConfigFile = "scheduler.yaml"

func (p *Plane) etcdFlags() []string {
	client, peer := "http://"+address(p.ports.Etcd), "http://"+address(p.ports.EtcdPeer)
	return []string{
		"--data-dir=" + p.path("etcd"),
		"--listen-client-urls=" + client,
		"--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
		// A lone member still waits for an election before it serves.
		"--heartbeat-interval=20",
		"--election-timeout=100",
	}
}

func (p *Plane) apiServerFlags() []string {
	return append([]string{
		"--etcd-servers=http://" + address(p.ports.Etcd),
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(p.ports.APIServer),
		// Endpoints may not hold a loopback address.
		"--endpoint-reconciler-type=none",
		// The server dials the Service address of a webhook or an API service.
		"--service-cluster-ip-range=127.96.0.0/16",
		// The server dials a node for a container's log, and must never look up the node's name.
		"--kubelet-preferred-address-types=InternalIP",
		"--cert-dir=" + p.Dir(),
		"--tls-cert-file=" + p.path(certificateFile),
		"--tls-private-key-file=" + p.path(keyFile),
		"--token-auth-file=" + p.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + address(p.ports.APIServer),
		"--service-account-key-file=" + p.path(signingKeyFile),
		"--service-account-signing-key-file=" + p.path(signingKeyFile),
		"--enable-priority-and-fairness=true",
		"--allow-privileged=true",
	}, p.options.APIServerFlags...)
}

func (p *Plane) controllerManagerFlags() []string {
	return append([]string{
		"--kubeconfig=" + p.path(controllerManagerUser.kubeconfig),
		"--secure-port=0",
		"--leader-elect=false",
		// Simulated nodes send no heartbeat, so the node lifecycle controller would call them all dead.
		"--controllers=*,-node-lifecycle-controller",
		"--use-service-account-credentials=true",
		"--service-account-private-key-file=" + p.path(signingKeyFile),
		"--root-ca-file=" + p.path(certificateFile),
		// The default is a folder under /usr, which the program creates.
		"--flex-volume-plugin-dir=" + p.path("volume-plugins"),
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
		"--pvclaimbinder-sync-period=1s",
	}, p.options.ControllerManagerFlags...)
}

func (p *Plane) schedulerFlags() []string {
	return []string{"--config=" + p.path(schedulerConfigFile), "--secure-port=0"}
}

func (p *Plane) schedulerConfig() []byte {
	return fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
clientConnection:
  kubeconfig: %q
  qps: 1000
  burst: 2000
podMaxBackoffSeconds: 1
`, p.path(schedulerUser.kubeconfig))
}
