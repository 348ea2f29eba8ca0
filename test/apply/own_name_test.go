package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

// ownership lists who owns which fields, other than the status.
func ownership(obj *unstructured.Unstructured) []string {
	var entries []string
	for _, e := range obj.GetManagedFields() {
		if e.Subresource != "status" {
			entries = append(entries, fmt.Sprint(e.Manager, " ", e.Operation, " ", e.FieldsV1))
		}
	}
	slices.Sort(entries)
	return entries
}

func TestAProgramTakesOverFromItself(t *testing.T) {
	t.Parallel()
	const object, fields = "statefulset/web", "{.spec.template.spec.containers[0].env[*].name}; {.metadata.labels}; {.spec.replicas} {.spec.minReadySeconds}"
	withEnv := func(spec, env string) string {
		return strings.Replace(claims("1Gi", spec), "name: app,", "name: app, env: ["+env+"],", 1)
	}
	earlier, declared := withEnv("replicas: 3, ", "{name: KEEP}, {name: OLD}"), withEnv("", "{name: KEEP}")
	own := []applier.Option{applier.FieldManager(Other), applier.TakeOver(Other)}
	for name, write := range map[string]func(*Story){
		"a create and a patch": func(s *Story) {
			s.Create(earlier)
			s.Edit(object, "{metadata: {labels: {old: x}}}")
		},
		"a server-side apply": func(s *Story) { s.Patch(object, types.ApplyPatchType, WithMetadata(earlier, "labels: {old: x}")) },
		"both": func(s *Story) {
			s.Patch(object, types.ApplyPatchType, earlier)
			s.Edit(object, "{metadata: {labels: {old: x}}}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			write(s)
			before := s.Get(object)
			_, err := s.Try(Join(declared, Refused()), append(own, applier.InOrder(true))...)
			Mentions(t, err, "spec.replicas")
			undone := s.Get(object)
			Same(t, "the generation after a write and its undo", undone.GetGeneration(), before.GetGeneration()+2)
			Same(t, "after an undo", Comparable(undone), Comparable(before))
			Same(t, "the annotations after an undo", undone.GetAnnotations(), before.GetAnnotations())
			Same(t, "the owners after an undo", ownership(undone), ownership(before))

			label := []byte(`{"metadata": {"labels": {"theirs": "x"}}}`)
			_, err = s.Client.AppsV1().StatefulSets(s.Namespace).Patch(t.Context(), "web", types.MergePatchType, label, metav1.PatchOptions{FieldManager: "third"})
			Must(t, err)
			s.Apply(declared, own...)
			s.Expect(object, fields, `KEEP; {"theirs":"x"}; 3 `)

			set := resources.New(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "web"}})
			_, err = resources.Scale(t.Context(), s.Davit, set, 2, resources.FieldManager(Other))
			Must(t, err)
			_, err = resources.Edit(t.Context(), s.Davit, set, func() error { set.Value.Spec.MinReadySeconds = 7; return nil }, resources.FieldManager(Other))
			Must(t, err)
			s.Quietly(func() { s.Apply(declared, own...) })
			s.Expect(object, fields, `KEEP; {"theirs":"x"}; 2 7`)
		})
	}
}

func TestAProgramTakesOverFromItselfAfterItsFirstApply(t *testing.T) {
	t.Parallel()
	s, declared := New(t), ConfigMap("a", "new: x")
	s.Create(ConfigMap("a", "old: x"))
	s.Apply(declared, applier.FieldManager(Other))
	s.Expect("configmap/a", "{.data}", `{"new":"x","old":"x"}`)
	own := []applier.Option{applier.FieldManager(Other), applier.TakeOver(Other)}
	s.Apply(Join(declared, ConfigMap("created", "new: x")), own...)
	s.Expect("configmap/a", "{.data}", `{"new":"x"}`)

	for _, name := range []string{"a", "created"} {
		s.Edit("configmap/"+name, "{data: {edited: x}}")
		s.Quietly(func() {
			s.Apply(ConfigMap(name, "new: x"), applier.FieldManager(Other))
			s.Apply(ConfigMap(name, "new: x"), own...)
		})
	}
}
