package status

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/builtin"
)

// Object is a typed or unstructured Kubernetes object. A type from k8s.io/api
// may have an empty TypeMeta, as typed clients and informers return it.
type Object interface {
	runtime.Object
	metav1.Object
}

// Rule judges objects of one kind in place of this package. It gets a copy of
// the object, and is not asked about one that is being deleted. An empty
// Status in its answer counts as Unknown. A wait takes an Error without causes
// for [ClassStalled]; to choose another grace, give a [Cause] with its [Class].
type Rule func(obj *unstructured.Unstructured, now time.Time) Report

// Judge is [Compute] with settings. The zero value is ready to use.
type Judge struct {
	// Rules replaces the judgement of the given kinds, built-in ones too.
	Rules map[schema.GroupKind]Rule
	// SkipNotReadyNodes calls a DaemonSet active once it is updated and
	// available on every node that is ready, and names the others. It needs
	// the pods and nodes in [Related], and at least one ready node.
	SkipNotReadyNodes bool
	// BasicRules judges a custom resource only by its observed generation and
	// the conditions Ready, Available, Reconciling and Stalled. Use it where the
	// rules that read other conditions, phases and counters misjudge an operator.
	BasicRules bool
	// PodReports fills in [Report.Pods] for a workload, with a report for each pod that it owns.
	PodReports bool
	// Health says when single objects are ready and when they have failed. It
	// wins over an object's annotations, and both win over Rules.
	Health map[ObjectID]Health
}

// Compute judges obj as it was at the time now. It takes time in proportion
// to the size of related.
func Compute(obj Object, related Related, now time.Time) Report {
	return Judge{}.Compute(obj, related, now)
}

// Compute is like the function [Compute], with j's settings.
func (j Judge) Compute(obj Object, related Related, now time.Time) Report {
	s := &scene{Related: related, now: now, skipNotReadyNodes: j.SkipNotReadyNodes, basicRules: j.BasicRules}
	if v := reflect.ValueOf(obj); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return s.finish(Report{Status: Unknown, Message: "there is no object to judge"})
	}
	report := s.finish(j.judge(obj, s))
	if j.PodReports {
		report.Pods, report.PodsUnread = s.podReports(obj), s.arePodsUnread()
	}
	return report
}

func (j Judge) judge(obj Object, s *scene) Report {
	kind := kindOf(obj)
	if obj.GetDeletionTimestamp() != nil {
		return s.deletion(obj, kind.GroupKind())
	}
	if declared := j.healthOf(obj, kind.GroupKind()); declared != (Health{}) {
		return byHealth(declared, obj, kind.GroupKind(), func() Report { return j.byKind(obj, kind, s) })
	}
	return j.byKind(obj, kind, s)
}

func (j Judge) byKind(obj Object, kind schema.GroupVersionKind, s *scene) Report {
	if rule, ruled := j.ruleOf(obj, kind); rule != nil {
		return s.byRule(rule, obj, ruled)
	}
	return judgeOf(kind.GroupKind())(s, obj)
}

// ruleOf finds the embedder's rule for an object. The kind of an embedder's own
// type with an empty TypeMeta is known only to the scheme that it was registered
// in, so client-go's global one is asked, for this purpose alone.
func (j Judge) ruleOf(obj Object, kind schema.GroupVersionKind) (Rule, schema.GroupVersionKind) {
	if kind.Empty() && len(j.Rules) > 0 {
		if kinds, _, err := scheme.Scheme.ObjectKinds(obj); err == nil {
			kind = kinds[0]
		}
	}
	return j.Rules[kind.GroupKind()], kind
}

// judgeFunc judges an object that is not being deleted.
type judgeFunc func(*scene, Object) Report

// judgeOf is the table of kinds.
func judgeOf(kind schema.GroupKind) judgeFunc {
	switch kind.String() {
	case "DaemonSet.apps":
		return typed((*scene).daemonSet)
	case "Deployment.apps":
		return typed((*scene).deployment)
	case "StatefulSet.apps":
		return typed((*scene).statefulSet)
	case "ReplicaSet.apps":
		return typed((*scene).replicaSet)
	case "ReplicationController":
		return typed((*scene).replicationController)
	case "Job.batch":
		return typed((*scene).job)
	case "CronJob.batch":
		return typed((*scene).cronJob)
	case "Pod":
		return typed((*scene).pod)
	case "PersistentVolumeClaim":
		return typed((*scene).claim)
	case "PersistentVolume":
		return typed((*scene).volume)
	case "Service":
		return typed((*scene).service)
	case "Namespace":
		return typed((*scene).namespace)
	case "Node":
		return untyped((*scene).basic)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return untyped((*scene).definition)
	case "APIService.apiregistration.k8s.io":
		return untyped((*scene).apiService)
	}
	if kind.Kind != "" && builtin.IsGroup(kind.Group) {
		return withoutHealth
	}
	return untyped((*scene).custom)
}

func withoutHealth(_ *scene, obj Object) Report {
	return Report{Status: Active, Message: "exists", Since: obj.GetCreationTimestamp().Time}
}

func typed[T any](judge func(*scene, *T) Report) judgeFunc {
	return func(s *scene, obj Object) Report {
		value, err := as[T](obj)
		if err != nil {
			return malformed(err)
		}
		return judge(s, value)
	}
}

func untyped(judge func(*scene, *unstructured.Unstructured) Report) judgeFunc {
	return func(s *scene, obj Object) Report {
		content, err := contentOf(obj)
		if err != nil {
			return malformed(err)
		}
		return judge(s, &unstructured.Unstructured{Object: content})
	}
}

func (s *scene) byRule(rule Rule, obj Object, kind schema.GroupVersionKind) Report {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	if err != nil {
		return malformed(err)
	}
	own := &unstructured.Unstructured{Object: content}
	own.SetGroupVersionKind(kind)
	report := rule(own, s.now)
	if report.Status == "" {
		report.Status = Unknown
	}
	report.Causes = slices.Clone(report.Causes)
	for i := range report.Causes {
		cause := &report.Causes[i]
		cause.Reason, cause.Message = oneLine(cause.Reason), oneLine(cause.Message)
		if cause.Status == "" {
			cause.Status = report.Status
		}
	}
	return report
}

func malformed(err error) Report {
	return Report{Status: Unknown, Message: fmt.Sprintf("the object is malformed: %v", err)}
}

// as returns obj as a *T, converting it unless it is one.
func as[T any](obj Object) (*T, error) {
	if value, ok := any(obj).(*T); ok {
		return value, nil
	}
	content, err := contentOf(obj)
	if err != nil {
		return nil, err
	}
	value := new(T)
	return value, runtime.DefaultUnstructuredConverter.FromUnstructured(content, value)
}

// contentOf returns obj's fields, which the caller must not change.
func contentOf(obj Object) (map[string]any, error) {
	return runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
}

// kindOf finds the kind of an object whose TypeMeta may be empty.
func kindOf(obj Object) schema.GroupVersionKind {
	if kind := obj.GetObjectKind().GroupVersionKind(); kind.Kind != "" && kind.Version != "" {
		return kind
	}
	if kinds, _, err := builtin.Scheme().ObjectKinds(obj); err == nil {
		return kinds[0]
	}
	// These two types live in modules that davit does not depend on.
	switch name := reflect.Indirect(reflect.ValueOf(obj)).Type().Name(); name {
	case "CustomResourceDefinition":
		return schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: name}
	case "APIService":
		return schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: name}
	}
	return schema.GroupVersionKind{}
}
