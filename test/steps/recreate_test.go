package steps_test

import (
	"testing"

	. "github.com/davit-k8s/davit/test/story"
)

func TestARecreateKeepsWhatIsIgnored(t *testing.T) {
	t.Parallel()
	s := New(t)
	credentials := func(user, password string) string {
		return annotated("{apiVersion: v1, kind: Secret, metadata: {name: db}, immutable: true, stringData: {user: "+user+", password: "+password+"}}",
			"update: recreate", "ignore: data.password")
	}
	s.Apply(credentials("old", "one"))
	s.Apply(credentials("new", "two"))
	s.Expect("secret/db", "{.data.user} {.data.password}", "bmV3 b25l") // new and one
}

func TestARecreateThatKeepsThePodsKeepsTheirNumber(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replicas    string
		annotations []string
	}{
		"ignored":      {"replicas: 1, ", []string{"update: recreate-orphan", "ignore: spec.replicas"}},
		"not declared": {"", []string{"update: recreate-orphan"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			db := func(service string) string {
				return annotated(Workload("StatefulSet", "db", c.replicas+"serviceName: "+service, ""), c.annotations...)
			}
			s.Apply(db("old"))
			s.Edit("statefulset/db", "{spec: {replicas: 2}}")
			s.Apply(db("new"))
			s.Expect("statefulset/db", "{.spec.serviceName} {.spec.replicas}", "new 2")
		})
	}
}
