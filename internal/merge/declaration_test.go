package merge_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// In each row davit applies first, the server fills in defaults, another writer makes the object
// theirs, and davit applies last. The two steps in the middle are left out where they are empty.
func TestThreeWayMerge(t *testing.T) {
	const spread = "topologySpreadConstraints: [{topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchExpressions: [{key: a, operator: Exists}"
	const affinity = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: z, labelSelector: {matchExpressions: [{key: a, operator: Exists}"
	const appended = ", {key: rev, operator: In, values: [x]}"
	for name, c := range map[string]struct {
		kind                                 kind
		first, defaulted, theirs, last, want string
	}{
		"a dropped value goes, though edited":  {inContainer, "image: a, workingDir: a", "", "image: a, workingDir: b", "image: a", "image: a"},
		"another's value stays":                {inContainer, "image: a", "", "image: a, tty: true", "image: b", "image: b, tty: true"},
		"drift is put back":                    {inContainer, "image: a, args: [x]", "", "image: b, args: [x, z]", "image: a, args: [x]", "image: a, args: [x]"},
		"the last own entry leaves":            {inContainer, "env: [{name: A}]", "", "env: [{name: A}, {name: F}]", "image: a", "image: a, env: [{name: F}]"},
		"entries fill their places in order":   {inContainer, "env: [{name: A}, {name: B}]", "", "env: [{name: A}, {name: F}, {name: B}]", "env: [{name: B}, {name: C}, {name: A}]", "env: [{name: B}, {name: C}, {name: F}, {name: A}]"},
		"a port is found by its name":          {inContainer, "ports: [{name: a, containerPort: 1}]", "", "ports: [{name: a, containerPort: 2}]", "ports: [{name: a, containerPort: 1}]", "ports: [{name: a, containerPort: 1}]"},
		"the other arm goes":                   {inContainer, "env: [{name: A}]", "", "env: [{name: A, value: x}]", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]"},
		"a probe goes whole":                   {inContainer, "image: a, startupProbe: {exec: {}}", "", "image: a, startupProbe: {exec: {}, periodSeconds: 7}", "image: a", "image: a"},
		"a security context goes by member":    {inContainer, "securityContext: {privileged: true}", "", "securityContext: {privileged: true, runAsUser: 7}", "image: a", "image: a, securityContext: {runAsUser: 7}"},
		"a pull policy follows the tag":        {inContainer, "image: 'a:1'", "image: 'a:1', imagePullPolicy: IfNotPresent", "", "image: a", "image: a"},
		"a chosen pull policy stays":           {inContainer, "image: 'a:1'", "", "image: 'a:1', imagePullPolicy: Never", "image: a", "image: a, imagePullPolicy: Never"},
		"a resource is rounded":                {inContainer, "resources: {limits: {cpu: 100u}}", "resources: {limits: {cpu: 1m}}", "", "resources: {limits: {cpu: 200u}}", "resources: {limits: {cpu: 1m}}"},
		"no other quantity is":                 {inTemplate, "volumes: [{name: v, emptyDir: {sizeLimit: 100u}}]", "", "", "volumes: [{name: v, emptyDir: {sizeLimit: 200u}}]", "volumes: [{name: v, emptyDir: {sizeLimit: 200u}}]"},
		"a mirror goes with its field":         {inTemplate, "hostname: a, serviceAccountName: a", "hostname: a, serviceAccountName: a, serviceAccount: a", "", "hostname: a", "hostname: a"},
		"a field leaves an atomic list":        {inTemplate, "tolerations: [{key: a, effect: NoSchedule}]", "", "", "tolerations: [{key: a}]", "tolerations: [{key: a}]"},
		"a field added there is drift":         {inTemplate, "tolerations: [{key: a}]", "", "tolerations: [{key: a, effect: NoSchedule}]", "tolerations: [{key: a}]", "tolerations: [{key: a}]"},
		"a pod's selector is appended to":      {inPod, spread + "]}}]", spread + appended + "]}}]", "", spread + "]}}]", spread + appended + "]}}]"},
		"also inside an atomic list":           {inPod, affinity + "]}}]}}", affinity + appended + "]}}]}}", "", affinity + "]}}]}}", affinity + appended + "]}}]}}"},
		"and a template's is not":              {inTemplate, spread + "]}}]", "", spread + appended + "]}}]", spread + "]}}]", spread + "]}}]"},
		"a left mode's parameters go":          {inDeployment, "paused: true", "paused: true, strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}", "", "strategy: {type: Recreate}", "strategy: {type: Recreate}"},
		"a default of completions goes":        {inJob, "suspend: true", "suspend: true, completions: 1, parallelism: 1", "", "parallelism: 3", "parallelism: 3"},
		"allocations stay":                     {inService, "clusterIP: 127.0.0.9, ports: [{port: 1, nodePort: 9}]", "", "", "ports: [{port: 1}]", "clusterIP: 127.0.0.9, ports: [{port: 1, nodePort: 9}]"},
		"a second family is no drift":          {inService, "ipFamilies: [IPv4]", "ipFamilies: [IPv4, IPv6]", "", "ipFamilies: [IPv4]", "ipFamilies: [IPv4, IPv6]"},
		"a family policy follows the selector": {inService, "clusterIP: None", "clusterIP: None, clusterIPs: [None], ipFamilyPolicy: RequireDualStack", "", "clusterIP: None, selector: {a: b}", "clusterIP: None, clusterIPs: [None], selector: {a: b}, ipFamilyPolicy: SingleStack"},
		"a renamed reference loses its UID":    {inVolume, "claimRef: {name: a}", "", "claimRef: {name: a, uid: u, resourceVersion: '1'}", "claimRef: {name: b}", "claimRef: {name: b}"},
		"another change leaves it":             {inVolume, "claimRef: {name: a}", "", "claimRef: {name: a, uid: u}", "claimRef: {name: a, kind: K}", "claimRef: {name: a, kind: K, uid: u}"},
		"a claim that another grew stays":      {inClaim, "storage: 1Gi", "", "storage: 2Gi", "storage: 1Gi", "storage: 2Gi"},
		"and can grow further":                 {inClaim, "storage: 1Gi", "", "storage: 2Gi", "storage: 3Gi", "storage: 3Gi"},
		"shrinking one's own is sent":          {inClaim, "storage: 2Gi", "", "", "storage: 1Gi", "storage: 1Gi"},
		"another's finalizer stays":            {inMetadata, "finalizers: [a/own]", "", "finalizers: [a/own, a/theirs]", "labels: {a: b}", "labels: {a: b}, finalizers: [a/theirs]"},
		"an untyped object takes its defaults": {inCustom, "a: 1, b: {c: 1}", "a: 1, b: {c: 1, default: 1}", "", "a: 1", "a: 1"},
		"and leaves another's member":          {inCustom, "a: 1, b: {c: 1}", "", "a: 1, b: {c: 1, theirs: 1}", "a: 1", "a: 1, b: {theirs: 1}"},
		"defaults in an untyped list stay":     {inCustom, "l: [{a: 1}]", "l: [{a: 1, default: 1}]", "", "l: [{a: 1}]", "l: [{a: 1, default: 1}]"},
		"a default stands for a declared null": {inCustom, "a: null", "a: 1", "", "a: null", "a: 1"},
	} {
		t.Run(name, func(t *testing.T) {
			o := &object{t: t, kind: c.kind}
			o.apply(c.first, merge.Options{})
			if c.defaulted != "" {
				o.set(c.defaulted, "davit")
			}
			if c.theirs != "" {
				o.set(c.theirs, "other")
			}
			o.apply(c.last, merge.Options{})
			o.expect(c.want)
		})
	}
}

func TestDroppedReplicasStay(t *testing.T) {
	const gadget kind = "{apiVersion: a.test/v1, kind: Gadget, metadata: {name: x}, %s}"
	for name, c := range map[string]struct {
		kind              kind
		first, last, want string
	}{
		"several":                   {inDeployment, "replicas: 4", "paused: true", "replicas: 4, paused: true"},
		"none":                      {inDeployment, "replicas: 0", "paused: true", "replicas: 0, paused: true"},
		"in a custom resource":      {gadget, "spec: {replicas: 4, a: b}", "spec: {a: c}", "spec: {replicas: 4, a: c}"},
		"with the spec around them": {gadget, "spec: {replicas: 4, a: b}", "a: c", "spec: {replicas: 4}, a: c"},
		"but not a list":            {gadget, "spec: {replicas: [east], a: b}", "spec: {a: c}", "spec: {a: c}"},
	} {
		t.Run(name, func(t *testing.T) {
			o := &object{t: t, kind: c.kind}
			o.apply(c.first, merge.Options{})
			o.apply(c.last, merge.Options{})
			o.expect(c.want)
		})
	}
}

func TestAGrownQuantityIsReported(t *testing.T) {
	o := &object{t: t, kind: inClaim}
	o.apply("storage: 1Gi", merge.Options{})
	o.set("storage: 2Gi", "other")
	same(t, "grown", o.apply("storage: 1Gi", merge.Options{}).Grown, []string{"spec.resources.requests.storage"})
}

func TestLabelsCopiedFromATemplateGoStale(t *testing.T) {
	const controller kind = "{apiVersion: v1, kind: ReplicationController, %s}"
	template := func(labels string) string { return ", spec: {template: {metadata: {labels: {" + labels + "}}}}" }
	for last, want := range map[string]string{
		"metadata: {name: x}" + template("a: b"):                 "metadata: {name: x, labels: {a: b}}" + template("a: b"),
		"metadata: {name: x}" + template("a: c"):                 "metadata: {name: x}" + template("a: c"),
		"metadata: {name: x, labels: {c: d}}" + template("a: b"): "metadata: {name: x, labels: {c: d}}" + template("a: b"),
	} {
		o := &object{t: t, kind: controller}
		o.apply("metadata: {name: x}"+template("a: b"), merge.Options{})
		o.set("metadata: {name: x, labels: {a: b}}"+template("a: b"), "davit")
		o.apply(last, merge.Options{})
		o.expect(want)
	}
}

func TestChangesThatTheServerWouldIgnoreAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind        kind
		first, last string
		want        []string
	}{
		{inService, "clusterIP: None", "selector: {a: b}", []string{"spec.clusterIP"}},
		{inRequest, "request: YQ==, usages: [a], expirationSeconds: 600", "request: Yg==, usages: [a]", []string{"spec.expirationSeconds", "spec.request"}},
		{inRequest, "request: YQ==", "request: YQ==, username: someone, usages: []", nil},
	} {
		o := &object{t: t, kind: c.kind}
		o.apply(c.first, merge.Options{})
		_, err := o.declare(c.last).Merge(o.live, merge.Options{})
		var got []string
		if fixed, ok := errors.AsType[*merge.FixedError](err); ok {
			got = fixed.Fields
		}
		same(t, c.last, got, c.want)
	}
}

