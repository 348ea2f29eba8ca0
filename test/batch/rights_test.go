package batch_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// documented returns the rules that docs/permissions.md gives for features, with "each kind" as Secrets and Deployments.
func documented(t *testing.T, features ...string) []rbacv1.PolicyRule {
	t.Helper()
	page, err := os.ReadFile("../../docs/permissions.md")
	Must(t, err)
	var rules []rbacv1.PolicyRule
	for _, feature := range features {
		rows := regexp.MustCompile(`(?m)^\| `+feature+` \| (.+?) \| (.+?) \|`).FindAllStringSubmatch(strings.ReplaceAll(string(page), "`", ""), -1)
		if len(rows) == 0 {
			t.Fatalf("the page has no row for %s", feature)
		}
		for _, row := range rows {
			for kind := range strings.SplitSeq(strings.Replace(row[1], "each kind", "secrets, deployments.apps", 1), ", ") {
				resource, group, _ := strings.Cut(kind, ".")
				rules = append(rules, harness.Rule(group, resource, strings.Split(row[2], ", ")...))
			}
		}
	}
	return rules
}

func TestTheDocumentedVerbsAreEnough(t *testing.T) {
	t.Parallel()
	version := func(n int) string {
		documents := []string{Workload("Deployment", "web", "", Container(fmt.Sprintf("args: ['%d']", n)))}
		for i := range 6 {
			documents = append(documents, secret(fmt.Sprint("s", n+i), fmt.Sprint(n)))
		}
		return Join(documents...)
	}
	for name, c := range map[string]struct {
		features []string
		opts     []applier.Option
	}{
		"a batch":  {[]string{"Apply", "Undo"}, nil},
		"a set":    {[]string{"Apply", "Undo", "Set"}, []applier.Option{app}},
		"a wait":   {[]string{"Apply", "Undo", "Wait"}, []applier.Option{applier.Wait(true)}},
		"recreate": {[]string{"Apply", "Undo", "Recreate"}, []applier.Option{applier.Recreate(true)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin := New(t)
			s := admin.As(admin.User(harness.Rights{Namespace: documented(t, c.features...)}))
			s.Apply(version(0), c.opts...)
			next := version(1)
			if name == "recreate" {
				next = strings.ReplaceAll(next, "app: web", "app: new")
			}
			if result := s.Apply(next, c.opts...); len(result.Warnings) > 0 {
				t.Error(result.Warnings)
			}
			Same(t, "pruned", s.Get("secret/s0") == nil, name == "a set")
			was := members(s)
			_, err := s.Try(Join(strings.Replace(next, "s1", "s9", 1), refused), c.opts...)
			if Mentions(t, err, "spec.replicas"); errors.Is(err, applier.ErrPartial) {
				t.Error(err)
			}
			Same(t, "after the undo", members(s), was)

			s = admin.As(admin.User(harness.Rights{Namespace: documented(t, "Delete")}))
			queue := applier.New()
			queue.Delete(s.Read(next)...)
			_, err = s.Run(queue)
			Must(t, err)
			s.Absent("deployment/web")
		})
	}
}
