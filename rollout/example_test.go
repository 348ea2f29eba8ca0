package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

func ExampleInspect() {
	client := newFleet(2).crash(1).client()

	s, err := rollout.Inspect(context.Background(), client, resources.ID{Namespace: "system", Name: "agent"})
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range s.Nodes {
		if pod := node.Pod(); pod != nil {
			fmt.Printf("%s: revision %d, ready %t %q\n", node.Name, pod.Revision, pod.Ready, pod.Reason)
		}
	}
	// Output:
	// node-1: revision 2, ready true ""
	// node-2: revision 2, ready false "CrashLoopBackOff"
}

func ExampleReady() {
	client := newFleet(4).crash(0).client()
	ids := []resources.ID{{Name: "agent"}, {Name: "storage"}}

	gate, err := rollout.Ready(context.Background(), client, ids, rollout.Namespace("system"))
	fmt.Println(gate.Ready, err)
	fmt.Println(gate.Message)
	// Output:
	// false <nil>
	// DaemonSet system/agent: available on 3 of 4 nodes, and 4 must be: CrashLoopBackOff: container agent keeps exiting (on node-1)
	// DaemonSet system/storage: it does not exist
}

func ExampleWaitReady() {
	client := newFleet(4).crash(0).client()

	gate, err := rollout.WaitReady(context.Background(), client, []resources.ID{agentID},
		rollout.AtLeast(intstr.FromString("75%")), rollout.Timeout(time.Minute))
	fmt.Println(gate.DaemonSets[0].Message, err)
	// Output: available on 3 of 4 nodes <nil>
}

func ExampleApply() {
	client := newFleet(2).client()

	_, report, err := rollout.Apply(context.Background(), client, resources.New(agent("agent:v2")), rollout.Timeout(10*time.Second))
	fmt.Println(report.Status, err)
	// Output: active <nil>
}

func ExampleHistory() {
	history, err := rollout.History(context.Background(), newFleet(2).client(), agentID)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range history {
		fmt.Println(r.Number, r.Template.Spec.Containers[0].Image, r.Current)
	}
	// Output:
	// 1 agent:v1 false
	// 2 agent:v2 true
}

func ExampleUndo() {
	change, err := rollout.Undo(context.Background(), newFleet(2).client(), agentID, 0)
	fmt.Println(change.Action, err)
	// Output: configured <nil>
}

func ExampleRestart() {
	change, err := rollout.Restart(context.Background(), newFleet(2).client(), agentID)
	fmt.Println(change.Action, err)
	// Output: configured <nil>
}

func ExampleStartCanary() {
	client := newFleet(4).client()

	canary, err := rollout.StartCanary(context.Background(), client, []resources.Resource{resources.New(agent("agent:v3"))},
		rollout.Nodes(intstr.FromString("50%")), rollout.SpreadOver("zone"), rollout.Soak(10*time.Minute),
		rollout.WithApplyOption(resources.DryRun(true))) // without this, it runs until it is promoted or paused
	if paused, ok := errors.AsType[*rollout.PausedError](err); ok {
		log.Fatal("the release is bad: ", paused.Message)
	}
	fmt.Println(canary.Phase, canary.Nodes, err)
	// Output: planned [node-1 node-3] <nil>
}

// inCanary returns a cluster in which a process was cut off after it began a canary.
func inCanary() kubernetes.Interface {
	client := newFleet(2).client()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	_, _ = rollout.StartCanary(ctx, client, []resources.Resource{resources.New(agent("agent:v3"))}, rollout.OnProgress(func(rollout.Canary) { cancel() }))
	return client
}

func ExamplePause() {
	ctx, client := context.Background(), inCanary()

	canary, err := rollout.Pause(ctx, client, agentID, "latency is up")
	fmt.Println(canary.Phase, err)
	_, err = rollout.Pause(ctx, client, agentID, "lunch")
	fmt.Println(errors.Is(err, rollout.ErrPaused), err)
	// Output:
	// paused <nil>
	// true DaemonSet system/agent: the canary is paused: latency is up
}

func ExampleResume() {
	// On starting, an orchestrator takes up whatever it was doing.
	_, err := rollout.Resume(context.Background(), newFleet(2).client(), agentID)
	fmt.Println(errors.Is(err, rollout.ErrNoCanary))
	// Output: true
}

func ExamplePromote() {
	canary, err := rollout.Promote(context.Background(), inCanary(), agentID, rollout.Force(true))
	fmt.Println(canary.Phase, err)
	// Output: promoted <nil>
}

func ExampleAbort() {
	canary, err := rollout.Abort(context.Background(), inCanary(), agentID)
	fmt.Println(canary.Phase, err)
	// Output: aborted <nil>
}

func ExampleCheckResources() {
	overrides := []rollout.Override{{NodeSelector: "zone=b", Container: "agent", Requests: cpu("500m")}}

	sizings, err := rollout.CheckResources(context.Background(), newFleet(2).client(), agentID, overrides)
	fmt.Println(sizings[0].Node, sizings[0].Containers[0].Want.Requests.Cpu(), err)
	// Output: node-2 500m <nil>
}

func ExampleResize() {
	overrides := []rollout.Override{{NodeSelector: "zone=b", Container: "agent", Requests: cpu("500m")}}

	sizings, _ := rollout.Resize(context.Background(), newFleet(2).client(), agentID, overrides)
	fmt.Println(sizings[0].Fit+":", sizings[0].Message)
	// Output: impossible: this server has no in-place resize, which Kubernetes has from 1.33 (container agent: cpu request from 100m to 500m)
}

func ExampleOverrideAnnotation() {
	fmt.Println(rollout.OverrideAnnotation("system", "agent"))
	// Output: system.resources.davit-k8s.github.io/agent
}
