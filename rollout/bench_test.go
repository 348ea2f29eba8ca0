package rollout_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

// BenchmarkInspect reads through a real client from a loopback server whose
// answers are encoded beforehand, so it measures davit and not a control plane.
// Every tenth pod crashes.
func BenchmarkInspect(b *testing.B) {
	for _, nodes := range []int{500, 5000, 50000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			f := newFleet(nodes)
			for i := 0; i < nodes; i += 10 {
				f.crash(i)
			}
			var requests atomic.Int64
			client := serve(b, f, &requests)
			b.ReportAllocs()
			for b.Loop() {
				s, err := rollout.Inspect(b.Context(), client, agentID)
				if err != nil || len(s.Pods()) != nodes || len(s.Mismatches())+len(s.Missing()) > 0 {
					b.Fatal("a wrong snapshot, or ", err)
				}
			}
			b.ReportMetric(float64(requests.Load())/float64(b.N), "requests/op")
		})
	}
}

func serve(b *testing.B, f *fleet, requests *atomic.Int64) *resources.Client {
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme),
		schema.GroupVersions{appsv1.SchemeGroupVersion, corev1.SchemeGroupVersion})
	lists := map[string]string{}
	for name, list := range map[string]runtime.Object{"controllerrevisions": &f.revisions, "pods": &f.pods, "nodes": &f.nodes} {
		lists[name] = runtime.EncodeOrDie(encoder, list)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if list, ok := lists[path.Base(r.URL.Path)]; ok {
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			_, _ = io.WriteString(w, list)
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(f.ds)
	}))
	b.Cleanup(server.Close)
	client, err := resources.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		b.Fatal(err)
	}
	return client
}
