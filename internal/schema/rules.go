package schema

import (
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// This file has the table of what the server's merge gets wrong. Rows name Go types of k8s.io/api,
// so each holds in every version and wherever the type is nested. kinds.go has the rows for one
// kind alone, and defaults.go what the server fills in.

func keyed(fields ...string) FieldRules { return FieldRules{Key: &Key{Fields: fields}} }

func fieldRules() map[string]FieldRules {
	tcp := tree.Object{"protocol": "TCP"}
	allocated := FieldRules{Keep: KeepAlways, Defaulted: true}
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
		"DeploymentSpec.replicas":            {Keep: KeepCount},
		"StatefulSetSpec.replicas":           {Keep: KeepCount},
		"ReplicaSetSpec.replicas":            {Keep: KeepCount},
		"ReplicationControllerSpec.replicas": {Keep: KeepCount},
		"WebhookClientConfig.caBundle":       caBundle(),
		"ServiceSpec.clusterIP":              {Keep: KeepAlways, Defaulted: true, Fixed: leavesHeadless},
		"ServiceSpec.clusterIPs":             {Keep: KeepAlways, Defaulted: true, Fixed: leavesHeadless, Appended: true},
		"ServiceSpec.ipFamilies":             {Keep: KeepAlways, Defaulted: true, Appended: true},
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
	for name, value := range defaultValues() {
		rule := rules[name]
		rule.Default = value
		rules[name] = rule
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

// atomicStructs and atomicMaps list what server-side apply treats as one value, so that
// managedFields names it and none of its members.
const (
	atomicStructs = `
	LabelSelector OwnerReference ObjectReference LocalObjectReference TypedLocalObjectReference SecretReference
	ConfigMapKeySelector SecretKeySelector FileKeySelector ObjectFieldSelector ResourceFieldSelector
	NodeSelector ScopeSelector EvictionResponder RoleRef ServiceBackendPort MatchResources ParamKind ParamRef Variable`
	atomicMaps = `PodSpec.nodeSelector Scheduling.nodeSelector ServiceSpec.selector ReplicationControllerSpec.selector`
	// granularReference is the one use of an atomic struct whose members have owners of their own.
	granularReference = "PersistentVolumeSpec.claimRef"
)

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
			Derived: []Derived{{"ipFamilyPolicy", derivedIPFamilyPolicy}},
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

// derivedIPFamilyPolicy leaves the policy alone while a Service's address changes, which clears clusterIPs.
// The server refuses that change, and fails with an internal error if it comes with a second family.
func derivedIPFamilyPolicy(spec tree.Object) any {
	if spec["clusterIPs"] == nil {
		spec = tree.Without(spec, "clusterIP")
	}
	return defaultIPFamilyPolicy(spec)
}

func leavesHeadless(live, intent tree.Object) bool {
	return live["clusterIP"] == "None" && intent["type"] != "ExternalName" &&
		intent["clusterIP"] == nil && intent["clusterIPs"] == nil
}
