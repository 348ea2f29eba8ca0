package apply_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func web(spec, pod string) string { return Workload("Deployment", "web", spec, pod) }

func object(apiVersion, kind, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: web}, %s}", apiVersion, kind, body)
}

// job returns a suspended Job, with more fields of its spec and its container.
func job(spec, container string) string {
	return object("batch/v1", "Job", "spec: {"+spec+"suspend: true, template: {spec: {restartPolicy: Never, "+Container(container)+"}}}")
}

func inPod(patch string) string { return "{spec: {template: {spec: {" + patch + "}}}}" }

func inContainer(patch string) string { return inPod("containers: [{name: app, " + patch + "}]") }

// Whatever the object was, and whatever another writer did to the declared
// fields, it ends as a fresh create of the last manifest would.
func TestResultEqualsAFreshCreate(t *testing.T) {
	t.Parallel()
	spread := func(when ...string) string {
		var entries []string
		for _, w := range when {
			entries = append(entries, "{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: "+w+"}")
		}
		return web("", "topologySpreadConstraints: ["+strings.Join(entries, ", ")+"]")
	}
	image := func(image string) string { return web("", "containers: [{name: app, image: '"+image+"'}]") }
	policy := func(spec string) string {
		return object("networking.k8s.io/v1", "NetworkPolicy", "spec: {podSelector: {}"+spec+"}")
	}
	budget := func(spec string) string { return object("policy/v1", "PodDisruptionBudget", "spec: {"+spec+"}") }
	ingress := func(port string) string {
		return object("networking.k8s.io/v1", "Ingress", "spec: {defaultBackend: {service: {name: web, port: {"+port+"}}}}")
	}
	cron := func(pod string) string {
		return object("batch/v1", "CronJob", "spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, "+pod+"}}}}}")
	}
	scaler := func(version, spec string) string {
		return object("autoscaling/"+version, "HorizontalPodAutoscaler", "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}"+spec+"}")
	}
	scratch := func(class string) string {
		return web("", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {"+class+"accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]")
	}
	exported := Workload("StatefulSet", "web", "replicas: 0, volumeClaimTemplates: [{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: ''}, "+
		"metadata: {name: d, creationTimestamp: null, annotations: {}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]", "")
	controller := func(labels string) string {
		return object("v1", "ReplicationController", "spec: {replicas: 0, template: {metadata: {labels: {"+labels+"}}, spec: {"+Container("")+"}}}")
	}
	keyedPod := object("v1", "Pod", "spec: {automountServiceAccountToken: false, hostNetwork: true, "+Container("ports: [{containerPort: 1, hostPort: 0}]")+
		", affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, matchLabelKeys: [rev], labelSelector: {matchExpressions: [{key: a, operator: Exists}]}}]}}}")
	const peers = ", ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]"
	const deployment, service = "deployment/web", "service/web"
	for name, c := range map[string]struct{ object, first, other, last string }{
		"a port gains a second protocol":       {deployment, web("", Container("ports: [{containerPort: 53}]")), "", web("", Container("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]"))},
		"a port loses one of two protocols":    {service, Service("web", "ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP}]"), "", Service("web", "ports: [{name: u, port: 53, protocol: UDP}]")},
		"a named port changes protocol":        {service, Service("web", "ports: [{name: a, port: 53, protocol: UDP}]"), "", Service("web", "ports: [{name: a, port: 53}]")},
		"a port's default target follows":      {service, Service("web", "ports: [{port: 80}]"), "", Service("web", "ports: [{port: 81}]")},
		"two constraints share a key":          {deployment, spread("DoNotSchedule"), "", spread("DoNotSchedule", "ScheduleAnyway")},
		"one of two constraints leaves":        {deployment, spread("DoNotSchedule", "ScheduleAnyway"), "", spread("ScheduleAnyway")},
		"host aliases share an address":        {deployment, web("", "hostAliases: [{ip: 127.0.0.2, hostnames: [a]}]"), "", web("", "hostAliases: [{ip: 127.0.0.2, hostnames: [a]}, {ip: 127.0.0.2, hostnames: [b]}]")},
		"env is reordered":                     {deployment, web("", Container("env: [{name: A, value: a}, {name: B, value: b}]")), "", web("", Container("env: [{name: B, value: b}, {name: A, value: $(B)}]"))},
		"init containers are reordered":        {deployment, web("", "initContainers: [{name: a, image: x}, {name: b, image: x}]"), "", web("", "initContainers: [{name: b, image: x}, {name: c, image: x}, {name: a, image: x}]")},
		"a volume's default source yields":     {deployment, web("", "volumes: [{name: v}]"), "", web("", "volumes: [{name: v, hostPath: {path: /v}}]")},
		"another's volume source yields":       {deployment, web("", "volumes: [{name: v, emptyDir: {}}]"), inPod("volumes: [{name: v, emptyDir: null, hostPath: {path: /v}}]"), web("", "volumes: [{name: v, emptyDir: {}}]")},
		"another's probe handler yields":       {deployment, web("", ""), inContainer("readinessProbe: {tcpSocket: {port: 1}}"), web("", Container("readinessProbe: {exec: {command: [x]}}"))},
		"an edited probe goes whole":           {deployment, web("", Container("readinessProbe: {httpGet: {port: 1}}")), inContainer("readinessProbe: {timeoutSeconds: 7}"), web("", "")},
		"another's strategy yields":            {deployment, web("strategy: {rollingUpdate: {maxSurge: 2}}", ""), "{spec: {strategy: {type: Recreate, rollingUpdate: null}}}", web("strategy: {rollingUpdate: {maxSurge: 2}}", "")},
		"Recreate is dropped":                  {deployment, web("strategy: {type: Recreate}", ""), "", web("", "")},
		"a StatefulSet turns to OnDelete":      {"statefulset/web", Workload("StatefulSet", "web", "", ""), "", Workload("StatefulSet", "web", "updateStrategy: {type: OnDelete}", "")},
		"a DaemonSet turns to OnDelete":        {"daemonset/web", Workload("DaemonSet", "web", "", ""), "", Workload("DaemonSet", "web", "updateStrategy: {type: OnDelete}", "")},
		"a declared false is put back":         {deployment, web("", "hostNetwork: false"), inPod("hostNetwork: true"), web("", "hostNetwork: false")},
		"a declared empty list is put back":    {deployment, web("", Container("args: []")), inContainer("args: [x]"), web("", Container("args: []"))},
		"zeros that the server defaults":       {deployment, web("", ""), "", web("", Container("imagePullPolicy: '', readinessProbe: {httpGet: {port: 1, path: ''}, timeoutSeconds: 0}"))},
		"nulls from a template":                {deployment, web("", Container("env: [{name: A, value: a}]")), "", web("", Container("env: null, resources: null")+", nodeSelector: null")},
		"the pull policy follows the tag":      {deployment, image("app:v1"), "", image("app:latest")},
		"and follows it back":                  {deployment, image("127.0.0.1:1/app"), "", image("127.0.0.1:1/app:v2")},
		"policy types follow egress":           {"networkpolicy/web", policy(""), "", policy(", egress: [{ports: [{port: 53}]}]")},
		"a field leaves an atomic list":        {deployment, web("", "tolerations: [{key: a, operator: Exists, effect: NoSchedule}]"), "", web("", "tolerations: [{key: a, operator: Exists}]")},
		"an atomic list with defaults":         {deployment, web("", ""), "", web("", "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}]}}]")},
		"the old account field alone":          {deployment, web("", "serviceAccount: a"), "", web("", "serviceAccount: b")},
		"the old account field is dropped":     {deployment, web("", "serviceAccount: a"), "", web("", "")},
		"an account leaves a CronJob":          {"cronjob/web", cron(Container("") + ", serviceAccountName: a"), "", cron(Container(""))},
		"quantities in any spelling":           {deployment, web("", ""), "", web("", Container("resources: {limits: {cpu: 0.1, memory: 1073741824}, requests: {cpu: 100u, memory: 1e6}}"))},
		"a budget swaps its bound":             {"poddisruptionbudget/web", budget("selector: {matchLabels: {a: b, c: d}}"), "{spec: {minAvailable: 1}}", budget("maxUnavailable: 1, selector: {matchLabels: {a: x, c: d}}")},
		"a backend swaps name for number":      {"ingress/web", ingress("name: http"), "", ingress("number: 80")},
		"a NodePort becomes a ClusterIP":       {service, Service("web", "type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80}]"), "", Service("web", "ports: [{port: 80}]")},
		"a LoadBalancer becomes a name":        {service, Service("web", "type: LoadBalancer, ports: [{port: 80}]"), "", Service("web", "type: ExternalName, externalName: a.test")},
		"a headless Service becomes a name":    {service, Service("web", "clusterIP: None, selector: {a: b}"), "", Service("web", "type: ExternalName, externalName: a.test")},
		"affinity is dropped":                  {service, Service("web", "sessionAffinity: ClientIP, ports: [{port: 80}]"), "", Service("web", "ports: [{port: 80}]")},
		"a family policy is dropped":           {service, Service("web", "ipFamilyPolicy: PreferDualStack, ports: [{port: 80}]"), "", Service("web", "ports: [{port: 80}]")},
		"a shadowing env entry goes":           {deployment, web("", Container("env: [{name: A, value: a}]")), inContainer("env: [{name: A, value: a}, {name: A, value: b}, {$patch: replace}]"), web("", Container("env: [{name: A, value: a}]"))},
		"a key moves to binaryData":            {"configmap/web", ConfigMap("web", "a: x"), "", object("v1", "ConfigMap", "binaryData: {a: \"eA==\\n\"}")},
		"an autoscaler goes from v1 to v2":     {"horizontalpodautoscaler/web", scaler("v1", ", targetCPUUtilizationPercentage: 10"), "", scaler("v2", "")},
		"an autoscaler goes from v2 to v1":     {"horizontalpodautoscaler/web", scaler("v2", ", behavior: {scaleUp: {stabilizationWindowSeconds: 5}}, metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 5}}}]"), "", scaler("v1", "")},
		"a template's storage class leaves":    {deployment, scratch("storageClassName: fast, "), "", scratch("")},
		"account fields that disagree":         {deployment, web("", ""), "", web("", "serviceAccount: old, serviceAccountName: new")},
		"a blank account beside the old field": {deployment, web("", "serviceAccount: a, serviceAccountName: ''"), "", web("", "serviceAccount: b, serviceAccountName: ''")},
		"affinity settings without affinity":   {service, Service("web", "ports: [{port: 1}], sessionAffinity: ClientIP"), "", Service("web", "ports: [{port: 1}], sessionAffinity: None, sessionAffinityConfig: {clientIP: {timeoutSeconds: 10}}")},
		"a traffic policy on a name":           {service, Service("web", "ports: [{port: 1}]"), "", Service("web", "type: ExternalName, externalName: a.test, internalTrafficPolicy: Cluster")},
		"an entry with a blank key":            {deployment, web("", "imagePullSecrets: [{name: ''}]"), "", web("", "imagePullSecrets: [{name: ''}, {name: a}]")},
		"an exported claim template":           {"statefulset/web", exported, "", WithMetadata(exported, "labels: {a: b}")},
		"a renumbered port is dropped":         {service, Service("web", "ports: [{name: a, port: 1}, {name: b, port: 2}]"), "{spec: {ports: [{name: a, port: 1}, {name: b, port: 3}, {$patch: replace}]}}", Service("web", "ports: [{name: a, port: 1}]")},
		"an overridden variable is dropped":    {deployment, web("", Container("env: [{name: A}]")), inContainer("env: [{name: A}, {name: A, value: b}, {$patch: replace}]"), web("", Container("env: [{name: B}]"))},
		"a field added inside an atomic list":  {"networkpolicy/web", policy(peers), "{spec: {ingress: [{from: [{podSelector: {}, namespaceSelector: {}}], ports: [{port: 80}]}]}}", policy(peers)},
		"a headless Service gains a selector":  {service, Service("web", "clusterIP: None"), "", Service("web", "clusterIP: None, selector: {a: b}")},
		"a headless Service loses it":          {service, Service("web", "clusterIP: None, selector: {a: b}"), "", Service("web", "clusterIP: None")},
		"a second family is dropped":           {service, Service("web", "clusterIP: None, ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]"), "", Service("web", "clusterIP: None, ipFamilyPolicy: SingleStack, ipFamilies: [IPv4]")},
		"a size below a thousandth":            {deployment, web("", "volumes: [{name: v, emptyDir: {sizeLimit: 100u}}]"), "", web("", "volumes: [{name: v, emptyDir: {sizeLimit: 200u}}]")},
		"a Job gains labels":                   {"job/web", job("", ""), "", WithMetadata(job("", ""), "labels: {a: b}")},
		"a controller's labels follow":         {"replicationcontroller/web", controller("a: b"), "", controller("c: d")},
		"a reference that the server trims":    {"serviceaccount/web", object("v1", "ServiceAccount", "secrets: [{name: a}]"), "", object("v1", "ServiceAccount", "secrets: [{name: a, kind: Secret, namespace: other}]")},
		"a pod's affinity has label keys":      {"pod/web", WithMetadata(keyedPod, "labels: {rev: a}"), "", WithMetadata(keyedPod, "labels: {rev: a, b: c}")},
		"a bare pod beside admission":          {"pod/web", object("v1", "Pod", "spec: {tolerations: [{key: a, operator: Exists}], automountServiceAccountToken: false, "+Container("")+"}"), "", WithMetadata(object("v1", "Pod", "spec: {tolerations: [{key: a, operator: Exists}], automountServiceAccountToken: false, "+Container("")+"}"), "labels: {a: b}")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, fresh := New(t), New(t)
			skipWithoutLabelKeys(t, s, c.first)
			s.Apply(c.first)
			if c.other != "" {
				s.Edit(c.object, c.other)
			}
			for _, item := range s.Apply(c.last).Items {
				for _, warning := range item.Change.Warnings {
					if strings.Contains(warning, "the server did not") {
						t.Error(warning)
					}
				}
			}
			fresh.Create(c.last)
			Same(t, c.object, Comparable(s.Get(c.object)), Comparable(fresh.Get(c.object)))
		})
	}
}

