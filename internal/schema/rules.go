package schema

import (
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// This file is the one place for what the server's merge gets wrong. Rows name
// Go types of k8s.io/api, so each holds in every version and wherever the type is nested.

func keyed(fields ...string) FieldRules { return FieldRules{Key: &Key{Fields: fields}} }

func fieldRules() map[string]FieldRules {
	tcp := tree.Object{"protocol": "TCP"}
	allocated := FieldRules{Keep: KeepAlways, Defaulted: true}
	address := FieldRules{Keep: KeepAlways, Defaulted: true, Fixed: leavesHeadless}
	rules := map[string]FieldRules{
		// Lists whose merge key does not identify an entry.
		"Container.ports":                   {Key: &Key{Fields: []string{"containerPort", "protocol"}, Defaults: tcp, Alternate: "name"}},
		"ServiceSpec.ports":                 {Key: &Key{Fields: []string{"port", "protocol"}, Defaults: tcp, Alternate: "name", BlankAlternate: true, Allocated: "nodePort"}},
		"Container.env":                     {Key: &Key{Fields: []string{"name"}, LastWins: true}},
		"Container.volumeDevices":           {Key: &Key{Fields: []string{"devicePath"}, Alternate: "name"}},
		"PodSpec.topologySpreadConstraints": keyed("topologyKey", "whenUnsatisfiable"),
		"PodSpec.hostAliases":               keyed("ip"),

		"Container.volumeMounts":     keyed("mountPath"),
		"ObjectMeta.ownerReferences": {Key: &Key{Fields: []string{"uid"}, Unordered: true}},
		"ObjectMeta.finalizers":      {Key: &Key{Unordered: true}},
		"NodeSpec.podCIDRs":          {Key: &Key{}, Keep: KeepAlways},

		// Lists that the server treats as one value, although controllers add to them.
		"NamespaceSpec.finalizers":        {Key: &Key{Unordered: true}, Keep: KeepAlways, CreateOnly: true},
		"NodeSpec.taints":                 {Key: &Key{Fields: []string{"key", "effect"}, Unordered: true}},
		"ServiceAccount.imagePullSecrets": keyed("name"),

		// Fields whose removal does harm.
		"DeploymentSpec.replicas":            {Keep: KeepAutoscaled},
		"StatefulSetSpec.replicas":           {Keep: KeepAutoscaled},
		"ReplicaSetSpec.replicas":            {Keep: KeepAutoscaled},
		"ReplicationControllerSpec.replicas": {Keep: KeepAutoscaled},
		"WebhookClientConfig.caBundle":       caBundle(),
		"ServiceSpec.clusterIP":              address,
		"ServiceSpec.clusterIPs":             address,
		"ServiceSpec.ipFamilies":             allocated,
		"ServiceSpec.healthCheckNodePort":    allocated,
		"ServicePort.nodePort":               allocated,
		"NodeSpec.podCIDR":                   allocated,
		"PersistentVolumeSpec.claimRef":      {Keep: KeepAlways},

		// Fields that the server carries over when they are left out.
		"ServiceSpec.ipFamilyPolicy": {Reset: defaultIPFamilyPolicy},
	}
	for name := range strings.FieldsSeq(keyedByName) {
		rules[name] = keyed("name")
	}
	for name := range strings.FieldsSeq(defaulted) {
		rules[name] = FieldRules{Defaulted: true}
	}
	return rules
}

func caBundle() FieldRules { return FieldRules{Keep: KeepInjected, Placeholder: true} }

const keyedByName = `
	PodSpec.containers PodSpec.initContainers PodSpec.ephemeralContainers PodSpec.volumes
	PodSpec.imagePullSecrets PodSpec.schedulingGates PodSpec.resourceClaims PodSpec.evictionResponders
	ServiceAccount.secrets CSINodeSpec.drivers
	ValidatingWebhookConfiguration.webhooks MutatingWebhookConfiguration.webhooks
	ValidatingWebhook.matchConditions MutatingWebhook.matchConditions
	ValidatingAdmissionPolicySpec.matchConditions ValidatingAdmissionPolicySpec.variables
	MutatingAdmissionPolicySpec.matchConditions
	JobSchedulingConfiguration.resourceClaims PodGroupTemplate.resourceClaims PodGroupSpec.resourceClaims`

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
	LimitRangeItem.default LimitRangeItem.defaultRequest`

func structRules() map[string]StructRules {
	oneOf, independent := StructRules{oneOf: true}, StructRules{Independent: true}
	exclusive := func(fields ...string) StructRules { return StructRules{Exclusive: [][]string{fields}} }
	modes := func(m ...Mode) StructRules { return StructRules{Modes: m} }
	rolling := Mode{Field: "type", Member: "rollingUpdate", Allows: "RollingUpdate", Default: "RollingUpdate"}
	rollingOrNot := rolling
	rollingOrNot.Tolerated = true
	localhost := modes(Mode{Field: "type", Member: "localhostProfile", Allows: "Localhost"})
	claimSource := exclusive("resourceClaimName", "resourceClaimTemplateName")
	return map[string]StructRules{
		"VolumeSource":                     oneOf,
		"PersistentVolumeSource":           oneOf,
		"VolumeAttachmentSource":           oneOf,
		"FlockerVolumeSource":              oneOf,
		"EnvVarSource":                     oneOf,
		"ProbeHandler":                     oneOf,
		"LifecycleHandler":                 oneOf,
		"IngressBackend":                   exclusive("service", "resource"),
		"ServiceBackendPort":               oneOf,
		"PodSchedulingGroup":               oneOf,
		"PodGroupSchedulingPolicy":         oneOf,
		"DisruptionMode":                   oneOf,
		"WorkloadPodGroupSchedulingPolicy": oneOf,
		"WorkloadPodGroupDisruptionMode":   oneOf,
		"CompositeDisruptionMode":          oneOf,

		"CompositePodGroupSchedulingPolicy": oneOf,

		"EnvVar":                        exclusive("value", "valueFrom"),
		"VolumeMount":                   exclusive("subPath", "subPathExpr"),
		"FCVolumeSource":                exclusive("targetWWNs", "wwids"),
		"PodDisruptionBudgetSpec":       exclusive("minAvailable", "maxUnavailable"),
		"WebhookClientConfig":           exclusive("url", "service"),
		"ParamRef":                      exclusive("name", "selector"),
		"ResourceSliceSpec":             exclusive("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"),
		"WorkloadSpec":                  exclusive("podGroupTemplates", "compositePodGroupTemplates"),
		"PodResourceClaim":              claimSource,
		"PodGroupResourceClaim":         claimSource,
		"WorkloadPodGroupResourceClaim": claimSource,

		"DeploymentStrategy":        modes(rolling),
		"StatefulSetUpdateStrategy": modes(rolling),
		"DaemonSetUpdateStrategy":   modes(rollingOrNot),
		"SeccompProfile":            localhost,
		"AppArmorProfile":           localhost,
		"LimitResponse":             modes(Mode{Field: "type", Member: "queuing", Allows: "Queue"}),
		"PriorityLevelConfigurationSpec": modes(
			Mode{Field: "type", Member: "limited", Allows: "Limited"},
			Mode{Field: "type", Member: "exempt", Allows: "Exempt"}),
		"IngressClassParametersReference": modes(
			Mode{Field: "scope", Member: "namespace", Allows: "Namespace", Default: "Cluster"}),

		"ServiceSpec": {
			Mirrors: [][2]string{{"clusterIP", "clusterIPs"}},
			Overruled: []Overruled{
				{"sessionAffinityConfig", func(spec tree.Object) bool { return spec["sessionAffinity"] == "None" }},
				{"internalTrafficPolicy", func(spec tree.Object) bool { return spec["type"] == "ExternalName" }},
			},
			Modes: []Mode{
				{Field: "type", Member: "loadBalancerSourceRanges", Allows: "LoadBalancer", Default: "ClusterIP"},
				{Field: "type", Member: "externalName", Allows: "ExternalName", Default: "ClusterIP", Tolerated: true},
				{Field: "sessionAffinity", Member: "sessionAffinityConfig", Allows: "ClientIP", Default: "None", Tolerated: true},
			},
		},
		"PodSpec": {
			Mirrors: [][2]string{{"serviceAccountName", "serviceAccount"}},
			Overruled: []Overruled{
				{"serviceAccount", func(spec tree.Object) bool {
					return spec["serviceAccount"] != nil && !tree.IsZero(spec["serviceAccountName"])
				}},
				{"serviceAccountName", func(spec tree.Object) bool { return spec["serviceAccount"] != nil && spec["serviceAccountName"] == "" }},
			},
		},
		"NodeSpec":                  {Mirrors: [][2]string{{"podCIDR", "podCIDRs"}}},
		"PersistentVolumeClaimSpec": {Mirrors: [][2]string{{"dataSource", "dataSourceRef"}}},

		"Container":                 {Derived: []Derived{{"imagePullPolicy", pullPolicyOf("image")}}},
		"ImageVolumeSource":         {Derived: []Derived{{"pullPolicy", pullPolicyOf("reference")}}},
		"ServicePort":               {Derived: []Derived{{"targetPort", valueAt("port")}}},
		"ReplicationControllerSpec": {Derived: []Derived{{"selector", valueAt("template", "metadata", "labels")}}},
		"NetworkPolicySpec":         {Derived: []Derived{{"policyTypes", defaultPolicyTypes}}},

		"ClusterRole": {Overruled: []Overruled{{"rules", func(role tree.Object) bool { return role["aggregationRule"] != nil }}}},

		"PodSecurityContext": independent,
		"SecurityContext":    independent,
		"Affinity":           independent,
		"NodeAffinity":       independent,
		"PodAffinity":        independent,
		"PodAntiAffinity":    independent,
		"Lifecycle":          independent,
		"PodDNSConfig":       independent,
	}
}

func kindRules() []kindRule {
	const crd = "CustomResourceDefinition.apiextensions.k8s.io"
	set := func(rules FieldRules) func(*Field) { return func(f *Field) { f.FieldRules = rules } }
	ignored := set(FieldRules{Ignored: true})
	// A pod's image can change and its pull policy cannot.
	underived := func(f *Field) { f.Elem = override(f.Elem, nil, func(c *Field) { c.Derived = nil }) }
	return []kindRule{
		{untyped, "spec.replicas", set(FieldRules{Keep: KeepAutoscaled})},
		{"APIService.apiregistration.k8s.io", "spec.caBundle", set(caBundle())},
		{crd, "spec.conversion.webhook.clientConfig.caBundle", set(caBundle())},
		{crd, "spec.conversion.webhook.clientConfig", func(f *Field) { f.Exclusive = [][]string{{"url", "service"}} }},
		{crd, "spec.conversion.webhook", func(f *Field) { f.Whole = true }},
		{crd, "spec.conversion", func(f *Field) {
			f.Modes = []Mode{{Field: "strategy", Member: "webhook", Allows: "Webhook", Default: "None"}}
		}},
		// A claim keeps these, and a template of one does not.
		{"PersistentVolumeClaim", "spec.storageClassName", set(FieldRules{Keep: KeepAlways})},
		{"PersistentVolumeClaim", "spec.volumeName", set(FieldRules{Keep: KeepAlways, Defaulted: true})},
		{"StatefulSet.apps", "spec.volumeClaimTemplates.apiVersion", ignored},
		{"StatefulSet.apps", "spec.volumeClaimTemplates.kind", ignored},
		{"StatefulSet.apps", "spec.volumeClaimTemplates.status", ignored},
		// Admission and the scheduler write these on a pod, and never on a template.
		{"Pod", "spec.tolerations", set(FieldRules{Key: &Key{Fields: []string{"key", "value", "effect"}, Unordered: true}})},
		{"Pod", "spec.nodeName", set(FieldRules{Keep: KeepAlways, Defaulted: true})},
		{"Pod", "spec.serviceAccountName", set(FieldRules{Defaulted: true})},
		{"Pod", "spec.priorityClassName", set(FieldRules{Defaulted: true})},
		{"Pod", "spec.containers", underived},
		{"Pod", "spec.initContainers", underived},
	}
}

// Moved lists, for a kind, the paths that hold the same setting in different versions.
func Moved(kind string) [][2][]string {
	if kind != "HorizontalPodAutoscaler.autoscaling" {
		return nil
	}
	annotation := func(name string) []string {
		return []string{"metadata", "annotations", "autoscaling.alpha.kubernetes.io/" + name}
	}
	return [][2][]string{
		{{"spec", "metrics"}, {"spec", "targetCPUUtilizationPercentage"}},
		{{"spec", "metrics"}, annotation("metrics")},
		{{"spec", "behavior"}, annotation("behavior")},
	}
}

// Generated lists the fields that the server wrote into obj for its UID, and refuses or misreads in a new object.
func Generated(obj tree.Object) [][]string {
	switch tree.GVK(obj).GroupKind().String() {
	case "Job.batch":
		if tree.At(obj, "spec", "manualSelector") == true {
			return nil
		}
		paths := [][]string{{"spec", "selector"}}
		for _, key := range []string{"controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"} {
			paths = append(paths, []string{"spec", "template", "metadata", "labels", key}, []string{"metadata", "labels", key})
		}
		return paths
	case "PersistentVolumeClaim":
		return [][]string{{"metadata", "annotations", "pv.kubernetes.io/bind-completed"}}
	case "Pod":
		return [][]string{{"spec", "ephemeralContainers"}}
	}
	return nil
}

func valueAt(path ...string) func(tree.Object) any {
	return func(o tree.Object) any { return tree.At(o, path...) }
}

// pullPolicyOf gives the server's default: Always for the tag "latest", stated or implied.
func pullPolicyOf(imageField string) func(tree.Object) any {
	return func(o tree.Object) any {
		name, _, pinned := strings.Cut(tree.String(o, imageField), "@")
		_, tag, tagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
		if tag == "latest" || !tagged && !pinned {
			return "Always"
		}
		return "IfNotPresent"
	}
}

func defaultPolicyTypes(spec tree.Object) any {
	if len(tree.List(spec, "egress")) > 0 {
		return []any{"Ingress", "Egress"}
	}
	return []any{"Ingress"}
}

func defaultIPFamilyPolicy(spec tree.Object) any {
	switch {
	case spec["type"] == "ExternalName":
		return nil
	case spec["clusterIP"] == "None" && len(tree.Map(spec, "selector")) == 0:
		return "RequireDualStack"
	}
	return "SingleStack"
}

func leavesHeadless(live, intent tree.Object) bool {
	return live["clusterIP"] == "None" && intent["type"] != "ExternalName" &&
		intent["clusterIP"] == nil && intent["clusterIPs"] == nil
}
