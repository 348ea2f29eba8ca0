package apply_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	. "github.com/davit-k8s/davit/test/story"
)

// dice picks the parts of a manifest. Two manifests from the same few parts differ as an edit would.
type dice struct{ *rand.Rand }

func (d dice) one(choices ...string) string { return choices[d.IntN(len(choices))] }

// maybe returns "name: choice", or nothing.
func (d dice) maybe(name string, choices ...string) string {
	if choice := d.one(choices...); d.IntN(3) > 0 {
		return name + ": " + choice
	}
	return ""
}

// some returns a random subset in a random order.
func (d dice) some(entries ...string) string {
	d.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	return all(entries[:d.IntN(len(entries)+1)]...)
}

func all(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(p string) bool { return p == "" }), ", ")
}

func (d dice) env(name string) string {
	return "{name: " + name + ", " + d.one("value: a", "value: ''", "valueFrom: {fieldRef: {fieldPath: spec.nodeName}}", "valueFrom: {secretKeyRef: {name: s, key: k}}") + "}"
}

func (d dice) container(name string, main bool) string {
	parts := []string{
		"name: " + name, "image: " + d.one("'app:v1'", "'app:v2'", "'app:latest'", "app"),
		d.maybe("imagePullPolicy", "Never", "Always"),
		d.maybe("args", "["+d.some("a", "b", "c")+"]"),
		d.maybe("env", "["+d.some(d.env("A"), d.env("B"), d.env("C"), d.env("A"))+"]"),
		d.maybe("resources", "{}", "{requests: {cpu: 0.5}}", "{limits: {cpu: 1000m, memory: 1024Mi}, requests: {memory: 1Gi}}"),
		d.maybe("securityContext", "{}", "{privileged: false}", "{runAsUser: 0, capabilities: {drop: [ALL]}}",
			"{seccompProfile: {type: RuntimeDefault}}", "{seccompProfile: {type: Localhost, localhostProfile: p}}"),
		d.maybe("volumeMounts", "["+d.some("{name: always, mountPath: /a, "+d.one("subPath: x", "subPathExpr: x", "readOnly: false")+"}", "{name: always, mountPath: /b}")+"]"),
	}
	if main {
		parts = append(parts,
			d.maybe("ports", "["+d.some("{containerPort: 53}", "{containerPort: 53, protocol: UDP}", "{name: http, containerPort: "+d.one("80", "81")+"}")+"]"),
			d.maybe("readinessProbe", "{httpGet: {port: 80}}", "{tcpSocket: {port: 80}, periodSeconds: 3}", "{exec: {command: [x]}}", "{grpc: {port: 1}}"),
			d.maybe("lifecycle", "{preStop: {exec: {command: [x]}}}", "{preStop: {httpGet: {port: 1}}, postStart: {exec: {command: [x]}}}"))
	}
	return "{" + all(parts...) + "}"
}

func (d dice) workload(kind string) string {
	source := func() string {
		return d.one("emptyDir: {}", "hostPath: {path: /x}", "configMap: {name: c}", "secret: {secretName: s, defaultMode: 256}", "downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}")
	}
	pod := all(
		"containers: ["+all(d.container("app", true), d.some(d.container("aux", false)))+"]",
		"volumes: ["+all("{name: always, "+source()+"}", d.some("{name: a, "+source()+"}", "{name: b}"))+"]",
		d.maybe("initContainers", "["+d.some(d.container("one", false), d.container("two", false))+"]"),
		d.maybe("serviceAccountName", "a", "b"), d.maybe("hostPID", "true", "false"),
		d.maybe("nodeSelector", "{"+d.some("a: x", "b: x")+"}"),
		d.maybe("tolerations", "["+d.some("{operator: Exists}", "{key: a, effect: NoSchedule}", "{key: a}")+"]"),
		d.maybe("imagePullSecrets", "["+d.some("{name: a}", "{name: b}")+"]"),
		d.maybe("securityContext", "{}", "{fsGroup: 1}", "{runAsNonRoot: true, sysctls: [{name: a.b, value: '1'}]}"),
	)
	spec := map[string]string{
		"Deployment":  all(d.maybe("revisionHistoryLimit", "0", "2"), d.maybe("strategy", "{type: Recreate}", "{rollingUpdate: {maxSurge: 1}}", "{type: RollingUpdate, rollingUpdate: {maxUnavailable: 50%}}")),
		"DaemonSet":   d.maybe("updateStrategy", "{type: OnDelete}", "{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", "{type: RollingUpdate}"),
		"StatefulSet": all(d.maybe("revisionHistoryLimit", "0", "2"), d.maybe("updateStrategy", "{type: OnDelete}", "{type: RollingUpdate, rollingUpdate: {partition: 1}}")),
	}[kind]
	return Workload(kind, "web", all(spec, d.maybe("minReadySeconds", "0", "5")), pod)
}

