package apply_test

import (
	"errors"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func scale(t *testing.T, s *Story, document string, replicas int32, opts ...resources.ScaleOption) (resources.Change, error) {
	t.Helper()
	return resources.Scale(t.Context(), s.Davit, s.Read(document)[0], replicas, append(opts, resources.Namespace(s.Namespace))...)
}

// scalableCRD defines a Gadget whose scale subresource writes a field.
func scalableCRD(path string) string {
	return strings.ReplaceAll(CRD(AnySpec), "served: true,", "served: true, subresources: {scale: {specReplicasPath: "+path+", statusReplicasPath: .status.replicas}},")
}

func TestAScaleOutlivesLaterDeclarations(t *testing.T) {
	t.Parallel()
	workload := func(kind string) func(string) string {
		return func(spec string) string { return Workload(kind, "web", spec, "") }
	}
	for object, declare := range map[string]func(spec string) string{
		"deployment/web": workload("Deployment"), "statefulset/web": workload("StatefulSet"), "replicaset/web": workload("ReplicaSet"),
		"gadgets.$NS.test/web": func(spec string) string { return Join(Gadget("web", spec), scalableCRD(".spec.replicas")) },
	} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			for _, replicas := range []int32{3, 0} {
				s.Apply(declare("replicas: 2"))
				change, err := scale(t, s, declare(""), replicas)
				Must(t, err)
				Same(t, "the action", change.Action, resources.Configured)
				s.Apply(declare("minReadySeconds: 1"))
				Same(t, "the replicas", s.Get(object).Object["spec"].(map[string]any)["replicas"], any(int64(replicas)))
			}
		})
	}
}

func TestAScaleCanBeTriedRepeatedAndUndone(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(web("replicas: 2", ""))
	change, err := scale(t, s, web("", ""), 3, resources.DryRun(true))
	Must(t, err)
	Mentions(t, errors.New(change.Diff()), "-  replicas: 2", "+  replicas: 3")
	s.Expect("deployment/web", "{.spec.replicas}", "2")

	change, err = scale(t, s, web("", ""), 3)
	Must(t, err)
	s.Quietly(func() {
		again, err := scale(t, s, web("", ""), 3)
		Must(t, err)
		Same(t, "the action", again.Action, resources.Unchanged)
	})
	Must(t, change.Undo(t.Context(), s.Davit))
	s.Expect("deployment/web", "{.spec.replicas}", "2")
}

func TestScaleRefusesWhatItCannotScale(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(scalableCRD(".spec.size"), Gadget("web", "size: 1")))
	for words, c := range map[string]struct {
		document string
		replicas int32
		want     error
	}{
		"-1 replicas":          {web("", ""), -1, jujuerrors.NotValid},
		"not found":            {web("", ""), 1, jujuerrors.NotFound},
		"no scale subresource": {Workload("DaemonSet", "web", "", ""), 1, jujuerrors.NotSupported},
		"spec.size":            {Gadget("web", ""), 2, jujuerrors.NotSupported},
	} {
		s.Quietly(func() {
			_, err := scale(t, s, c.document, c.replicas)
			if Mentions(t, err, "web", words); !errors.Is(err, c.want) {
				t.Errorf("%v is not %v", err, c.want)
			}
		})
	}
}

func TestDroppedReplicasStay(t *testing.T) {
	t.Parallel()
	set := applier.Set("shop")
	for name, drop := range map[string]func(*testing.T, *Story){
		"in an apply": func(_ *testing.T, s *Story) {
			s.Apply(web("replicas: 3", ""))
			s.Apply(web("", ""))
		},
		"in a take-over": func(_ *testing.T, s *Story) {
			s.Create(web("replicas: 3", ""))
			s.Apply(web("", ""), applier.TakeOver(Other))
		},
		"in a recreate": func(_ *testing.T, s *Story) {
			s.Apply(web("replicas: 3", ""))
			s.Apply(strings.ReplaceAll(web("", ""), "app: web", "app: new"), applier.Recreate(true))
		},
		"in a rollback": func(t *testing.T, s *Story) {
			s.Apply(web("", ""), set, applier.History(5))
			s.Apply(web("replicas: 3, minReadySeconds: 1", ""), set, applier.History(5))
			_, err := applier.Rollback(t.Context(), s.Davit, "shop", 1, applier.Namespace(s.Namespace))
			Must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			drop(t, s)
			s.Expect("deployment/web", "{.spec.replicas}{.spec.minReadySeconds}", "3")
		})
	}
}

func TestAFieldThatTheScaleSubresourceHasWrittenStays(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(scalableCRD(".spec.pool.size"), Gadget("web", "a: b, pool: {size: 1, zone: east}")))
	s.Patch("gadgets.v1.$NS.test/web", types.MergePatchType, "{spec: {replicas: 3}}", "scale")
	s.Apply(Gadget("web", "a: b"))
	s.Expect("gadgets.v1.$NS.test/web", "{.spec.pool}", `{"size":3}`)
}