func TestWhatOthersAddedStays(t *testing.T) {
	t.Parallel()
	const container = "{.spec.template.spec.containers[0]"
	for name, c := range map[string]struct{ first, other, last, path, want string }{
		"a sidecar, while env leaves": {
			web("", Container("env: [{name: A, value: a}]")), inPod("$setElementOrder/containers: [{name: app}, {name: proxy}], containers: [{name: proxy, image: x}]"),
			web("", ""), "{.spec.template.spec.containers[*].name}" + container + ".env}", "app proxy",
		},
		"a label, while the last own one leaves": {
			WithMetadata(web("", ""), "labels: {mine: x}"), "{metadata: {labels: {theirs: x}}}", web("", ""), "{.metadata.labels}", `{"theirs":"x"}`,
		},
		"a finalizer, while the last own one leaves": {
			WithMetadata(web("", ""), "finalizers: [a.test/mine]"), "{metadata: {finalizers: [a.test/theirs]}}", web("", ""), "{.metadata.finalizers}", `["a.test/theirs"]`,
		},
		"an env entry in its place": {
			web("", Container("env: [{name: A}, {name: B}]")), inContainer("env: [{name: F}, {name: A}, {name: G}, {name: B}, {name: H}, {$patch: replace}]"),
			web("", Container("env: [{name: X}, {name: B}, {name: A}, {name: Z}]")), container + ".env[*].name}", "F X B G A Z H",
		},
		"a limit, while requests leave": {
			web("", Container("resources: {requests: {cpu: 1}}")), inContainer("resources: {limits: {memory: 1Gi}}"), web("", ""), container + ".resources}", `{"limits":{"memory":"1Gi"}}`,
		},
		"a security setting, while the others leave": {
			web("", Container("securityContext: {privileged: true}")), inContainer("securityContext: {runAsUser: 7}"), web("", ""), container + ".securityContext}", `{"runAsUser":7}`,
		},
		"a chosen pull policy": {
			web("", ""), inContainer("imagePullPolicy: Never"), web("", "containers: [{name: app, image: app}]"), container + ".imagePullPolicy}", "Never",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(c.first)
			s.Edit("deployment/web", c.other)
			s.Apply(c.last)
			s.Expect("deployment/web", c.path, c.want)
			s.Patch("deployment/web", types.MergePatchType, "{metadata: {finalizers: null}}")
		})
	}
}

