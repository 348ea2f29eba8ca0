package nodes

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/controlplane"
)

type referenceKind string

const (
	configMap referenceKind = "ConfigMap"
	secret    referenceKind = "Secret"
)

// reference is a pod's use of a Secret or a ConfigMap, and of some keys in it.
type reference struct {
	kind     referenceKind
	name     string
	optional *bool
	keys     []string
}

// mountProblem returns the kubelet's message for the first volume that cannot be set up, or "".
func (p *podSync) mountProblem(ctx context.Context) (string, error) {
	for _, volume := range p.pod.Spec.Volumes {
		problem, err := p.firstProblem(ctx, volumeReferences(volume), func(r reference, key string) string {
			if r.kind == secret {
				return "references non-existent secret key: " + key
			}
			return "configmap references non-existent config key: " + key
		})
		if err != nil || problem != "" {
			return fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, problem), err
		}
	}
	return "", nil
}

// environmentProblem returns the kubelet's message for the first variable that cannot be filled, or "".
func (p *podSync) environmentProblem(ctx context.Context, c container) (string, error) {
	return p.firstProblem(ctx, environmentReferences(c.Container), func(r reference, key string) string {
		return fmt.Sprintf("couldn't find key %s in %s %s/%s", key, r.kind, p.pod.Namespace, r.name)
	})
}

func (p *podSync) firstProblem(ctx context.Context, references []reference, noKey func(reference, string) string) (string, error) {
	for _, r := range references {
		// Every pod mounts the root certificate, which a plane without controllers lacks.
		if r.optional != nil && *r.optional || r.kind == configMap && r.name == controlplane.RootCAConfigMap {
			continue
		}
		data, err := p.readData(ctx, r)
		switch {
		case apierrors.IsNotFound(err) && r.kind == secret:
			return fmt.Sprintf("secret %q not found", r.name), nil
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("configmap %q not found", r.name), nil
		case err != nil:
			return "", err
		}
		for _, key := range r.keys {
			if _, hasKey := data[key]; !hasKey {
				return noKey(r, key), nil
			}
		}
	}
	return "", nil
}

// readData asks the server each time. A watch on all Secrets and ConfigMaps would weigh on benchmarks.
func (p *podSync) readData(ctx context.Context, r reference) (map[string]string, error) {
	core, data := p.simulator.client.CoreV1(), map[string]string{}
	var binary map[string][]byte
	if r.kind == secret {
		object, err := core.Secrets(p.pod.Namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		binary = object.Data
	} else {
		object, err := core.ConfigMaps(p.pod.Namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		maps.Copy(data, object.Data)
		binary = object.BinaryData
	}
	for key, value := range binary {
		data[key] = string(value)
	}
	return data, nil
}

func volumeReferences(volume corev1.Volume) []reference {
	var references []reference
	add := func(kind referenceKind, name string, optional *bool, items []corev1.KeyToPath) {
		r := reference{kind: kind, name: name, optional: optional}
		for _, item := range items {
			r.keys = append(r.keys, item.Key)
		}
		references = append(references, r)
	}
	switch {
	case volume.Secret != nil:
		add(secret, volume.Secret.SecretName, volume.Secret.Optional, volume.Secret.Items)
	case volume.ConfigMap != nil:
		add(configMap, volume.ConfigMap.Name, volume.ConfigMap.Optional, volume.ConfigMap.Items)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if s := source.Secret; s != nil {
				add(secret, s.Name, s.Optional, s.Items)
			}
			if c := source.ConfigMap; c != nil {
				add(configMap, c.Name, c.Optional, c.Items)
			}
		}
	}
	return references
}

func environmentReferences(c *corev1.Container) []reference {
	var references []reference
	for _, from := range c.EnvFrom {
		if r := from.SecretRef; r != nil {
			references = append(references, reference{secret, r.Name, r.Optional, nil})
		}
		if r := from.ConfigMapRef; r != nil {
			references = append(references, reference{configMap, r.Name, r.Optional, nil})
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if r := variable.ValueFrom.SecretKeyRef; r != nil {
			references = append(references, reference{secret, r.Name, r.Optional, []string{r.Key}})
		}
		if r := variable.ValueFrom.ConfigMapKeyRef; r != nil {
			references = append(references, reference{configMap, r.Name, r.Optional, []string{r.Key}})
		}
	}
	return references
}
