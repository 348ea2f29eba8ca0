package set_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Sets like this one are in clusters. The file never changes.
func TestVersionOneIsGolden(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	golden, err := tree.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	s, _ := set.New("shop", "prod")
	scope := set.NewScope()
	s.Add(scope, schema.GroupKind{Group: "apps", Kind: "Deployment"}, "prod")
	s.Add(scope, schema.GroupKind{Kind: "Secret"}, "other")
	s.Add(scope, schema.GroupKind{Kind: "Namespace"}, "")
	if diff := cmp.Diff(golden, tree.Object{"parent": s.Encode(scope), "member": s.Mark(nil)}); diff != "" {
		t.Error(diff)
	}
	if read, err := s.Decode(tree.Map(golden, "parent")); err != nil || !read.Equal(scope) || !s.Has(tree.Map(golden, "member")) {
		t.Errorf("got %v, %v", read, err)
	}
}

func TestAParentThatIsNotUnderstoodIsRefused(t *testing.T) {
	s, _ := set.New("shop", "prod")
	parent := s.Encode(set.NewScope())
	for word, changed := range map[string]tree.Object{
		"newer davit":    tree.With(parent, "davit/v2", "metadata", "annotations", "applyset.kubernetes.io/tooling"),
		"not the parent": tree.With(parent, "kubectl/v1.34", "metadata", "annotations", "applyset.kubernetes.io/tooling"),
		"damaged":        tree.Without(parent, "metadata", "annotations", "applyset.kubernetes.io/contains-group-kinds"),
	} {
		if _, err := s.Decode(changed); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q", err, word)
		}
	}
	for _, name := range []string{"", "A", "a,b=c", strings.Repeat("a", 244)} {
		if _, err := set.New(name, "prod"); err == nil {
			t.Errorf("the name %q is accepted", name)
		}
	}
}
