package schema

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// defaulted lists the fields that the server fills in: all that are not
// pointers, and the pointers inside lists that are one value.
const defaulted = `
	Container.imagePullPolicy Container.terminationMessagePath Container.terminationMessagePolicy
	ContainerPort.protocol ObjectFieldSelector.apiVersion HTTPGetAction.path HTTPGetAction.scheme
	Probe.timeoutSeconds Probe.periodSeconds Probe.successThreshold Probe.failureThreshold
	PodSpec.dnsPolicy PodSpec.restartPolicy PodSpec.schedulerName PodSpec.serviceAccount
	ImageVolumeSource.pullPolicy
	RBDVolumeSource.pool RBDVolumeSource.user RBDVolumeSource.keyring
	RBDPersistentVolumeSource.pool RBDPersistentVolumeSource.user RBDPersistentVolumeSource.keyring
	ISCSIVolumeSource.iscsiInterface ISCSIPersistentVolumeSource.iscsiInterface
	ScaleIOVolumeSource.storageMode ScaleIOVolumeSource.fsType
	ScaleIOPersistentVolumeSource.storageMode ScaleIOPersistentVolumeSource.fsType
	ServiceSpec.type ServiceSpec.sessionAffinity ServiceSpec.externalTrafficPolicy
	ServicePort.protocol ServicePort.targetPort EndpointPort.protocol
	Secret.type PersistentVolumeSpec.persistentVolumeReclaimPolicy ReplicationControllerSpec.selector
	DeploymentStrategy.type DaemonSetUpdateStrategy.type StatefulSetUpdateStrategy.type
	StatefulSetSpec.podManagementPolicy StatefulSetPersistentVolumeClaimRetentionPolicy.whenDeleted
	StatefulSetPersistentVolumeClaimRetentionPolicy.whenScaled
	CronJobSpec.concurrencyPolicy PodFailurePolicyOnPodConditionsPattern.status
	HorizontalPodAutoscalerSpec.metrics NetworkPolicySpec.policyTypes CSIDriverSpec.volumeLifecycleModes
	RoleRef.apiGroup Subject.apiGroup FlowSchemaSpec.matchingPrecedence
	QueuingConfiguration.handSize QueuingConfiguration.queues QueuingConfiguration.queueLengthLimit
	ExactDeviceRequest.allocationMode ExactDeviceRequest.count
	DeviceSubRequest.allocationMode DeviceSubRequest.count DeviceToleration.operator
	ServiceAccountTokenProjection.expirationSeconds PodCertificateProjection.maxExpirationSeconds ResourceFieldSelector.divisor
	NetworkPolicyPort.protocol Rule.scope PersistentVolumeClaimSpec.volumeMode EndpointPort.name
	LimitRangeItem.default LimitRangeItem.defaultRequest DeviceTaint.timeAdded`

