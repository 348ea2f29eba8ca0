package controlplane

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// ContextName names the one context, cluster and user in a file from [WriteKubeconfig].
const ContextName = "davit-test"

const (
	certificateFile = "server.crt"
	keyFile         = "server.key"
	signingKeyFile  = "service-account.key"
	tokenFile       = "tokens.csv"
)

type user struct{ name, group, kubeconfig string }

var (
	adminUser             = user{"admin", "system:masters", "kubeconfig"}
	controllerManagerUser = user{"system:kube-controller-manager", "system:authenticated", "controller-manager.kubeconfig"}
	schedulerUser         = user{"system:kube-scheduler", "system:authenticated", "scheduler.kubeconfig"}
)

// credentials identifies users by token, since a client certificate would not pass through a proxy.
type credentials struct {
	certificate []byte
	tokens      map[user]string
}

// keyPair holds a certificate and its key as PEM.
type keyPair struct{ certificate, key []byte }

// servingKeyPair is shared by the control planes of one process, since RSA keys take long to generate. Each plane has tokens of its own.
var servingKeyPair = sync.OnceValues(func() (keyPair, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	return keyPair{certificate, key}, err
})

func (p *Plane) writeCredentials() error {
	serving, err := servingKeyPair()
	if err != nil {
		return fmt.Errorf("generating the serving certificate: %w", err)
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return fmt.Errorf("generating the service account key: %w", err)
	}
	p.credentials = credentials{certificate: serving.certificate, tokens: map[user]string{}}
	var tokens []byte
	for _, u := range []user{adminUser, controllerManagerUser, schedulerUser} {
		p.credentials.tokens[u] = rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,%s\n", p.credentials.tokens[u], u.name, u.group)
		if err := WriteKubeconfig(p.path(u.kubeconfig), p.configFor(u), ""); err != nil {
			return err
		}
	}
	return errors.Join(
		os.WriteFile(p.path(certificateFile), serving.certificate, 0o600),
		os.WriteFile(p.path(keyFile), serving.key, 0o600),
		os.WriteFile(p.path(signingKeyFile), signingKey, 0o600),
		os.WriteFile(p.path(tokenFile), tokens, 0o600),
	)
}

func (p *Plane) configFor(u user) *rest.Config {
	return &rest.Config{
		Host:            "https://" + address(p.ports.APIServer),
		BearerToken:     p.credentials.tokens[u],
		TLSClientConfig: rest.TLSClientConfig{CAData: p.credentials.certificate},
		QPS:             -1,
	}
}

// WriteKubeconfig writes the host, certificate authority data and bearer token of config as a
// kubeconfig file. namespace is that of its context, and may be empty.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	file := clientcmdapi.NewConfig()
	file.Clusters[ContextName] = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
	file.AuthInfos[ContextName] = &clientcmdapi.AuthInfo{Token: config.BearerToken}
	file.Contexts[ContextName] = &clientcmdapi.Context{Cluster: ContextName, AuthInfo: ContextName, Namespace: namespace}
	file.CurrentContext = ContextName
	return clientcmd.WriteToFile(*file, path)
}