func TestAllocationsOutliveTheirDeclaration(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Service("web", "type: NodePort, ports: [{name: a, port: 80}]"))
	const allocations = "{.spec.clusterIP} {.spec.ports[0].nodePort}"
	was := s.Field("service/web", allocations)
	ip, port, _ := strings.Cut(was, " ")
	s.Apply(Service("web", "type: NodePort, clusterIP: "+ip+", ports: [{name: a, port: 80, nodePort: "+port+"}]"))
	s.Apply(Service("web", "type: NodePort, ports: [{name: a, port: 81}]"))
	s.Expect("service/web", allocations+" {.spec.ports[*].port}", was+" 81")

	s.Apply(Service("web", "type: NodePort, ports: [{name: a, port: 81}, {name: b, port: 82, nodePort: "+port+"}]"))
	s.Expect("service/web", "{.spec.ports[1].nodePort}", port)
}

func TestTwoManagersLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	s := New(t)
	one, two := applier.FieldManager("one"), applier.FieldManager("Team Two/agent")
	s.Apply(ConfigMap("web", "a: x, b: x"), one)
	s.Apply(ConfigMap("web", "a: x, c: x, d: x"), two)
	s.Apply(ConfigMap("web", "a: x"), one)
	s.Apply(ConfigMap("web", "d: x"), two)
	s.Expect("configmap/web", "{.data}", `{"a":"x","d":"x"}`)

	s.Apply(web("", ""), one)
	s.Apply(object("apps/v1", "Deployment", "spec: {template: {spec: {containers: [{name: app, env: [{name: TRACE}]}]}}}"), two)
	s.Apply(object("apps/v1", "Deployment", "spec: {}"), two)
	s.Expect("deployment/web", "{..containers[*].image}{..containers[*].env}", Image)
}

