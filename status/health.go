package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/health"
)

// Health says when an object is ready and when it has failed, in the syntax of "kubectl wait --for":
// "condition=Synced", "condition=Degraded=False" or "jsonpath={.status.phase}=Running". It is the Go form of the
// annotations davit-k8s.github.io/ready and davit-k8s.github.io/failed.
//
// A field may hold several tests, with a comma or a new line between them. An object is ready when it passes all
// of Ready, and has failed when it passes any of Failed.
//
// If a field is empty, the object's annotation decides in its place, and without that the rules of the object's
// kind do.
type Health struct {
	Ready, Failed string
}

// ObjectID says which objects a [Health] is for. An empty Namespace stands for
// every namespace, and an empty Name for every object of the kind.
type ObjectID struct {
	Group, Kind, Namespace, Name string
}

// healthOf returns what was declared of obj's health, most specific first.
func (j Judge) healthOf(obj Object, kind schema.GroupKind) Health {
	var declared Health
	fallBackOn := func(h Health) {
		declared = Health{cmp.Or(declared.Ready, h.Ready), cmp.Or(declared.Failed, h.Failed)}
	}
	for _, name := range []string{obj.GetName(), ""} {
		fallBackOn(j.Health[ObjectID{kind.Group, kind.Kind, obj.GetNamespace(), name}])
		fallBackOn(j.Health[ObjectID{kind.Group, kind.Kind, "", name}])
	}
	// A Deployment's annotations are copied to its ReplicaSets, and are not about those.
	if kind.String() != "ReplicaSet.apps" || metav1.GetControllerOfNoCopy(obj) == nil {
		annotations := obj.GetAnnotations()
		fallBackOn(Health{annotations[health.ReadyAnnotation], annotations[health.FailedAnnotation]})
	}
	return declared
}

// byHealth judges an object by declared tests, and asks byRules for the rest.
func byHealth(declared Health, obj Object, kind schema.GroupKind, byRules func() Report) Report {
	ready, failed, err := health.Parse(declared.Ready, declared.Failed)
	if err != nil {
		return explain("", verdict{Unknown, ClassFailed}.of("InvalidHealth", "", err.Error()))
	}
	content, err := contentOf(obj)
	if err != nil {
		return malformed(err)
	}
	subject := tested{&unstructured.Unstructured{Object: content}, kind.String() == "Secret"}
	if failures := subject.failures(failed); len(failures) > 0 {
		return explain("", failures...)
	}
	if ready == nil {
		return byRules()
	}
	results := make([]testResult, len(ready))
	for i, test := range ready {
		results[i] = subject.run(test)
	}
	unmet := filter(results, func(r testResult) bool { return !r.passedByAll || r.stale })
	if len(unmet) == 0 {
		return activeBy(results)
	}
	// With no test for failure, the rules still say what has gone wrong or is held.
	if failed == nil {
		if report := byRules(); slices.ContainsFunc(report.Causes, hasClass) && report.Status != Active {
			report.Message = join("; ", unmet[0].what, report.Message)
			return report
		}
	}
	return awaiting(unmet)
}

// activeBy is the report of an object that has passed all its tests for ready.
func activeBy(results []testResult) Report {
	report := Report{Status: Active}
	for _, result := range results {
		report.Message = join("; ", report.Message, join(": ", result.what, shorten(result.condition.message)))
		if result.condition.since.After(report.Since) {
			report.Since = result.condition.since
		}
	}
	return report
}

// awaiting is the report of an object that has yet to pass some tests for ready.
func awaiting(unmet []testResult) Report {
	findings := make([]finding, len(unmet))
	for i, result := range unmet {
		if findings[i] = result.finding(verdict{status: Waiting}, "NotReady"); result.stale {
			findings[i] = notFinished()
		}
	}
	return explain("", findings...)
}

func hasClass(c Cause) bool { return c.Class != "" }

// tested is an object that declared tests are run on.
type tested struct {
	*unstructured.Unstructured
	isSecret bool
}

// testResult is the outcome of one test. A path can lead to several values: an
// object is ready when all of them pass, and has failed when any does.
type testResult struct {
	passedByAll, passedByAny bool
	// stale is true if the status describes an earlier generation.
	stale     bool
	what      string
	condition condition // the zero value for a test of a path
}

func (r testResult) finding(v verdict, reason string) finding {
	f := v.of(cmp.Or(r.condition.reason, reason), r.what, r.condition.message)
	f.since = r.condition.since
	return f
}

func (t tested) failures(tests []health.Test) []finding {
	var findings []finding
	for _, test := range tests {
		if result := t.run(test); result.passedByAny && !result.stale {
			findings = append(findings, result.finding(t.failureVerdict(result), "Failed"))
		}
	}
	return findings
}

// failureVerdict ends a wait at once only if the failure is known to be of the
// present spec. Otherwise the controller gets a grace in which to take it back.
func (t tested) failureVerdict(result testResult) verdict {
	if isOfPresentSpec(t.Unstructured, result.condition) {
		return verdict{Error, ClassFailed}
	}
	return verdict{Error, ClassStalled}
}

func (t tested) run(test health.Test) testResult {
	switch {
	case test.Condition != "":
		return t.runCondition(test)
	case test.Path != "":
		return t.runPath(test)
	}
	return testResult{passedByAll: true, what: "exists"}
}

func (t tested) runCondition(test health.Test) testResult {
	result := testResult{what: "there is no condition " + test.Condition + " yet", stale: statusIsBehind(t.Unstructured)}
	for _, c := range inOrder(conditionsIn(mapAt(t.Object, "status"), t.GetGeneration())) {
		if strings.EqualFold(c.kind, test.Condition) {
			passed := strings.EqualFold(c.status, test.Value)
			result.passedByAll, result.passedByAny, result.condition = passed, passed, c
			// Some controllers advance the status's own generation only on success.
			result.stale = c.stale || result.stale && !c.current
			result.what = c.kind + " is " + cmp.Or(c.status, "Unknown")
		}
	}
	return result
}

func (t tested) runPath(test health.Test) testResult {
	name := strings.TrimSuffix(strings.TrimPrefix(test.Path, "{."), "}")
	result := testResult{what: name + " is not set", stale: statusIsBehind(t.Unstructured)}
	values, err := test.Find(t.Object)
	if err != nil && !t.isSecret {
		result.what += " (" + shorten(err.Error()) + ")"
	}
	if len(values) == 0 || err != nil {
		return result
	}
	texts := make([]string, len(values))
	result.passedByAll = true
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
		passed := test.Value == "" || strings.TrimSpace(texts[i]) == strings.TrimSpace(test.Value)
		result.passedByAll, result.passedByAny = result.passedByAll && passed, result.passedByAny || passed
	}
	switch {
	case test.Value == "" && (t.isSecret || !isScalar(values[0])):
		result.what = name + " is set"
	case t.isSecret && result.passedByAny:
		result.what = name + " has the given value"
	case t.isSecret:
		result.what = name + " does not have the given value"
	case result.passedByAny:
		result.what = name + " is " + shorten(some(texts))
	default:
		result.what = name + " is " + shorten(some(texts)) + ", not " + test.Value
	}
	return result
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}
