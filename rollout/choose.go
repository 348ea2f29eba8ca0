package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// chooseNodes returns the canary's nodes, sorted. The same cluster gives the same choice.
func (o options) chooseNodes(s *Snapshot) ([]string, error) {
	if s.nodesErr != nil {
		return nil, s.nodesErr
	}
	selector, _ := parseSelector(o.selector) // it has been checked
	picked := s.where(func(n Node) bool { return n.Eligible && selector.Matches(labels.Set(n.Object.Labels)) })
	candidates := filter(picked, healthy)
	count := min(share(o.nodes, len(picked)), len(candidates))
	switch {
	case len(picked) == 0 && o.selector != "":
		return nil, notValid("none of its nodes matches the selector %q", o.selector)
	case len(candidates) == 0:
		return nil, notValid("none of its %s is healthy and has a pod, so there is none for a canary", plural(len(picked), "node"))
	case o.nodes.Type == intstr.Int && int(o.nodes.IntVal) > len(candidates):
		return nil, notValid("a canary on %d nodes was asked for, and there %s", o.nodes.IntVal, onlyHealthy(len(candidates)))
	case o.spread != "" && !slices.ContainsFunc(candidates, func(n Node) bool { return labels.Set(n.Object.Labels).Has(o.spread) }):
		return nil, notValid("none of its healthy nodes has the label %q to spread over", o.spread)
	case o.nodes == intstr.IntOrString{} && o.selector == "":
		count = 1
	}
	// A node whose pod fails already says little about the next, but where all do, the canary may be the fix.
	well := filter(candidates, func(n Node) bool { return n.Pod().Ready })
	ailing := filter(candidates, func(n Node) bool { return !n.Pod().Ready })
	var chosen []string
	for _, n := range slices.Concat(inTurns(well, o.spread), inTurns(ailing, o.spread))[:count] {
		chosen = append(chosen, n.Name)
	}
	slices.Sort(chosen)
	return chosen, nil
}

func onlyHealthy(n int) string {
	if n == 1 {
		return "is only 1 healthy one"
	}
	return "are only " + plural(n, "healthy one")
}

// healthy reports whether a failure on the node would be the new template's fault.
func healthy(n Node) bool {
	troubled := func(kind corev1.NodeConditionType) bool { return nodeCondition(n.Object, kind) == corev1.ConditionTrue }
	troubles := []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}
	return n.State == NodeReady && !n.Cordoned && n.Object.DeletionTimestamp == nil && !slices.ContainsFunc(troubles, troubled) &&
		n.Pod() != nil && !n.Pod().Terminating && !unschedulable(n.Pod().Object)
}

// inTurns orders nodes so that each value of a label has its turn. Nodes without it come last in a round.
func inTurns(nodes []Node, label string) []Node {
	groups := map[string][]Node{}
	for _, n := range nodes {
		value := n.Object.Labels[label]
		groups[value] = append(groups[value], n)
	}
	values := slices.SortedFunc(maps.Keys(groups), func(a, b string) int { return cmp.Or(falseFirst(a == "", b == ""), strings.Compare(a, b)) })
	ordered := make([]Node, 0, len(nodes))
	for round := 0; len(values) > 0; round++ {
		for _, value := range values {
			ordered = append(ordered, groups[value][round])
		}
		values = slices.DeleteFunc(values, func(value string) bool { return len(groups[value]) == round+1 })
	}
	return ordered
}
