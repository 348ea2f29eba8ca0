package status

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// operator says how a widely used operator departs from the common habits. The
// zero value is one that does not.
type operator struct {
	// awaits is a condition that the operator adds only after others, so that
	// its absence means that the work is not done.
	awaits string
	// states names the values of a state that is written as a number.
	states []string
	// keepsRunning is true for a kind that is named like a job and is meant to stay Running.
	keepsRunning bool
	// pausedIsActive is true where Paused is a phase like any other that the spec
	// may ask for, in which the operator goes on applying changes and checking health.
	pausedIsActive bool
	// judge is asked before the common rules, which decide if it returns false.
	judge func(*resource) (Report, bool)
}

// operatorOf is the table of operators.
func operatorOf(obj *unstructured.Unstructured) operator {
	kind := obj.GroupVersionKind().GroupKind()
	switch kind.String() {
	case "Rollout.argoproj.io":
		return operator{judge: argoRollout}
	case "VirtualMachine.kubevirt.io":
		return operator{awaits: "Ready", judge: virtualMachine}
	case "NodeClaim.karpenter.sh", "Certificate.cert-manager.io":
		return operator{awaits: "Ready"}
	case "FlinkSessionJob.flink.apache.org":
		return operator{keepsRunning: true}
	}
	under := func(domain string) bool { return strings.HasSuffix(kind.Group, "."+domain) }
	switch {
	case under("services.k8s.aws"): // AWS Controllers for Kubernetes
		return operator{awaits: "ACK.ResourceSynced"}
	case (under("crossplane.io") || under("upbound.io")) && valueAt(obj.Object, "spec", "forProvider") != nil: // a managed resource
		return operator{awaits: "Ready"}
	case kind.Group == "gloo.solo.io", kind.Group == "gateway.solo.io":
		return operator{states: []string{"Pending", "Accepted", "Rejected", "Warning"}}
	case under("numaproj.io"):
		return operator{pausedIsActive: true}
	}
	return operator{}
}

func (o operator) decide(r *resource) (Report, bool) {
	if o.judge == nil {
		return Report{}, false
	}
	return o.judge(r)
}

// stateName returns a state as a word. It is empty for a value that is none.
func (o operator) stateName(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	if n, ok := numberAt(map[string]any{"": value}, ""); ok && n >= 0 && n < int64(len(o.states)) {
		return o.states[n]
	}
	return ""
}

// argoRollout knows two things that the common rules cannot. An aborted update
// is not tried again, and a pause that has a duration ends by itself.
func argoRollout(r *resource) (Report, bool) {
	observed, _ := numberAt(r.status, "observedGeneration")
	if observed != r.GetGeneration() {
		return Report{}, false
	}
	if c := r.conditions["Progressing"]; c.isFalse() && c.reason == "RolloutAborted" {
		c.message = cmp.Or(stringAt(r.status, "message"), c.message)
		return explain("", c.finding(verdict{Error, ClassStalled})), true
	}
	if stringAt(r.status, "phase") != "Paused" || valueAt(r.Object, "spec", "paused") == true {
		return Report{}, false
	}
	held := !rolloutResumesByItself(r)
	f := outdated("Paused", "status.phase is Paused", held)
	f.detail = stringAt(r.status, "message")
	return explain("", f), true
}

func rolloutResumesByItself(r *resource) bool {
	pausedFor := func(reason string) bool {
		return slices.ContainsFunc(mapsAt(r.status, "pauseConditions"), func(c map[string]any) bool { return c["reason"] == reason })
	}
	if pausedFor("BlueGreenPause") {
		return valueAt(r.Object, "spec", "strategy", "blueGreen", "autoPromotionEnabled") != false
	}
	steps := mapsAt(r.Object, "spec", "strategy", "canary", "steps")
	step, _ := numberAt(r.status, "currentStepIndex")
	return pausedFor("CanaryPauseStep") && step >= 0 && step < int64(len(steps)) && valueAt(steps[step], "pause", "duration") != nil
}

// virtualMachine holds a KubeVirt machine that its spec asks to be off, and that is.
func virtualMachine(r *resource) (Report, bool) {
	strategy := stringAt(r.Object, "spec", "runStrategy")
	wantedOff := valueAt(r.Object, "spec", "running") == false || strategy == "Halted" || strategy == "Manual"
	if wantedOff && strings.EqualFold(stringAt(r.status, "printableStatus"), "Stopped") {
		return explain("", outdated("Stopped", "status.printableStatus is Stopped, as the spec asks", true)), true
	}
	return Report{}, false
}
