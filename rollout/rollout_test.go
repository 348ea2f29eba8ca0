package rollout_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func inspect(t *testing.T, f *fleet) *rollout.Snapshot {
	t.Helper()
	s, err := rollout.Inspect(t.Context(), f.client(), agentID)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestChoiceOfNodes(t *testing.T) {
	nodes := func(amount string) rollout.Option { return rollout.Nodes(intstr.Parse(amount)) }
	for name, c := range map[string]struct {
		opts []rollout.Option
		want string
	}{
		"one by default":          {nil, "4"},
		"a share rounds up":       {[]rollout.Option{nodes("11%")}, "4 5"},
		"spread":                  {[]rollout.Option{nodes("3"), rollout.SpreadOver("zone")}, "4 5 6"},
		"spread gives each turns": {[]rollout.Option{nodes("2"), rollout.SpreadOver("zone")}, "10 4"},
		"all that are selected":   {[]rollout.Option{rollout.NodeSelector("zone=a")}, "3 4 5"},
		"a failing pod last":      {[]rollout.Option{rollout.NodeSelector("zone=a"), nodes("2")}, "4 5"},
	} {
		f := newFleet(10).crash(2)
		f.nodes.Items[0].Spec.Unschedulable = true
		f.nodes.Items[1].Status.Conditions[0].Status = corev1.ConditionUnknown
		if !strings.Contains(name, "turns") {
			f.nodes.Items[9].Status.Conditions = append(f.nodes.Items[9].Status.Conditions, corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: "True"})
		}
		got, err := rollout.StartCanary(t.Context(), f.client(), []resources.Resource{resources.New(agent("agent:v3"))},
			append(c.opts, rollout.WithApplyOption(resources.DryRun(true)))...)
		if text := strings.ReplaceAll(strings.Join(got.Nodes, " "), "node-", ""); err != nil || text != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, text, err, c.want)
		}
	}
}

func TestEligibility(t *testing.T) {
	affinity := func(terms ...corev1.NodeSelectorTerm) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}}
	}
	term := func(key string, op corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
		all := []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: values}}
		if key == metav1.ObjectNameField {
			return corev1.NodeSelectorTerm{MatchFields: all}
		}
		return corev1.NodeSelectorTerm{MatchExpressions: all}
	}
	for name, c := range map[string]struct {
		spec  corev1.PodSpec
		taint corev1.Taint
		want  bool
	}{
		"another zone":       {spec: corev1.PodSpec{NodeSelector: map[string]string{"zone": "b"}}},
		"another name":       {spec: corev1.PodSpec{NodeName: "node-2"}},
		"one of two terms":   {spec: affinity(term("zone", "In", "b"), term("gpu", "DoesNotExist")), want: true},
		"an empty term":      {spec: affinity(corev1.NodeSelectorTerm{})},
		"excluded by name":   {spec: affinity(term(metav1.ObjectNameField, "NotIn", "node-1"))},
		"a taint":            {taint: corev1.Taint{Key: "a", Effect: "NoSchedule"}},
		"a preference":       {taint: corev1.Taint{Key: "a", Effect: "PreferNoSchedule"}, want: true},
		"a tolerated taint":  {spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: "Exists"}}}, taint: corev1.Taint{Key: "a", Effect: "NoExecute"}, want: true},
		"down, with no pod":  {taint: corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: "NoSchedule"}},
		"the host's network": {spec: corev1.PodSpec{HostNetwork: true}, taint: corev1.Taint{Key: corev1.TaintNodeNetworkUnavailable, Effect: "NoSchedule"}, want: true},
	} {
		f := newFleet(1)
		f.pods.Items, f.ds.Spec.Template.Spec = nil, c.spec
		if c.taint.Key != "" {
			f.nodes.Items[0].Spec.Taints = []corev1.Taint{c.taint}
		}
		if got := len(inspect(t, f).Missing()) == 1; got != c.want {
			t.Errorf("%s: eligible is %t", name, got)
		}
	}
}

func TestMismatchesCompareOnlyLikeIDs(t *testing.T) {
	for id, want := range map[string]int{"docker-pullable://mirror/agent@sha256:22": 0, "sha256:99": 0, "": 0, "agent@sha256:99": 1} {
		f := newFleet(2)
		f.pods.Items[1].Status.ContainerStatuses[0].ImageID = id
		if got := inspect(t, f).Mismatches(); len(got) != want {
			t.Errorf("%q: got %v", id, got)
		}
	}
}

func TestWithoutTheRightToListNodes(t *testing.T) {
	f := newFleet(3)
	f.pods.Items = f.pods.Items[:2]
	client := f.client()
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no"))
	})
	if s, err := rollout.Inspect(t.Context(), client, agentID); err != nil || len(s.Nodes) != 2 || s.Nodes[0].State != rollout.NodeUnread || len(s.Warnings) != 1 {
		t.Errorf("got %+v and %v", s, err)
	}
	if gate, err := rollout.Ready(t.Context(), client, []resources.ID{agentID}); err != nil || !strings.Contains(gate.Message, "2 of 3") {
		t.Errorf("got %+v and %v", gate, err)
	}
	if _, err := rollout.StartCanary(t.Context(), client, []resources.Resource{resources.New(agent("agent:v3"))}); !errors.Is(err, jujuerrors.Forbidden) {
		t.Errorf("got %v", err)
	}
}