func TestSevenThousandRandomKeysFitTheRecord(t *testing.T) {
	t.Parallel()
	s := New(t)
	keys := make([]string, 7000)
	for i := range keys {
		keys[i] = fmt.Sprintf("k%x: ''", sha256.Sum256(fmt.Append(nil, i)))
	}
	s.Apply(ConfigMap("web", strings.Join(keys, ", ")))
	s.Edit("configmap/web", "{data: {another-writers-long-key: x}}")
	s.Apply(ConfigMap("web", keys[7]))
	Same(t, "keys", len(s.Get("configmap/web").Object["data"].(map[string]any)), 2)
}

func TestAssigningTheSpecAgainWritesNothingAndKeepsOthersFields(t *testing.T) {
	t.Parallel()
	s := New(t)
	var declared appsv1.DaemonSet
	Must(t, yaml.Unmarshal([]byte(Workload("DaemonSet", "web", "", "")), &declared))
	ds := resources.NewDaemonSet("web", s.Namespace, nil)
	reconcile := func() {
		ds.Spec = *declared.Spec.DeepCopy()
		_, err := ds.Apply(t.Context(), s.Davit)
		Must(t, err)
	}
	reconcile()
	s.Edit("daemonset/web", inPod("containers: [{name: proxy, image: x}]"))
	s.Quietly(reconcile)
	s.Quietly(reconcile)
	Same(t, "containers in the value", len(ds.Spec.Template.Spec.Containers), 2)
}
