package rollout

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// placementFields are the parts of a template from which the controller decides
// which nodes get a pod. It acts on them whatever the update strategy.
func placementFields() []string {
	return []string{
		"spec.template.spec.nodeName",
		"spec.template.spec.nodeSelector",
		"spec.template.spec.tolerations",
		"spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
	}
}

// placement decides, as the DaemonSet controller does, which nodes should run a pod.
type placement struct {
	nodeName    string
	selector    labels.Selector
	terms       []term // one must match; nil if there is no affinity
	tolerations []corev1.Toleration
}

// term is a node selector term. One that is empty or malformed matches nothing.
type term struct {
	labels labels.Requirements
	names  []corev1.NodeSelectorRequirement
	valid  bool
}

func placementOf(spec *corev1.PodSpec) placement {
	p := placement{
		nodeName:    spec.NodeName,
		selector:    labels.SelectorFromValidatedSet(spec.NodeSelector),
		tolerations: slices.Concat(spec.Tolerations, daemonTolerations(spec.HostNetwork)),
	}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		p.terms = []term{}
		for _, t := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			p.terms = append(p.terms, compileTerm(t))
		}
	}
	return p
}

// daemonTolerations are those that the controller adds to every pod.
func daemonTolerations(hostNetwork bool) []corev1.Toleration {
	var all []corev1.Toleration
	add := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			all = append(all, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	add(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	add(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if hostNetwork {
		add(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return all
}

func compileTerm(t corev1.NodeSelectorTerm) term {
	operators := map[corev1.NodeSelectorOperator]selection.Operator{
		corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
		corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
		corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
	}
	out := term{names: t.MatchFields, valid: len(t.MatchExpressions)+len(t.MatchFields) > 0}
	for _, e := range t.MatchExpressions {
		requirement, err := labels.NewRequirement(e.Key, operators[e.Operator], slices.Clone(e.Values))
		if err != nil {
			return term{}
		}
		out.labels = append(out.labels, *requirement)
	}
	return out
}

func (t term) matches(node *corev1.Node) bool {
	wrongLabel := func(r labels.Requirement) bool { return !r.Matches(labels.Set(node.Labels)) }
	wrongName := func(r corev1.NodeSelectorRequirement) bool {
		return slices.Contains(r.Values, node.Name) != (r.Operator == corev1.NodeSelectorOpIn)
	}
	return t.valid && !slices.ContainsFunc(t.labels, wrongLabel) && !slices.ContainsFunc(t.names, wrongName)
}

// admits reports whether the controller makes a pod for the node. Kubernetes
// taints a node that is down, which keeps new pods off it. Those taints do not
// count if a pod is expected there all the same, as one that is there already is.
func (p placement) admits(node *corev1.Node, expected bool) bool {
	if p.nodeName != "" && p.nodeName != node.Name || !p.selector.Matches(labels.Set(node.Labels)) ||
		p.terms != nil && !slices.ContainsFunc(p.terms, func(t term) bool { return t.matches(node) }) {
		return false
	}
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		down := taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || down && expected {
			return false
		}
		// A server stores the operators Lt and Gt only if it honours them.
		return !slices.ContainsFunc(p.tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
	})
}
