package nodes

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Environment returns the variables with which a container of a pod has last started, or nil. A key of a ConfigMap or a Secret has its own name.
func (s *Simulator) Environment(pod *corev1.Pod, container string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.environments[pod.UID][container]
}

// fillEnvironment reads the settings of a container that starts. As on a real node, it keeps them until its next start.
func (p *podSync) fillEnvironment(ctx context.Context, c container) error {
	variables := map[string]string{}
	for _, r := range environmentReferences(c.Container) {
		data, err := p.readData(ctx, r)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		maps.DeleteFunc(data, func(key, _ string) bool { return r.keys != nil && !slices.Contains(r.keys, key) })
		maps.Copy(variables, data)
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = variable.Value
		}
	}
	s := p.simulator
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.environments[p.pod.UID] == nil {
		s.environments[p.pod.UID] = map[string]map[string]string{}
	}
	s.environments[p.pod.UID][c.Name] = variables
	return nil
}
