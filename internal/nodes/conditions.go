package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func (p *podSync) setConditions(sandboxUp bool) {
	p.setCondition(corev1.PodReadyToStartContainers, sandboxUp && !p.finished(), "", "")
	p.setInitialized()
	reason, message := p.whyContainersNotReady()
	p.setCondition(corev1.ContainersReady, reason == "", reason, message)
	if reason == "" {
		reason, message = p.whyGatesNotReady()
	}
	p.setCondition(corev1.PodReady, reason == "", reason, message)
	p.setCondition(corev1.PodScheduled, true, "", "")
}

func (p *podSync) setInitialized() {
	incomplete := p.names(func(c container) bool { return c.init && !c.letsNextStart() })
	switch {
	case p.pod.Status.Phase == corev1.PodSucceeded:
		p.setCondition(corev1.PodInitialized, true, "PodCompleted", "")
	case len(incomplete) == 0 || p.conditionHolds(corev1.PodInitialized):
		p.setCondition(corev1.PodInitialized, true, "", "")
	default:
		p.setCondition(corev1.PodInitialized, false, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete))
	}
}

func (p *podSync) whyContainersNotReady() (reason, message string) {
	unready := p.names(func(c container) bool { return (!c.init || c.sidecar()) && !c.status.Ready })
	switch {
	case p.pod.Status.Phase == corev1.PodSucceeded:
		return "PodCompleted", ""
	case p.pod.Status.Phase == corev1.PodFailed:
		return "PodFailed", ""
	case len(unready) > 0:
		return "ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready)
	}
	return "", ""
}

func (p *podSync) whyGatesNotReady() (reason, message string) {
	for _, gate := range p.pod.Spec.ReadinessGates {
		switch c := p.condition(gate.ConditionType); {
		case c == nil:
			return "ReadinessGatesNotReady", fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType)
		case c.Status != corev1.ConditionTrue:
			return "ReadinessGatesNotReady", fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %v`, gate.ConditionType, c.Status)
		}
	}
	return "", ""
}

func (p *podSync) names(match func(container) bool) []string {
	var names []string
	for _, c := range p.containers() {
		if match(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

func (p *podSync) condition(conditionType corev1.PodConditionType) *corev1.PodCondition {
	conditions := p.pod.Status.Conditions
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

func (p *podSync) conditionHolds(conditionType corev1.PodConditionType) bool {
	c := p.condition(conditionType)
	return c != nil && c.Status == corev1.ConditionTrue
}

func (p *podSync) setCondition(conditionType corev1.PodConditionType, holds bool, reason, message string) {
	if p.condition(conditionType) == nil {
		p.pod.Status.Conditions = append(p.pod.Status.Conditions, corev1.PodCondition{Type: conditionType})
	}
	c, status := p.condition(conditionType), corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	if c.Status != status {
		c.Status, c.LastTransitionTime = status, p.now
	}
	c.Reason, c.Message, c.ObservedGeneration = reason, message, p.pod.Generation
}