func TestWhatWasDeclaredBefore(t *testing.T) {
	const applied = `{"apiVersion":"apps/v1","kind":"Deployment","spec":{"paused":true}}`
	second := merge.Declare(inDeployment.parse(t, "paused: true"), "second").Fresh()
	for name, c := range map[string]struct {
		annotations tree.Object
		stays       bool
		err         string
	}{
		"nothing is known":            {nil, true, ""},
		"kubectl's annotation":        {tree.Object{schema.LastApplied: applied}, false, ""},
		"which a record has outdated": {tree.Object{schema.LastApplied: applied, record.Key("davit"): `{"v":1,"fields":{}}`}, true, ""},
		"another manager declares it": {tree.Object{record.Key("davit"): tree.Annotation(second, record.Key("second")), record.Key("second"): tree.Annotation(second, record.Key("second"))}, true, ""},
		"the record is damaged":       {tree.Object{record.Key("davit"): "{"}, false, "damaged"},
	} {
		live := tree.With(inDeployment.parse(t, "paused: true"), c.annotations, "metadata", "annotations")
		result, err := merge.Declare(inDeployment.parse(t, "replicas: 1"), "davit").Merge(live, merge.Options{})
		if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: %v", name, err)
		}
		same(t, name, tree.At(result.Target, "spec", "paused") != nil, c.stays)
	}
}
