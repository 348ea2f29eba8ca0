package status_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
)

func received(via *harness.Proxy) (bytes int) {
	for _, r := range via.Requests() {
		bytes += r.BytesOut
	}
	return bytes
}

// crowdWithSecrets fills the namespace with Secrets whose size in bytes cannot be compressed.
func (p place) crowdWithSecrets(count, size int) {
	for i := range count {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		_, err := p.Client.CoreV1().Secrets(p.Namespace).Create(p.t.Context(),
			&corev1.Secret{ObjectMeta: p.meta(fmt.Sprint("s-", i, "-other")), Data: map[string][]byte{"data": data}}, metav1.CreateOptions{})
		p.must(err)
	}
}

// The other Secrets hold 30 MB that cannot be compressed. Ten of them would break the limit of a status or a wait.
// A batch hangs up on its first list, and by then the connection may have buffered 4 MiB of it.
func TestWhatIsReceivedFollowsTheObjectsAskedFor(t *testing.T) {
	const others, size, limit, batchLimit = 300, 100_000, 1_000_000, 6 << 20
	p := newPlace(t)
	p.crowdWithSecrets(others, size)
	for _, n := range []int{5, 100} {
		secrets := func() (rs []resources.Resource) {
			for i := range n {
				rs = append(rs, resources.New(&corev1.Secret{ObjectMeta: p.meta(fmt.Sprint("s-", i, "-of-", n)), StringData: map[string]string{"a": "b"}}))
			}
			return rs
		}
		costs := func(what string, limit int, run func(via *harness.Proxy)) {
			via := p.Proxy()
			run(via)
			if t.Logf("%s of %d: %d bytes in %d requests", what, n, received(via), len(via.Requests())); received(via) > limit {
				t.Errorf("%s of %d received %d bytes", what, n, received(via))
			}
		}
		costs("a wait", limit, func(via *harness.Proxy) {
			w := p.start(resources.WaitActive, via.Client, secrets())
			awaitWatch(t, via, "secrets")
			p.apply(secrets()...)
			w.ends(0, nil, "exists")
		})
		for what, opt := range map[string]applier.Option{"an apply with a wait": applier.Wait(true), "a diff": applier.DryRun(true)} {
			costs(what, batchLimit, func(via *harness.Proxy) {
				batch := applier.New(opt, applier.Label{Key: "changed-by", Value: strings.ReplaceAll(what, " ", "-")})
				batch.Apply(secrets()...)
				_, err := batch.Run(t.Context(), via.Client)
				p.must(err)
			})
		}
		costs("a status", limit, func(via *harness.Proxy) {
			for _, result := range resources.ComputeStatuses(t.Context(), via.Client, secrets(), time.Now()) {
				p.must(result.Err)
			}
		})
	}
}

func TestAWaitLeavesOutTheNamespacesOtherPods(t *testing.T) {
	p := newPlace(t)
	image := p.Namespace + ":hold"
	crowd := p.deployment("crowd", "app:hold")
	ballast := make([]byte, 100_000)
	_, _ = rand.Read(ballast)
	crowd.Value.Spec.Replicas, crowd.Value.Spec.Template.Annotations = new(int32(3)), map[string]string{"ballast": fmt.Sprintf("%x", ballast)}
	p.apply(crowd)
	p.pods(3, "app:hold")
	var rs []resources.Resource
	for i := range 3 {
		rs = append(rs, p.deployment(fmt.Sprint("web-", i), image))
	}
	p.apply(rs...)
	via := p.Proxy()
	w := p.start(resources.WaitActive, via.Client, rs)
	awaitWatch(t, via, "pods")
	p.Nodes.SetImage(image, nodes.Healthy)
	w.ends(0, nil)
	for _, r := range via.Requests() {
		if (r.Resource == "pods" || r.Resource == "replicasets") && r.BytesOut > len(ballast) {
			t.Errorf("%s received %d bytes", r, r.BytesOut)
		}
	}
}