func (d dice) service() string {
	port := func(name, number string) string {
		return "{" + all("name: "+name, "port: "+number, d.maybe("targetPort", "8080", "http", "0")) + "}"
	}
	return Service("web", all(
		"ports: ["+all(port("http", d.one("80", "81")), d.some(port("tcp", "53"), port("udp", "53, protocol: UDP")))+"]",
		d.one("", "type: ClusterIP", "type: NodePort", "type: NodePort, externalTrafficPolicy: Local", "type: LoadBalancer, externalTrafficPolicy: Local", "type: LoadBalancer, loadBalancerSourceRanges: [127.0.0.0/8]"),
		d.one("", "sessionAffinity: ClientIP", "sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}"),
		d.maybe("selector", "{"+d.some("a: x", "b: x")+"}"), d.maybe("publishNotReadyAddresses", "true", "false"),
		d.maybe("internalTrafficPolicy", "Local"), d.maybe("ipFamilyPolicy", "PreferDualStack"),
	))
}

// addition is a patch by another writer that adds only things named "theirs".
func (d dice) addition(kind string) string {
	if kind == "Service" {
		return d.one("{metadata: {labels: {theirs: x}}}", "{spec: {selector: {theirs: x}}}", "{spec: {ports: [{name: theirs, port: 999}]}}")
	}
	return d.one("{metadata: {labels: {theirs: x}, annotations: {theirs: x}}}", "{spec: {template: {metadata: {annotations: {theirs: x}}}}}",
		inPod("containers: [{name: theirs, image: x}]"), inPod("initContainers: [{name: theirs-init, image: x}]"), inPod("nodeSelector: {theirs: x}"),
		inPod("volumes: [{name: theirs, emptyDir: {}}]"), inPod("imagePullSecrets: [{name: theirs}]"))
}

// canonical moves the other writer's list entries to the end: where they stand depends on when they came.
func canonical(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for name := range v {
			v[name] = canonical(v[name])
		}
	case []any:
		isTheirs := func(entry any) int {
			if fields, _ := entry.(map[string]any); strings.HasPrefix(fmt.Sprint(fields["name"]), "theirs") {
				return 1
			}
			return 0
		}
		slices.SortStableFunc(v, func(a, b any) int { return isTheirs(a) - isTheirs(b) })
	}
	return v
}

func TestRandomEditsEqualAFreshCreatePlusTheOtherWriter(t *testing.T) {
	t.Parallel()
	for seed := range uint64(16) {
		kind := []string{"Deployment", "DaemonSet", "StatefulSet", "Service"}[seed%4]
		t.Run(fmt.Sprint(kind, " seed ", seed), func(t *testing.T) {
			t.Parallel()
			d, s := dice{rand.New(rand.NewPCG(seed, 1))}, New(t)
			object, twin := strings.ToLower(kind)+"/web", strings.ToLower(kind)+"/twin"
			var additions []string
			for range 10 {
				declared := d.service()
				if kind != "Service" {
					declared = d.workload(kind)
				}
				if kind == "StatefulSet" && !s.ServerAtLeast("1.34") { // An old server lets no update change that field.
					declared = regexp.MustCompile(`revisionHistoryLimit: \d`).ReplaceAllString(declared, "revisionHistoryLimit: 10")
				}
				declared = WithMetadata(declared, all(d.maybe("labels", "{"+d.some("a: x", "b: x")+"}"), "annotations: {"+d.some("a: x")+"}"))
				s.Apply(declared)

				s.Create(strings.Replace(declared, "name: web", "name: twin", 1))
				for _, addition := range additions {
					s.Edit(twin, addition)
				}
				want := Comparable(s.Get(twin))
				Must(t, unstructured.SetNestedField(want, "web", "metadata", "name"))
				unstructured.RemoveNestedField(want, "metadata", "finalizers")
				if Same(t, "after "+declared, canonical(Comparable(s.Get(object))), canonical(want)); t.Failed() {
					return
				}
				s.Remove(twin)

				if addition := d.addition(kind); !slices.Contains(additions, addition) {
					additions = append(additions, addition)
					s.Edit(object, addition)
				}
			}
		})
	}
}
