package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/resources"
)

// Override gives a container other requests and limits on some nodes. What it
// does not name stays as it is. Of several, the later wins, and a node's
// annotation wins over all; see [OverrideAnnotation].
type Override struct {
	// NodeSelector is a label selector, such as "size=large". Empty matches every node.
	NodeSelector string
	Container    string
	Requests     corev1.ResourceList
	Limits       corev1.ResourceList
}

// OverrideAnnotation returns the key of the node annotation that overrides the
// resources of one DaemonSet's pod on that node:
// NAMESPACE.resources.davit-k8s.github.io/NAME. Its value is JSON, by container:
//
//	{"agent": {"requests": {"cpu": "200m"}, "limits": {"memory": "1Gi"}}}
//
// A name that is too long for a key is replaced by a digest of it.
func OverrideAnnotation(namespace, name string) string {
	if len(validation.IsQualifiedName(name)) > 0 {
		name = "d" + record.Digest([]byte(name)) + "0" // a key starts and ends with a letter or digit
	}
	return namespace + ".resources." + stored.Domain + "/" + name
}

// rule is an Override that has been checked.
type rule struct {
	Override
	nodes labels.Selector
}

func compileOverrides(overrides []Override, template *corev1.PodSpec) ([]rule, error) {
	rules, errs := make([]rule, len(overrides)), make([]error, len(overrides))
	for i, o := range overrides {
		selector, err := parseSelector(o.NodeSelector)
		if err = errors.Join(err, o.check(template)); err != nil {
			errs[i] = fmt.Errorf("override %d: %w", i+1, err)
		}
		rules[i] = rule{o, selector}
	}
	return rules, errors.Join(errs...)
}

func (o Override) check(spec *corev1.PodSpec) error {
	if container, _ := containerIn(spec, o.Container); container == nil {
		return notValid("there is no container %q", o.Container)
	}
	for _, list := range []corev1.ResourceList{o.Requests, o.Limits} {
		for name, amount := range list {
			if amount.Sign() < 0 {
				return notValid("the amount of %q is negative", name)
			}
		}
	}
	return nil
}

// containerIn returns a container, or nil, and its path in a pod.
func containerIn(spec *corev1.PodSpec, name string) (*corev1.Container, string) {
	isNamed := func(c corev1.Container) bool { return c.Name == name }
	if i := slices.IndexFunc(spec.Containers, isNamed); i >= 0 {
		return &spec.Containers[i], fmt.Sprint("/spec/containers/", i)
	}
	if i := slices.IndexFunc(spec.InitContainers, isNamed); i >= 0 {
		return &spec.InitContainers[i], fmt.Sprint("/spec/initContainers/", i)
	}
	return nil, ""
}

// overridesOn returns the overrides that hold on a node, the strongest last.
func overridesOn(node *corev1.Node, id resources.ID, rules []rule) ([]Override, error) {
	var found []Override
	for _, r := range rules {
		if r.nodes.Matches(labels.Set(node.Labels)) {
			found = append(found, r.Override)
		}
	}
	key := OverrideAnnotation(id.Namespace, id.Name)
	text, annotated := node.Annotations[key]
	if !annotated {
		return found, nil
	}
	var byContainer map[string]struct {
		Requests corev1.ResourceList `json:"requests"`
		Limits   corev1.ResourceList `json:"limits"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&byContainer)
	if err == nil && !json.Valid([]byte(text)) {
		err = errors.New("there is text after the JSON")
	}
	if err != nil {
		return nil, notValid("the node's annotation %s: %s", key, oneLine(err.Error()))
	}
	for _, name := range slices.Sorted(maps.Keys(byContainer)) {
		found = append(found, Override{Container: name, Requests: byContainer[name].Requests, Limits: byContainer[name].Limits})
	}
	return found, nil
}

// overridden returns a copy of a pod's spec with the overrides, and the containers that they name.
func overridden(pod *corev1.Pod, overrides []Override) (*corev1.PodSpec, []string, error) {
	spec := pod.Spec.DeepCopy()
	var names []string
	for _, o := range overrides {
		if err := o.check(spec); err != nil {
			return nil, nil, err
		}
		container, _ := containerIn(spec, o.Container)
		r := &container.Resources
		r.Requests, r.Limits = overlay(r.Requests, o.Requests), overlay(r.Limits, o.Limits)
		names = append(names, o.Container)
	}
	slices.Sort(names)
	return spec, slices.Compact(names), nil
}

func overlay(base, top corev1.ResourceList) corev1.ResourceList {
	if base == nil {
		return top.DeepCopy()
	}
	maps.Copy(base, top.DeepCopy())
	return base
}
