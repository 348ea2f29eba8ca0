package charms_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	. "github.com/davit-k8s/davit/test/story"
)

func TestARollbackDoesNotTakeBackACanaryUnasked(t *testing.T) {
	t.Parallel()
	const shop, image = applier.Set("shop"), "{.spec.template.spec.containers[0].image}"
	s, first := New(t), Workload("StatefulSet", "db", "", "")
	rollBack := func(to int) error {
		_, err := applier.Rollback(t.Context(), s.Davit, "shop", to, applier.Namespace(s.Namespace))
		return err
	}
	s.Apply(Join(first, ConfigMap("settings", "k: a")), shop, applier.History(5), applier.Wait(true), applier.WithWaitOption(resources.Steady(0)))
	_, err := rollout.StartCanary(t.Context(), s.Davit, s.Read(strings.Replace(first, "app:v1", "app:v2", 1)),
		rollout.WithApplyOption(resources.Namespace(s.Namespace)), rollout.Soak(0), rollout.Steady(0))
	Must(t, err)
	released := s.Field("statefulset/db", image)
	s.Apply(ConfigMap("settings", "k: b"), shop, applier.NoPrune(true))

	s.Quietly(func() { err = rollBack(0) })
	Mentions(t, err, "canary", "revision 2")
	Same(t, "a conflict", errors.Is(err, resources.ErrConflict), true)
	Must(t, rollBack(1))
	s.Expect("configmap/settings", "{.data.k}", "a")
	s.Expect("statefulset/db", image, released)
	Must(t, rollBack(applier.CurrentRevision))
	s.Expect("statefulset/db", image, Image)
}