func TestAGateWithEveryNodeLeftOutStaysShut(t *testing.T) {
	f := newFleet(1)
	f.nodes.Items[0].Status.Conditions = nil
	if gate, err := rollout.Ready(t.Context(), f.client(), []resources.ID{agentID}, rollout.SkipNotReadyNodes(true)); err != nil || gate.Ready {
		t.Errorf("got %+v and %v", gate, err)
	}
}

func TestADamagedStateStopsWritesAndNotReads(t *testing.T) {
	f := newFleet(1)
	f.ds.Annotations = map[string]string{"davit-k8s.github.io/canary": "{"}
	if s := inspect(t, f); len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "damaged") {
		t.Errorf("the warnings are %q", s.Warnings)
	}
	client := f.client()
	_, err := rollout.Abort(t.Context(), client, agentID)
	wrote := slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() == "patch" })
	if !errors.Is(err, jujuerrors.NotValid) || !strings.HasPrefix(err.Error(), "DaemonSet system/agent: ") || wrote {
		t.Errorf("got %v, and wrote: %t", err, wrote)
	}
}

func TestTheStateOfAnotherKindIsDamaged(t *testing.T) {
	state, err := os.ReadFile("../internal/canary/testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	f := newFleet(1)
	f.ds.Annotations = map[string]string{"davit-k8s.github.io/canary": string(state)}
	if _, err := rollout.Resume(t.Context(), f.client(), agentID); !errors.Is(err, jujuerrors.NotValid) || !strings.Contains(err.Error(), "another kind") {
		t.Errorf("got %v", err)
	}
}

func TestBadInputSendsNoRequest(t *testing.T) {
	client := newFleet(1).client()
	for _, opt := range []rollout.Option{
		rollout.Nodes(intstr.Parse("0")), rollout.Nodes(intstr.Parse("-1")), rollout.Nodes(intstr.Parse("0%")), rollout.Nodes(intstr.Parse("101%")),
		rollout.Nodes(intstr.Parse("two")), rollout.Nodes(intstr.Parse("99999999999")), rollout.NodeSelector("a in ("), rollout.Soak(-time.Second),
		rollout.MaxRestarts(-1), rollout.Force(true), rollout.WithApplyOption(nil), rollout.Last("a in ("), rollout.Last("role=leader"),
	} {
		if _, err := rollout.StartCanary(t.Context(), client, []resources.Resource{resources.New(agent("agent:v3"))}, opt); !errors.Is(err, jujuerrors.NotValid) {
			t.Errorf("%v: got %v", opt, err)
		}
	}
	for id, kind := range map[resources.ID]error{
		{Name: "../x"}: jujuerrors.NotValid, {}: jujuerrors.NotValid, {Group: "apps", Kind: "Deployment", Name: "a"}: jujuerrors.NotSupported,
	} {
		if _, err := rollout.Inspect(t.Context(), client, id); !errors.Is(err, kind) {
			t.Errorf("%v: got %v", id, err)
		}
	}
	if _, err := rollout.Resize(t.Context(), client, resources.ID{Kind: "StatefulSet", Name: "db"}, nil); !errors.Is(err, jujuerrors.NotSupported) {
		t.Errorf("resizing a StatefulSet: got %v", err)
	}
	if len(client.Actions()) > 0 {
		t.Errorf("sent %v", client.Actions())
	}
}

func TestSizingsThatTheKubeletHasNotEnacted(t *testing.T) {
	pending := func(reason string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodResizePending, Status: "True", Reason: reason, Message: "no room"})
		}
	}
	for want, change := range map[string]func(*corev1.Pod){
		"impossible the node cannot resize it: no room":     pending(corev1.PodReasonInfeasible),
		"resizing the node has put the resize off: no room": pending(corev1.PodReasonDeferred),
		"resizing the node has not resized it yet": func(p *corev1.Pod) {
			p.Status.ContainerStatuses[0].Resources = &corev1.ResourceRequirements{Requests: cpu("50m")}
		},
	} {
		f := newFleet(1)
		change(&f.pods.Items[0])
		got, err := rollout.CheckResources(t.Context(), f.client(), agentID, []rollout.Override{{Container: "agent", Requests: cpu("0.1")}})
		if err != nil || len(got) != 1 || string(got[0].Fit)+" "+got[0].Message != want {
			t.Errorf("got %+v and %v, want %s", got, err, want)
		}
	}
}

func TestOverrideAnnotationIsAlwaysAValidKey(t *testing.T) {
	if got := rollout.OverrideAnnotation("system", "agent"); got != "system.resources.davit-k8s.github.io/agent" {
		t.Errorf("got %s", got)
	}
	if problems := validation.IsQualifiedName(rollout.OverrideAnnotation(strings.Repeat("n", 63), strings.Repeat("a", 200))); len(problems) > 0 {
		t.Error(problems)
	}
}
