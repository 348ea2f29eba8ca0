package schema

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// This file has the rules that hold for one kind alone, although other kinds share its Go types.

func kindRules() []kindRule {
	return slices.Concat(extensionRules(), storageRules(), podRules(), signingRequestRules(), []kindRule{
		{untyped, "spec.replicas", withRules(FieldRules{Keep: KeepCount})},
		// The server gives a Job its default completions, and not a template of one.
		{"Job.batch", "spec", func(f *Field) {
			f.Derived = []Derived{{"completions", defaultCompletions}, {"podReplacementPolicy", defaultReplacementPolicy}}
		}},
		{"Job.batch", "", func(f *Field) { f.LabelsFrom = []string{"spec", "template", "metadata", "labels"} }},
		{"ReplicationController", "", func(f *Field) { f.LabelsFrom = []string{"spec", "template", "metadata", "labels"} }},
		// This is the one list of resources that the server does not round.
		{"RuntimeClass.node.k8s.io", "overhead.podFixed.*", func(f *Field) { f.Rounded = false }},
		{"Namespace", "metadata.labels", func(f *Field) {
			name := *f.Elem
			name.Defaulted = true
			f.Fields = map[string]*Field{"kubernetes.io/metadata.name": &name}
		}},
		// The server keeps only the name of each reference.
		{"ServiceAccount", "secrets.*", eachMember(withRules(FieldRules{Ignored: true}),
			"apiVersion", "kind", "namespace", "uid", "resourceVersion", "fieldPath")},
	})
}

func withRules(rules FieldRules) func(*Field) { return func(f *Field) { f.FieldRules = rules } }

// eachMember makes one edit to several members of a struct.
func eachMember(edit func(*Field), names ...string) func(*Field) {
	return func(f *Field) {
		for _, name := range names {
			*f = *override(f, []string{name}, edit)
		}
	}
}

// extensionRules covers the two built-in kinds whose types are not in k8s.io/api.
func extensionRules() []kindRule {
	const crd, apiService = "CustomResourceDefinition.apiextensions.k8s.io", "APIService.apiregistration.k8s.io"
	return []kindRule{
		{apiService, "spec.caBundle", withRules(caBundle())},
		{apiService, "spec.service.port", withRules(FieldRules{Default: int64(443)})},
		{crd, "spec.names", eachMember(withRules(FieldRules{Defaulted: true}), "singular", "listKind")},
		{crd, "spec.conversion.strategy", withRules(FieldRules{Default: "None"})},
		{crd, "spec.conversion.webhook.clientConfig.service.port", withRules(FieldRules{Default: int64(443)})},
		{crd, "spec.conversion.webhook.clientConfig.caBundle", withRules(caBundle())},
		{crd, "spec.conversion.webhook.clientConfig", func(f *Field) { f.Exclusive = [][]string{{"url", "service"}} }},
		{crd, "spec.conversion.webhook", func(f *Field) { f.Whole = true }},
		{crd, "spec.conversion", func(f *Field) {
			f.Default = tree.Object{}
			f.Modes = []Mode{{Field: "strategy", Member: "webhook", Allows: "Webhook", Default: "None"}}
		}},
	}
}

func storageRules() []kindRule {
	return []kindRule{
		// These hold for a claim, and not for a template of one.
		{"PersistentVolumeClaim", "spec.storageClassName", withRules(FieldRules{Keep: KeepAlways})},
		{"PersistentVolumeClaim", "spec.volumeName", withRules(FieldRules{Keep: KeepAlways, Defaulted: true})},
		{"PersistentVolumeClaim", "spec.resources.requests.storage", withRules(FieldRules{GrowsOnly: true})},
		{"StatefulSet.apps", "spec.volumeClaimTemplates.*", eachMember(withRules(FieldRules{Ignored: true}), "apiVersion", "kind", "status")},
		// The volume controller adds the UID of the claim that it binds. No claim of another name has that UID.
		{"PersistentVolume", "spec.claimRef", func(f *Field) {
			f.Resolved = []Resolved{{Fields: []string{"uid", "resourceVersion"}, From: []string{"namespace", "name"}}}
		}},
	}
}

// podRules covers what the server, admission and the scheduler write on a pod, and never on a template.
func podRules() []kindRule {
	// A pod's image can change and its pull policy cannot.
	fixedPullPolicy := func(f *Field) { f.Derived = nil }
	rules := []kindRule{
		{"Pod", "spec.tolerations", withRules(FieldRules{Key: &Key{Fields: []string{"key", "value", "effect"}, Unordered: true}})},
		{"Pod", "spec.nodeName", withRules(FieldRules{Keep: KeepAlways, Defaulted: true})},
		{"Pod", "spec", eachMember(withRules(FieldRules{Defaulted: true}), "serviceAccountName", "priorityClassName")},
		{"Pod", "spec.containers.*", fixedPullPolicy},
		{"Pod", "spec.initContainers.*", fixedPullPolicy},
		// On the host's network, a port is its own host port.
		{"Pod", "spec.containers.*.ports.*.hostPort", withRules(FieldRules{Defaulted: true})},
		{"Pod", "spec.initContainers.*.ports.*.hostPort", withRules(FieldRules{Defaulted: true})},
	}
	// The server turns each of a term's matchLabelKeys into one more expression of its selector.
	for _, term := range podTerms() {
		rules = append(rules, kindRule{"Pod", term + ".labelSelector.matchExpressions", withRules(FieldRules{Appended: true, Defaulted: true})})
	}
	return rules
}

// podTerms lists the places in a pod that may have matchLabelKeys.
func podTerms() []string {
	terms := []string{"spec.topologySpreadConstraints.*"}
	for _, affinity := range []string{"spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"} {
		terms = append(terms,
			affinity+".requiredDuringSchedulingIgnoredDuringExecution.*",
			affinity+".preferredDuringSchedulingIgnoredDuringExecution.*.podAffinityTerm")
	}
	return terms
}

// signingRequestRules covers the one kind whose whole spec the server silently puts back on every update.
func signingRequestRules() []kindRule {
	const request = "CertificateSigningRequest.certificates.k8s.io"
	return []kindRule{
		{request, "spec", eachMember(withRules(FieldRules{CreateOnly: true}), "request", "signerName", "usages", "expirationSeconds")},
		{request, "spec", eachMember(withRules(FieldRules{Ignored: true}), "username", "uid", "groups", "extra")},
	}
}

// defaultCompletions is 1 for a Job that states no parallelism, which the server then sets to 1 as well.
func defaultCompletions(spec tree.Object) any {
	if spec["parallelism"] == nil || spec["parallelism"] == int64(1) {
		return int64(1)
	}
	return nil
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