// defaultValues has the constant defaults outside lists that are one value. An empty object
// stands for an optional struct that the server makes and fills with its members' defaults.
func defaultValues() map[string]any {
	made := tree.Object{}
	const fileMode = int64(0o644)
	return map[string]any{
		"Container.terminationMessagePath":      "/dev/termination-log",
		"Container.terminationMessagePolicy":    "File",
		"ContainerPort.protocol":                "TCP",
		"ObjectFieldSelector.apiVersion":        "v1",
		"HTTPGetAction.path":                    "/",
		"HTTPGetAction.scheme":                  "HTTP",
		"HTTPGetAction.protocol":                "HTTP1",
		"GRPCAction.service":                    "",
		"Probe.timeoutSeconds":                  int64(1),
		"Probe.periodSeconds":                   int64(10),
		"Probe.successThreshold":                int64(1),
		"Probe.failureThreshold":                int64(3),
		"PodSpec.dnsPolicy":                     "ClusterFirst",
		"PodSpec.restartPolicy":                 "Always",
		"PodSpec.schedulerName":                 "default-scheduler",
		"PodSpec.securityContext":               made,
		"PodSpec.terminationGracePeriodSeconds": int64(30),
		"PodSpec.enableServiceLinks":            true,

		"VolumeSource.emptyDir":               made,
		"HostPathVolumeSource.type":           "",
		"ConfigMapVolumeSource.defaultMode":   fileMode,
		"SecretVolumeSource.defaultMode":      fileMode,
		"DownwardAPIVolumeSource.defaultMode": fileMode,
		"ProjectedVolumeSource.defaultMode":   fileMode,

		"ServiceSpec.type":                          "ClusterIP",
		"ServiceSpec.sessionAffinity":               "None",
		"ServiceSpec.sessionAffinityConfig":         made,
		"SessionAffinityConfig.clientIP":            made,
		"ClientIPConfig.timeoutSeconds":             int64(10800),
		"ServiceSpec.externalTrafficPolicy":         "Cluster",
		"ServiceSpec.internalTrafficPolicy":         "Cluster",
		"ServiceSpec.allocateLoadBalancerNodePorts": true,
		"ServicePort.protocol":                      "TCP",
		"IngressClassParametersReference.scope":     "Cluster",
		"Secret.type":                               "Opaque",

		"DeploymentSpec.replicas":                int64(1),
		"DeploymentSpec.revisionHistoryLimit":    int64(10),
		"DeploymentSpec.progressDeadlineSeconds": int64(600),
		"DeploymentStrategy.type":                "RollingUpdate",
		"DeploymentStrategy.rollingUpdate":       made,
		"RollingUpdateDeployment.maxSurge":       "25%",
		"RollingUpdateDeployment.maxUnavailable": "25%",
		"DaemonSetSpec.revisionHistoryLimit":     int64(10),
		"DaemonSetUpdateStrategy.type":           "RollingUpdate",
		"DaemonSetUpdateStrategy.rollingUpdate":  made,
		"RollingUpdateDaemonSet.maxSurge":        int64(0),
		"RollingUpdateDaemonSet.maxUnavailable":  int64(1),
		"ReplicaSetSpec.replicas":                int64(1),
		"ReplicationControllerSpec.replicas":     int64(1),

		"StatefulSetSpec.replicas":                                    int64(1),
		"StatefulSetSpec.revisionHistoryLimit":                        int64(10),
		"StatefulSetSpec.podManagementPolicy":                         "OrderedReady",
		"StatefulSetSpec.persistentVolumeClaimRetentionPolicy":        made,
		"StatefulSetPersistentVolumeClaimRetentionPolicy.whenDeleted": "Retain",
		"StatefulSetPersistentVolumeClaimRetentionPolicy.whenScaled":  "Retain",
		"StatefulSetUpdateStrategy.type":                              "RollingUpdate",
		"StatefulSetUpdateStrategy.rollingUpdate":                     made,
		"RollingUpdateStatefulSetStrategy.partition":                  int64(0),
		"RollingUpdateStatefulSetStrategy.maxUnavailable":             int64(1),

		"JobSpec.parallelism":                    int64(1),
		"JobSpec.backoffLimit":                   int64(6),
		"JobSpec.completionMode":                 "NonIndexed",
		"JobSpec.suspend":                        false,
		"JobSpec.manualSelector":                 false,
		"CronJobSpec.concurrencyPolicy":          "Allow",
		"CronJobSpec.suspend":                    false,
		"CronJobSpec.successfulJobsHistoryLimit": int64(3),
		"CronJobSpec.failedJobsHistoryLimit":     int64(1),

		"HorizontalPodAutoscalerSpec.minReplicas":    int64(1),
		"HorizontalPodAutoscalerBehavior.scaleUp":    made,
		"HorizontalPodAutoscalerBehavior.scaleDown":  made,
		"HPAScalingRules.selectPolicy":               "Max",
		"HPAScalingRules.stabilizationWindowSeconds": int64(0),

		"PersistentVolumeSpec.persistentVolumeReclaimPolicy": "Retain",
		"PersistentVolumeSpec.volumeMode":                    "Filesystem",
		"PersistentVolumeClaimSpec.volumeMode":               "Filesystem",
		"StorageClass.reclaimPolicy":                         "Delete",
		"StorageClass.volumeBindingMode":                     "Immediate",
		"CSIDriverSpec.attachRequired":                       true,
		"CSIDriverSpec.podInfoOnMount":                       false,
		"CSIDriverSpec.storageCapacity":                      false,
		"CSIDriverSpec.requiresRepublish":                    false,
		"CSIDriverSpec.seLinuxMount":                         false,
		"CSIDriverSpec.preventPodSchedulingIfMissing":        false,
		"CSIDriverSpec.fsGroupPolicy":                        "ReadWriteOnceWithFSType",
		"CSIDriverSpec.volumeLifecycleModes":                 []any{"Persistent"},

		"ValidatingWebhook.failurePolicy":             "Fail",
		"ValidatingWebhook.matchPolicy":               "Equivalent",
		"ValidatingWebhook.timeoutSeconds":            int64(10),
		"ValidatingWebhook.namespaceSelector":         made,
		"ValidatingWebhook.objectSelector":            made,
		"MutatingWebhook.failurePolicy":               "Fail",
		"MutatingWebhook.matchPolicy":                 "Equivalent",
		"MutatingWebhook.timeoutSeconds":              int64(10),
		"MutatingWebhook.namespaceSelector":           made,
		"MutatingWebhook.objectSelector":              made,
		"MutatingWebhook.reinvocationPolicy":          "Never",
		"ServiceReference.port":                       int64(443),
		"ValidatingAdmissionPolicySpec.failurePolicy": "Fail",
		"MutatingAdmissionPolicySpec.failurePolicy":   "Fail",
		"MatchResources.matchPolicy":                  "Equivalent",
		"MatchResources.namespaceSelector":            made,
		"MatchResources.objectSelector":               made,

		"PriorityClass.preemptionPolicy":                             "PreemptLowerPriority",
		"FlowSchemaSpec.matchingPrecedence":                          int64(1000),
		"LimitedPriorityLevelConfiguration.nominalConcurrencyShares": int64(30),
		"LimitedPriorityLevelConfiguration.lendablePercent":          int64(0),
		"ExemptPriorityLevelConfiguration.nominalConcurrencyShares":  int64(0),
		"ExemptPriorityLevelConfiguration.lendablePercent":           int64(0),
	}
}

