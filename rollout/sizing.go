package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Fit says how a pod stands to its node's override. Later releases may add values.
type Fit string

// How a pod can stand to its override.
const (
	Differs    Fit = "differs"    // [Resize] would change it
	Resizing   Fit = "resizing"   // its spec matches, and the kubelet has not followed yet
	Resized    Fit = "resized"    // by this call
	Impossible Fit = "impossible" // it cannot be brought in line in place
)

// Sizing is a pod that does not match its node's override, or did not.
type Sizing struct {
	Node string `json:"node"`
	Pod  string `json:"pod"`
	Fit  Fit    `json:"fit"`
	// Message says what differs, or what stands in the way.
	Message string `json:"message"`
	// Containers has those that differ.
	Containers []ContainerSizing `json:"containers,omitempty"`

	object   *corev1.Pod
	patched  bool // by this call, so object is the pod as it was before
	deferred bool // the kubelet has no room now, and waiting may take any time
}

// ContainerSizing is what a container has, and should have.
type ContainerSizing struct {
	Name string                      `json:"name"`
	Have corev1.ResourceRequirements `json:"have"`
	Want corev1.ResourceRequirements `json:"want"`
}

const noResize = "this server has no in-place resize, which Kubernetes has from 1.33"

// sizings returns the pods that do not match. canResize says whether the server can resize one.
func (s *Snapshot) sizings(rules []rule, canResize bool) []Sizing {
	var found []Sizing
	for _, n := range s.where(func(n Node) bool { return n.Object != nil }) {
		overrides, err := overridesOn(n.Object, s.ID, rules)
		for _, p := range n.Pods {
			if p.Terminating || p.Object.Status.Phase == corev1.PodFailed || len(overrides) == 0 && err == nil {
				continue
			}
			z := Sizing{Node: n.Name, Pod: p.Name, object: p.Object}
			if err != nil {
				z.Fit, z.Message = Impossible, err.Error()
			} else {
				z.compare(overrides, canResize)
			}
			if z.deferred = z.deferred || n.State != NodeReady; z.Fit != "" {
				found = append(found, z)
			}
		}
	}
	return found
}

// compare leaves Fit empty for a pod that matches.
func (z *Sizing) compare(overrides []Override, canResize bool) {
	want, names, err := overridden(z.object, overrides)
	if err != nil {
		z.Fit, z.Message = Impossible, err.Error()
		return
	}
	for _, name := range names {
		have, _ := containerIn(&z.object.Spec, name)
		if wanted, _ := containerIn(want, name); !equality.Semantic.DeepEqual(have.Resources, wanted.Resources) {
			z.Containers = append(z.Containers, ContainerSizing{name, *have.Resources.DeepCopy(), wanted.Resources})
		}
	}
	if len(z.Containers) == 0 {
		z.compareRunning(want, names)
		return
	}
	z.Fit, z.Message = Differs, z.differences()
	if why := z.obstacle(want, canResize); why != "" {
		z.Fit, z.Message = Impossible, why+" ("+z.Message+")"
	}
}

// compareRunning asks whether the kubelet has followed a spec that matches.
func (z *Sizing) compareRunning(spec *corev1.PodSpec, names []string) {
	for _, running := range containerStatuses(z.object) {
		if running.Resources == nil || running.State.Running == nil || !slices.Contains(names, running.Name) {
			continue
		}
		if c, _ := containerIn(spec, running.Name); !enacted(c.Resources, *running.Resources) {
			z.Containers = append(z.Containers, ContainerSizing{c.Name, *running.Resources.DeepCopy(), c.Resources})
		}
	}
	pending, progress := resizeCondition(z.object, corev1.PodResizePending), resizeCondition(z.object, corev1.PodResizeInProgress)
	switch {
	case pending.Status == corev1.ConditionTrue && pending.Reason == corev1.PodReasonInfeasible:
		z.Fit, z.Message = Impossible, "the node cannot resize it: "+oneLine(pending.Message)
	case pending.Status == corev1.ConditionTrue:
		z.Fit, z.Message, z.deferred = Resizing, "the node has put the resize off: "+oneLine(pending.Message), true
	case progress.Status == corev1.ConditionTrue && progress.Reason == corev1.PodReasonError:
		z.Fit, z.Message, z.deferred = Resizing, "the node fails to resize it: "+oneLine(progress.Message), true
	case progress.Status == corev1.ConditionTrue || len(z.Containers) > 0:
		z.Fit, z.Message = Resizing, "the node has not resized it yet"
	}
}

