package status

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/hold"
)

// custom judges a custom resource by the habits that operators share.
//
// These rules guess, so their findings have no class and never end a wait. The
// exceptions are the condition Stalled, a suspension, and a row of operators.go.
func (s *scene) custom(obj *unstructured.Unstructured) Report {
	basic := s.basic(obj)
	if s.basicRules || basic.Status == Error {
		return basic
	}
	r := s.newResource(obj)
	if report, decided := r.operator.decide(r); decided {
		return report
	}
	// A suspended controller does not observe the generation that suspends it.
	if f, suspended := suspendedBySpec(obj); suspended {
		return explain("", f)
	}
	if r.summary.isTrue() && r.summary.current { // Some controllers forget the status's own generation.
		if basic = s.byAgreedConditions(obj); basic.Status == Error {
			return basic
		}
	} else if basic.Status != Active && (statusIsBehind(obj) || r.summary.stale) {
		return basic
	}
	report := r.byGuesses(basic)
	if basic.Status == Active && r.contradictsOperator(report) {
		report.SettledBy = "condition=" + r.summary.kind
	}
	return report
}

// byGuesses returns what the habits object to, or else the report of the basic rules.
func (r *resource) byGuesses(basic Report) Report {
	if r.summary.stale || allStale(r.conditions) || r.isBehindElsewhere() {
		return explain("", notFinished())
	}
	if findings := r.findings(); len(findings) > 0 {
		report := explain("", findings...)
		if r.operator.pausedIsActive && findings[0].class == ClassHeld {
			report.Status, report.Causes = Active, nil
		}
		return report
	}
	if basic.Status == Active && r.summary.kind == "" && r.wellBecause != "" {
		basic.Message = r.wellBecause
	}
	return basic
}

// resource is a custom resource, with what several rules need to know of it.
type resource struct {
	*unstructured.Unstructured
	scene      *scene
	operator   operator
	status     map[string]any
	conditions map[string]condition
	// summary is Ready, or else Available. It is the zero value if both are absent.
	summary condition
	// wellBecause is a condition or top-level field that says that all is well.
	// Where there is one, the details further down count for less.
	wellBecause string
}

func (s *scene) newResource(obj *unstructured.Unstructured) *resource {
	r := &resource{Unstructured: obj, scene: s, status: mapAt(obj.Object, "status")}
	r.conditions = conditionsIn(r.status, obj.GetGeneration())
	if !s.withoutOperators {
		r.operator = operatorOf(obj)
	}
	r.summary, _ = summaryOf(r.conditions)
	r.wellBecause = join(", ", r.wellCondition(), r.wellState())
	return r
}

// findings applies every rule, and keeps what is worth telling.
func (r *resource) findings() []finding {
	findings := r.conditionFindings(r.conditions, r.isOutranked)
	if !r.isVouchedFor() {
		findings = r.withParts(findings)
	}
	held := filter(findings, func(f finding) bool { return f.class == ClassHeld })
	switch {
	case len(held) > 0 && (slices.ContainsFunc(findings, isFailure) || resumedBySpec(r.Unstructured)):
		for i := range findings {
			findings[i].class = ""
		}
	case len(held) > 0:
		return held[:1] // whatever else is not ready follows from the suspension
	case len(findings) == 0:
		return slices.Concat(r.unreported(), r.heldUpdate())
	}
	return findings
}

// withParts adds what the fields of the status and its parts object to. Once the
// whole is known not to be ready, the states of its many members or steps only
// repeat that, and a step that failed may well be tried again.
func (r *resource) withParts(findings []finding) []finding {
	wholeObjects := false
	for _, p := range r.parts() {
		if p.depth > 0 && r.isPlainlyWell() {
			break
		}
		findings = append(findings, r.partConditionFindings(p)...)
		if isMember := p.inList() || p.depth > 1; !isMember || !wholeObjects {
			findings = slices.Concat(findings, r.fieldFindings(p), r.counterFindings(p), containerFindings(p))
		}
		wholeObjects = wholeObjects || p.depth == 0 && len(findings) > 0
	}
	return findings
}

func isFailure(f finding) bool { return f.status == Error }

// unreported finds a resource whose controller has yet to say anything of its health.
func (r *resource) unreported() []finding {
	if _, has := r.conditions[r.operator.awaits]; r.operator.awaits != "" && !has {
		return []finding{progress("NotObserved", "the controller has not reported the condition "+r.operator.awaits+" yet")}
	}
	for _, value := range r.status {
		if !isBlank(value) {
			return nil
		}
	}
	hasEmptyList := slices.ContainsFunc([]string{"conditions", "parents", "ancestors"}, func(key string) bool { return r.status[key] != nil })
	promised := r.scene.declaresStatus(r.Unstructured, "phase", "state", "health", "ready", "readyToUse", "parents", "ancestors")
	if hasEmptyList || promised {
		return []finding{notReported(r.Unstructured)}
	}
	return nil
}

// isBlank reports whether a field holds what a Go type writes before anyone has set it.
func isBlank(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == int64(0) || value == float64(0)
}

func suspendedBySpec(obj *unstructured.Unstructured) (finding, bool) {
	for _, path := range hold.Switches() {
		if valueAt(obj.Object, path...) == true {
			return outdated("Suspended", strings.Join(path, ".")+" is true", true), true
		}
	}
	return finding{}, false
}

// resumedBySpec reports whether the spec says not to be suspended. A status
// that says otherwise is then out of date, or tells of a pause that will pass.
func resumedBySpec(obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(hold.Switches(), func(path []string) bool { return valueAt(obj.Object, path...) == false })
}