// IsDefault reports whether a member of obj, which is of type t, holds what the
// server would fill in if it were left out. A field that the server fills in
// with a value that is not listed here always counts as a default.
func (t *Type) IsDefault(obj tree.Object, name string) bool {
	f, value := t.Field(name), obj[name]
	if i := slices.IndexFunc(t.Derived, func(d Derived) bool { return d.Field == name }); i >= 0 {
		return tree.Equal(t.Derived[i].Default(obj), value)
	}
	if members, isObject := value.(tree.Object); isObject && f.IsMadeByServer() {
		for member := range members {
			if !f.IsDefault(members, member) {
				return false
			}
		}
		return true
	}
	if f.Default != nil {
		return tree.Equal(f.Default, value)
	}
	return f.Defaulted || f.Ignored || f.Omits(value)
}

// IsMadeByServer reports whether the field is a struct that is there even when nobody declares it.
func (f *Field) IsMadeByServer() bool {
	_, made := f.Default.(tree.Object)
	return made || f.Shape == Struct && !f.Pointer
}

// defaultReplacementPolicy follows from whether a Job has a pod failure policy.
func defaultReplacementPolicy(spec tree.Object) any {
	if spec["podFailurePolicy"] != nil {
		return "Failed"
	}
	return "TerminatingOrFailed"
}
