package status_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/status"
)

// capture is a namespace recorded on a real kubelet. Want is model-labelled.
type capture struct {
	Subject struct{ Kind, Name string }
	Now     time.Time
	Objects []json.RawMessage
	Want    struct {
		Status   []status.Status
		Mentions [][]string
	}

	subject status.Object
	status.Related
}

func load(t testing.TB, name string) *capture {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "captures", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	c := new(capture)
	if err := json.Unmarshal(data, c); err != nil {
		t.Fatal(err)
	}
	for _, raw := range c.Objects {
		obj, kind, err := scheme.Codecs.UniversalDeserializer().Decode(raw, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		if o := obj.(status.Object); kind.Kind == c.Subject.Kind && o.GetName() == c.Subject.Name {
			c.subject = o
		}
		switch obj := obj.(type) {
		case *corev1.Pod:
			c.Pods = append(c.Pods, obj)
		case *corev1.Event:
			c.Events = append(c.Events, obj)
		case *corev1.PersistentVolumeClaim:
			c.Claims = append(c.Claims, obj)
		case *appsv1.ReplicaSet:
			c.ReplicaSets = append(c.ReplicaSets, obj)
		case *appsv1.ControllerRevision:
			c.Revisions = append(c.Revisions, obj)
		}
	}
	return c
}

func (c *capture) judge() status.Report { return status.Compute(c.subject, c.Related, c.Now) }

func eachCapture(t *testing.T, test func(*testing.T, string)) {
	files, err := filepath.Glob("testdata/captures/*.json")
	if err != nil || len(files) < 21 {
		t.Fatalf("found %d captures: %v", len(files), err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

func TestCapturesGiveTheWantedStatusAndWords(t *testing.T) {
	eachCapture(t, func(t *testing.T, name string) {
		c := load(t, name)
		got := c.judge()
		t.Logf("%s: %s", got.Status, got.Message)
		if !slices.Contains(c.Want.Status, got.Status) {
			t.Errorf("status %s, want one of %v", got.Status, c.Want.Status)
		}
		for _, words := range c.Want.Mentions {
			if !slices.ContainsFunc(words, func(w string) bool { return strings.Contains(got.Message, w) }) {
				t.Errorf("the message has none of %q", words)
			}
		}
	})
}

func TestInputIsLeftAlone(t *testing.T) {
	eachCapture(t, func(t *testing.T, name string) {
		c, untouched := load(t, name), load(t, name)
		c.judge()
		if diff := cmp.Diff(untouched, c, cmp.AllowUnexported(capture{})); diff != "" {
			t.Error(diff)
		}
	})
}

func TestFormAndOrderOfInputDoNotMatter(t *testing.T) {
	eachCapture(t, func(t *testing.T, name string) {
		c := load(t, name)
		want := c.judge()
		slices.Reverse(c.Pods)
		slices.Reverse(c.Events)
		slices.Reverse(c.Revisions)
		slices.Reverse(c.ReplicaSets)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c.subject)
		if err != nil {
			t.Fatal(err)
		}
		kinds, _, _ := scheme.Scheme.ObjectKinds(c.subject)
		c.subject = &unstructured.Unstructured{Object: content}
		c.subject.GetObjectKind().SetGroupVersionKind(kinds[0])
		if diff := cmp.Diff(want, c.judge()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAnEarlierObjectOfTheSameNameIsNoCause(t *testing.T) {
	eachCapture(t, func(t *testing.T, name string) {
		c := load(t, name)
		c.subject.SetUID("another")
		if got, want := c.judge(), status.Compute(c.subject, status.Related{}, c.Now); got.Message != want.Message {
			t.Errorf("got %q, want %q", got.Message, want.Message)
		}
	})
}
