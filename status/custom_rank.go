package status

import (
	"slices"
	"strings"
)

// This file ranks the evidence. An operator's plain word for the whole resource beats a guess
// from one of its parts, and only another word for the whole can contradict it.

// isPlainlyWell reports whether the operator says of the whole resource that it is well.
func (r *resource) isPlainlyWell() bool {
	if r.summary.kind != "" {
		return r.summary.isTrue()
	}
	return r.hasPlainState() || r.status["ready"] == true || slices.ContainsFunc(inOrder(r.conditions), r.isPlainCondition)
}

// isPlainCondition recognises a true condition that stands in for Ready, such as Succeeded, or ClusterReady on a Cluster.
func (r *resource) isPlainCondition(c condition) bool {
	return c.isTrue() && !c.stale && (isVerdict(c.kind) || strings.EqualFold(c.kind, r.GetKind()+"Ready"))
}

// isVerdict reports whether a word says that the goal is reached. One such as Running or Created says less.
func isVerdict(word string) bool {
	return slices.Contains([]string{"ready", "healthy", "available", "succeeded", "success", "successful", "complete", "completed"}, strings.ToLower(word))
}

func (r *resource) hasPlainState() bool { return isVerdict(r.mainState()) }

// isSettled reports whether the condition Ready and the phase agree that the work is done.
func (r *resource) isSettled() bool { return r.isReady() && r.hasPlainState() }

func (r *resource) isReady() bool { return r.summary.kind == "Ready" && r.summary.isTrue() }

// isVouchedFor reports whether the controller calls this very generation Ready.
// That is its considered verdict, and no phase, counter or part overrules it.
func (r *resource) isVouchedFor() bool { return r.isReady() && r.summary.current }

// contradictsOperator reports whether a report rests on guesses alone, against the operator's word for this generation.
func (r *resource) contradictsOperator(report Report) bool {
	isGuess := report.Status != Active && !slices.ContainsFunc(report.Causes, hasClass)
	return isGuess && r.summary.isTrue() && isOfPresentSpec(r.Unstructured, r.summary)
}

// isOutranked reports whether the word for the whole overrules what a condition would mean.
func (r *resource) isOutranked(c condition, m meaning) bool {
	switch words := c.words(); {
	case m == meansSuspended, c.kind == "Reconciling", c.kind == r.summary.kind:
		return false
	case r.isPlainlyWell():
		return !r.isAboutWhole(words) || c.isTrue() && m == meansProgress && r.isSettled()
	default:
		return r.wellState() != "" && isLogEntry(words) || r.wellBecause != "" && isSwitchedOff(c) && !r.isAboutWhole(words)
	}
}

// isFieldOutranked reports whether the word for the whole overrules a field that is about a feature, such as metricsStatus.
func (r *resource) isFieldOutranked(key []string) bool {
	return r.isPlainlyWell() && !r.isAboutWhole(key)
}

// isLogEntry reports whether a condition records that a step began, and so stays true after it.
func isLogEntry(words []string) bool {
	return slices.Contains([]string{"started", "initiated", "requested", "triggered"}, lastWord(words))
}

// isAboutWhole reports whether a condition's type or a field's name names no feature of the resource.
// "Degraded" and "ReconcileFailed" name none, and "MetricsAvailable" does.
func (r *resource) isAboutWhole(words []string) bool {
	kind := wordsOf(r.GetKind())
	return !slices.ContainsFunc(words, func(word string) bool {
		return meaningOf([]string{word}) == meansNothing && !isGeneralWord(word) && !slices.Contains(kind, word)
	})
}

// isGeneralWord reports whether a word could be said of any resource: of its spec, its pods or the work on them.
func isGeneralWord(word string) bool {
	switch word {
	case "not", "no", "non", "has", "is", "in", "out", "up", "down", "all", "last", "occurred",
		"spec", "config", "configuration", "resource", "resources", "refs", "cluster",
		"replica", "replicas", "pod", "pods", "node", "nodes", "deployment", "workload",
		"reconcile", "reconciliation", "operation", "async", "apply", "install", "update", "upgrade", "rollout", "release", "restart", "validation",
		"phase", "state", "status", "health", "result", "pass", "current", "overall", "message", "msg", "reason", "to", "use":
		return true
	}
	return false
}
