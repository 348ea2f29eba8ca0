package applier_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

// BenchmarkUnchanged is davit's own cost of a batch that changes nothing, against recorded lists.
func BenchmarkUnchanged(b *testing.B) {
	const pod = `spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: "app:v1",
  env: [{name: MODE, value: production}], ports: [{name: http, containerPort: 8080}], resources: {requests: {cpu: 10m, memory: 16Mi}}}]}}}`
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, "---\n{metadata: {name: o%d, namespace: default, labels: {app: a}}, %s}\n", i, []string{
			"apiVersion: v1, kind: ConfigMap, data: {a: b}", "apiVersion: v1, kind: Secret, data: {a: eA==}",
			"apiVersion: v1, kind: Service, spec: {selector: {app: a}, ports: [{name: http, port: 80}]}",
			"apiVersion: apps/v1, kind: DaemonSet, " + pod, "apiVersion: apps/v1, kind: Deployment, " + pod,
		}[i%5])
	}
	parsed, err := manifest.Read("bench", strings.NewReader(text.String()))
	if err != nil {
		b.Fatal(err)
	}
	forms := map[string][]resources.APIObject{}
	for _, r := range parsed {
		u := r.(*resources.Object[*unstructured.Unstructured]).Value
		typed, _ := scheme.Scheme.New(u.GroupVersionKind())
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed); err != nil {
			b.Fatal(err)
		}
		forms["unstructured"], forms["typed"] = append(forms["unstructured"], u), append(forms["typed"], typed.(resources.APIObject))
	}
	server := httptest.NewServer(recordedLists(b, forms["unstructured"]))
	defer server.Close()
	for name, objects := range forms {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				client, _ := resources.NewClient(&rest.Config{Host: server.URL})
				if result, err := queueOf(objects).Run(b.Context(), client); err != nil || result.Changed() {
					b.Fatal(err)
				}
			}
		})
	}
}

func queueOf(objects []resources.APIObject) applier.Applier {
	batch := applier.New()
	for _, obj := range objects {
		batch.Apply(resources.New(obj))
	}
	return batch
}

// recordedLists applies objects to the fake, and serves what that leaves as a server would.
func recordedLists(b *testing.B, objects []resources.APIObject) http.HandlerFunc {
	client, lists := fake.NewClientset(), map[string][]byte{}
	if _, err := queueOf(objects).Run(b.Context(), client); err != nil {
		b.Fatal(err)
	}
	for _, obj := range objects[:5] {
		kind := obj.GetObjectKind().GroupVersionKind()
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		list, err := client.Tracker().List(resource, kind, "default")
		if err == nil {
			list.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			lists[resource.Resource], err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), list)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_, _ = w.Write(lists[path.Base(r.URL.Path)])
	}
}
