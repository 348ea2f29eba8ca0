package wire_test

import (
	"encoding/json"
	"errors"
	"math/rand"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/wire"
)

func withoutNulls(v any) any {
	switch v := v.(type) {
	case tree.Object:
		for name, member := range v {
			if withoutNulls(member) == nil {
				delete(v, name)
			}
		}
	case []any:
		for _, entry := range v {
			withoutNulls(entry)
		}
	}
	return v
}

func TestRandomObjectsOfEveryKindEqualTheirJSON(t *testing.T) {
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.1).NumElements(0, 2).MaxDepth(24).Funcs(
		func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(`{"a":[1]}`) },
		func(entry *metav1.ManagedFieldsEntry, c randfill.Continue) {
			*entry = metav1.ManagedFieldsEntry{Manager: c.String(0), FieldsV1: metav1.NewFieldsV1(`{"f:a":{}}`)}
		},
	)
	// These have a list as a map's value, and are always read as JSON.
	refused := []string{"CertificateSigningRequest"}
	kinds := 0
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if _, served := meta.Builtin(gvk); !served || slices.Contains(refused, gvk.Kind) {
			continue
		}
		kinds++
		for range 10 {
			obj := reflect.New(goType).Interface().(runtime.Object)
			filler.Fill(obj)
			obj.GetObjectKind().SetGroupVersionKind(gvk)
			data, err := runtime.Encode(codec, obj)
			if err != nil {
				t.Fatal(err)
			}
			// The server's JSON is that of an object which has been through storage.
			if obj, err = runtime.Decode(codec, data); err != nil {
				t.Fatal(err)
			}
			text, _ := json.Marshal(obj)
			want, _ := tree.Decode(text)
			for _, claim := range tree.Maps(want, "spec", "volumeClaimTemplates") {
				claim["apiVersion"], claim["kind"] = "v1", "PersistentVolumeClaim"
			}
			got, err := new(wire.Decoder).Decode(data)
			if err != nil || !tree.Equal(withoutNulls(want), got) {
				t.Errorf("%s: %v\n%.1500s", gvk, err, cmp.Diff(want, got))
				break
			}
		}
	}
	if kinds < 100 {
		t.Errorf("only %d kinds were tried", kinds)
	}
}

func TestAFieldFromANewerServerIsRefused(t *testing.T) {
	pod := func(container []byte) []byte {
		nest := func(number protowire.Number, data []byte) []byte {
			return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
		}
		return envelope("Pod", nest(2, nest(2, container)))
	}
	known, _ := (&corev1.Container{Name: "app"}).Marshal()
	if obj, err := new(wire.Decoder).Decode(pod(known)); err != nil || tree.Maps(obj, "spec", "containers")[0]["name"] != "app" {
		t.Fatalf("got %v, %v", obj, err)
	}
	for _, container := range [][]byte{
		protowire.AppendVarint(protowire.AppendTag(slices.Clone(known), 999, protowire.VarintType), 0),
		known[:len(known)-1],
	} {
		if _, err := new(wire.Decoder).Decode(pod(container)); !errors.Is(err, wire.ErrLossy) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOneDecoderGivesEachAnswerItsOwnFieldSet(t *testing.T) {
	var decoder wire.Decoder
	var readers sync.WaitGroup
	for _, name := range []string{"f:a", "f:b", "f:a", "f:b", "f:c"} {
		readers.Go(func() {
			entry := metav1.ManagedFieldsEntry{FieldsV1: &metav1.FieldsV1{}}
			_ = entry.FieldsV1.UnmarshalJSON([]byte(`{"` + name + `":{}}`))
			raw, _ := (&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{entry}}}).Marshal()
			obj, err := decoder.Decode(envelope("ConfigMap", raw))
			want := []any{tree.Object{"fieldsV1": tree.Object{name: tree.Object{}}}}
			if got := tree.List(obj, "metadata", "managedFields"); err != nil || !tree.Equal(got, want) {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		})
	}
	readers.Wait()
}

func envelope(kind string, raw []byte) []byte {
	data, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: raw}).Marshal()
	return append([]byte("k8s\x00"), data...)
}
