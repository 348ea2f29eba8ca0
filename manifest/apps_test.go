package manifest_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/davit-k8s/davit/manifest"
)

func TestRealApplicationsReadAsInKubectl(t *testing.T) {
	releases, _ := filepath.Glob("../../shared/apps/*/[on][le][dw]")
	if len(releases) == 0 {
		t.Skip("the applications are other people's work, and there is no ../shared/apps beside the repository")
	}
	for _, release := range releases {
		t.Run(filepath.Base(filepath.Dir(release))+"/"+filepath.Base(release), func(t *testing.T) {
			t.Parallel()
			objects, err := manifest.ReadPaths([]string{release})
			if err != nil {
				t.Fatal(err)
			}
			files, _ := filepath.Glob(filepath.Join(release, "*.yaml"))
			var want []map[string]any
			for _, name := range files {
				want = append(want, readAsKubectl(t, name)...)
			}
			if len(objects) != len(want) {
				t.Fatalf("read %d objects, want %d", len(objects), len(want))
			}
			for i, object := range objects {
				if got := content(object); !reflect.DeepEqual(want[i], got) {
					t.Errorf("%v:\n%s", object.ID(), cmp.Diff(want[i], got))
				}
			}
		})
	}
}

// readAsKubectl takes the steps of kubectl's stream visitor, with its decoders.
func readAsKubectl(t *testing.T, name string) []map[string]any {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	var objects []map[string]any
	for decoder := kubeyaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if len(raw.Raw) == 0 {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, raw.Raw)
		if err != nil {
			t.Fatal(err)
		}
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			objects = append(objects, decoded.Object)
		case *unstructured.UnstructuredList:
			for _, item := range decoded.Items {
				objects = append(objects, item.Object)
			}
		}
	}
}
