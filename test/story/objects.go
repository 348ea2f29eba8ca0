package story

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/test/proxy"
)

// Image is an image that the simulated nodes run.
const Image = "127.0.0.1:1/app:v1"

// ConfigMap returns a manifest with data such as "a: one, b: two".
func ConfigMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

// Workload returns a manifest of an apps/v1 kind. spec and pod are more fields
// in flow style; without containers in pod, there is one named app.
func Workload(kind, name, spec, pod string) string {
	if !strings.Contains(pod, "containers:") {
		pod = fields("containers: [{name: app, image: '"+Image+"'}]", pod)
	}
	spec = fields(spec, fmt.Sprintf("selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%s}}", name, pod))
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

// Refused returns a Deployment that only its real write finds fault with, so that the run has to be undone.
func Refused() string {
	return strings.Replace(Workload("Deployment", "refused", "replicas: -1", ""), "name: refused", "name: refused, labels: {"+proxy.NoDryRun+": 'true'}", 1)
}

// Container returns the pod fields for one container named app, with more fields in flow style.
func Container(more string) string {
	return "containers: [{" + fields("name: app, image: '"+Image+"'", more) + "}]"
}

// Service returns a manifest with a spec in flow style.
func Service(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// WithMetadata adds fields in flow style to the metadata of a manifest from this package.
func WithMetadata(document, more string) string {
	return strings.Replace(document, "metadata: {", "metadata: {"+more+", ", 1)
}

// CRD returns the definition of Gadget in the group $NS.test, served in v1 and v2, with a schema for spec.
func CRD(spec string) string {
	version := "{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: %s}}}}"
	return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.test}, " +
		"spec: {group: $NS.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, preserveUnknownFields: false, versions: [" +
		fmt.Sprintf(version, "v1", true, spec) + ", " + fmt.Sprintf(version, "v2", false, spec) + "]}}"
}

// AnySpec is a schema that keeps whatever it is given.
const AnySpec = "{type: object, x-kubernetes-preserve-unknown-fields: true}"

// Gadget returns a manifest of the kind that CRD defines.
func Gadget(name, spec string) string {
	return fmt.Sprintf("{apiVersion: $NS.test/v1, kind: Gadget, metadata: {name: %s}, spec: {%s}}", name, spec)
}

func fields(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ", " + b
}

// Comparable returns an object without its status, what the server allocates,
// and the bookkeeping of tools and controllers. An absent object stays nil.
func Comparable(obj *unstructured.Unstructured) map[string]any {
	if obj == nil {
		return nil
	}
	obj = obj.DeepCopy()
	annotations := obj.GetAnnotations()
	for key := range annotations {
		for _, prefix := range []string{"record.davit", "kubectl.kubernetes.io/last-applied", "deployment.kubernetes.io/", "deprecated.daemonset."} {
			if strings.HasPrefix(key, prefix) {
				delete(annotations, key)
			}
		}
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	obj.SetAnnotations(annotations)
	for _, path := range strings.Fields(`status metadata/uid metadata/resourceVersion metadata/generation metadata/namespace
		metadata/creationTimestamp metadata/managedFields spec/clusterIPs spec/healthCheckNodePort
		spec/selector/matchLabels/batch.kubernetes.io|controller-uid metadata/labels/controller-uid
		metadata/labels/batch.kubernetes.io|controller-uid spec/template/metadata/labels/controller-uid
		spec/template/metadata/labels/batch.kubernetes.io|controller-uid`) {
		steps := strings.Split(path, "/")
		steps[len(steps)-1] = strings.ReplaceAll(steps[len(steps)-1], "|", "/")
		unstructured.RemoveNestedField(obj.Object, steps...)
	}
	if spec, _ := obj.Object["spec"].(map[string]any); obj.GetKind() == "Service" {
		if ip, ok := spec["clusterIP"]; ok && ip != "None" {
			spec["clusterIP"] = "allocated"
		}
		ports, _ := spec["ports"].([]any)
		for _, port := range ports {
			if port := port.(map[string]any); port["nodePort"] != nil {
				port["nodePort"] = "allocated"
			}
		}
	}
	return obj.Object
}
