package plan

import "github.com/davit-k8s/davit/internal/meta"

// stage is a group of kinds that can be written side by side. Each needs only the stages before it.
type stage int

const (
	foundations stage = iota
	limits
	configuration // every built-in kind that has no row below
	bindings      // what refers to configuration that must exist
	workloads
	custom
	admission // last, so that a webhook with no backend yet blocks nothing
	stageCount
)

var stagesByKind = map[string]stage{
	meta.NamespaceKind: foundations,
	meta.CRDKind:       foundations,

	"ResourceQuota":                   limits,
	"LimitRange":                      limits,
	"StorageClass.storage.k8s.io":     limits,
	"PriorityClass.scheduling.k8s.io": limits,

	"RoleBinding.rbac.authorization.k8s.io":        bindings,
	"ClusterRoleBinding.rbac.authorization.k8s.io": bindings,
	meta.ClaimKind: bindings,

	"DaemonSet.apps":            workloads,
	"Deployment.apps":           workloads,
	meta.StatefulSetKind:        workloads,
	"ReplicaSet.apps":           workloads,
	"ReplicationController":     workloads,
	"Pod":                       workloads,
	meta.JobKind:                workloads,
	"CronJob.batch":             workloads,
	"Ingress.networking.k8s.io": workloads,

	"APIService.apiregistration.k8s.io": admission,
}

func stageOf(o Object) stage {
	if s, listed := stagesByKind[o.ID.GroupKind().String()]; listed {
		return s
	}
	switch {
	case o.ID.Group == meta.AdmissionGroup:
		return admission
	case meta.IsToken(o.content()): // the token controller deletes it while its account does not exist
		return bindings
	case o.ID.IsBuiltin():
		return configuration
	}
	return custom
}

// deleteStageOf is stageOf, except that storage goes as late as it can: no undo brings its data back.
func deleteStageOf(o Object) stage {
	if o.ID.Is(meta.ClaimKind) || o.ID.Is(meta.VolumeKind) {
		return limits
	}
	return stageOf(o)
}
