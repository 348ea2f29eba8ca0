package applier

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/resources"
)

// stage is a group of kinds that can be written side by side. Each needs only the stages before it.
type stage int

const (
	foundations stage = iota
	limits
	configuration
	bindings // what refers to configuration that must exist
	workloads
	custom
	admission // last, so that a hook with no backend yet blocks nothing
	stages
)

func kindOf(id resources.ID) schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

const (
	namespaceKind  = "Namespace"
	crdKind        = "CustomResourceDefinition.apiextensions.k8s.io"
	autoscalerKind = "HorizontalPodAutoscaler.autoscaling"
)

func stageOf(id resources.ID) stage {
	switch kindOf(id).String() {
	case namespaceKind, crdKind:
		return foundations
	case "ResourceQuota", "LimitRange", "StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io":
		return limits
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io", "PersistentVolumeClaim":
		return bindings
	case "DaemonSet.apps", "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "ReplicationController", "Pod",
		"Job.batch", "CronJob.batch", "Ingress.networking.k8s.io":
		return workloads
	}
	if id.Group == "admissionregistration.k8s.io" || id.Group == "apiregistration.k8s.io" {
		return admission
	}
	if _, builtin := kube.Builtin(kindOf(id).WithVersion("")); builtin {
		return configuration
	}
	return custom
}

// deleteStageOf is stageOf, except that storage goes as late as it can: no undo brings its data back.
func deleteStageOf(id resources.ID) stage {
	if id.Group == "" && (id.Kind == "PersistentVolumeClaim" || id.Kind == "PersistentVolume") {
		return limits
	}
	return stageOf(id)
}
