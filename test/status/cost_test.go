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
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
)

func received(via *harness.Proxy) (bytes int) {
	for _, r := range via.Requests() {
		bytes += r.BytesOut
	}
	return bytes
}

// The other Secrets hold 30 MB that cannot be compressed. Ten of them would break the limit.
func TestWhatIsReceivedFollowsTheObjectsAskedFor(t *testing.T) {
	const others, size, limit = 300, 100_000, 1_000_000
	p := newPlace(t)
	for i := range others {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		_, err := p.Client.CoreV1().Secrets(p.Namespace).Create(t.Context(),
			&corev1.Secret{ObjectMeta: p.meta(fmt.Sprint("s-", i, "-other")), Data: map[string][]byte{"data": data}}, metav1.CreateOptions{})
		p.must(err)
	}
	for _, n := range []int{5, 100} {
		secrets := func() (rs []resources.Resource) {
			for i := range n {
				rs = append(rs, resources.New(&corev1.Secret{ObjectMeta: p.meta(fmt.Sprint("s-", i, "-of-", n)), StringData: map[string]string{"a": "b"}}))
			}
			return rs
		}
		costs := func(what string, run func(via *harness.Proxy)) {
			via := p.Proxy()
			run(via)
			if t.Logf("%s of %d: %d bytes in %d requests", what, n, received(via), len(via.Requests())); received(via) > limit {
				t.Errorf("%s of %d received %d bytes", what, n, received(via))
			}
		}
		costs("a wait", func(via *harness.Proxy) {
			w := p.start(resources.WaitActive, via.Client, secrets())
			awaitWatch(t, via, "secrets")
			p.apply(secrets()...)
			w.ends(0, nil, "exists")
		})
		for what, opt := range map[string]applier.Option{"an apply with a wait": applier.Wait(true), "a diff": applier.DryRun(true)} {
			costs(what, func(via *harness.Proxy) {
				batch := applier.New(opt, applier.Label{Key: "changed-by", Value: strings.ReplaceAll(what, " ", "-")})
				batch.Apply(secrets()...)
				_, err := batch.Run(t.Context(), via.Client)
				p.must(err)
			})
		}
		costs("a status", func(via *harness.Proxy) {
			for _, result := range resources.ComputeStatuses(t.Context(), via.Client, secrets(), time.Now()) {
				p.must(result.Err)
			}
		})
	}
}