// resizeCondition leaves out what the kubelet said of an earlier spec.
func resizeCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	c := podCondition(pod, kind)
	if c.ObservedGeneration > 0 && c.ObservedGeneration < pod.Generation {
		return corev1.PodCondition{}
	}
	return c
}

// repeatsVerdictOf reports whether the kubelet's refusal is still the one that it gave
// before the resize. That is all there is to go by where it states no generation.
func (z Sizing) repeatsVerdictOf(before *corev1.Pod) bool {
	pending := podCondition(z.object, corev1.PodResizePending)
	return pending.Status == corev1.ConditionTrue && equality.Semantic.DeepEqual(pending, podCondition(before, corev1.PodResizePending))
}

// enacted allows for the kubelet's report of tiny amounts of CPU, which the kernel raises to its minimum.
func enacted(want, running corev1.ResourceRequirements) bool {
	const leastCPULimit = 10
	same := func(want, running corev1.ResourceList) bool {
		sameCPU := want.Cpu().Equal(*running.Cpu()) || max(want.Cpu().MilliValue(), running.Cpu().MilliValue()) <= leastCPULimit
		return sameCPU && want.Memory().Equal(*running.Memory())
	}
	return same(want.Requests, running.Requests) && same(want.Limits, running.Limits)
}

// difference is one amount that is to change.
type difference struct {
	section  string
	name     corev1.ResourceName
	from, to string
}

func (c ContainerSizing) differences() []difference {
	var found []difference
	add := func(section string, have, want corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(want)) {
			from, had := have[name]
			switch to := want[name]; {
			case !had:
				found = append(found, difference{section, name, "none", to.String()})
			case !from.Equal(to):
				found = append(found, difference{section, name, from.String(), to.String()})
			}
		}
	}
	add("request", c.Have.Requests, c.Want.Requests)
	add("limit", c.Have.Limits, c.Want.Limits)
	return found
}

func (z *Sizing) differences() string {
	var parts []string
	for _, c := range z.Containers {
		for _, d := range c.differences() {
			parts = append(parts, fmt.Sprintf("container %s: %s %s from %s to %s", c.Name, d.name, d.section, d.from, d.to))
		}
	}
	return oneLine(strings.Join(parts, "; "))
}

// obstacle says why the pod cannot get the resources of want in place, or is empty.
func (z *Sizing) obstacle(want *corev1.PodSpec, canResize bool) string {
	if !canResize {
		return noResize
	}
	for _, c := range z.Containers {
		for _, d := range c.differences() {
			limit, limited := c.Want.Limits[d.name]
			switch {
			case d.name != corev1.ResourceCPU && d.name != corev1.ResourceMemory:
				return "only cpu and memory can be resized in place"
			case limited && limit.Cmp(c.Want.Requests[d.name]) < 0:
				return fmt.Sprintf("container %s would request more %s than its limit", c.Name, d.name)
			}
		}
	}
	// Resources of the pod as a whole decide its class by themselves.
	if from, to := qosOf(&z.object.Spec), qosOf(want); from != to && want.Resources == nil {
		return fmt.Sprintf("a resize cannot change the pod's QoS class, from %s to %s; change the template", from, to)
	}
	return ""
}

func qosOf(spec *corev1.PodSpec) corev1.PodQOSClass {
	anySet, allEqual := false, true
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			anySet = anySet || !request.IsZero() || !limit.IsZero()
			allEqual = allEqual && !limit.IsZero() && request.Equal(limit)
		}
	}
	switch {
	case !anySet:
		return corev1.PodQOSBestEffort
	case allEqual:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
