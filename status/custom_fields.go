package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// fieldFindings reads the phases, states, errors and flags of one part of a status.
func (r *resource) fieldFindings(p part) []finding {
	var findings []finding
	for _, key := range slices.Sorted(maps.Keys(p.fields)) {
		words, path := wordsOf(key), p.path+"."+key
		if isAboutSomethingElse(words) || r.isFieldOutranked(words) {
			continue
		}
		switch value := p.fields[key]; {
		case isErrorField(words) && errorText(value) != "":
			// The last error, or a list of them, may be kept long after it is over.
			mayBeOver := words[0] == "last" || hasWord(words, "errors", "failures") || r.hasCompleted()
			if r.wellBecause == "" || p.depth == 0 && !mayBeOver {
				findings = append(findings, guess(meansFailure).of("Error", path+" is set", errorText(value)))
			}
		case isStateField(words):
			state := r.operator.stateName(value)
			if m := r.meaningOfField(p, words, state); m > meansWell {
				findings = append(findings, guess(m).of(stateReason(state), path+" is "+shorten(state), explanationIn(p.fields)))
			}
		default:
			if m := max(r.meaningOfFlag(p, words, value), r.meaningOfRemark(p, words, value)); m > meansWell {
				text, explanation := textAt(p.fields, key), explanationIn(p.fields)
				if explanation == text {
					explanation = ""
				}
				findings = append(findings, guess(m).of("NotReady", path+" is "+shorten(text), explanation))
			}
		}
	}
	return findings
}

// isStateField recognises names such as phase, state, printableStatus and health.
func isStateField(key []string) bool {
	return slices.Contains([]string{"phase", "state", "status", "health", "result", "compliant"}, lastWord(key))
}

// isErrorField recognises names such as error, errorMessage and failureReason.
func isErrorField(key []string) bool {
	if last := lastWord(key); len(key) > 1 && (last == "message" || last == "msg" || last == "reason") {
		return hasWord(key, "error", "err", "failure")
	}
	return slices.Contains([]string{"error", "errors", "failure", "failures"}, lastWord(key))
}

// errorText returns the text of an error field, which may be a string, an
// object with a message, or a list of either. A count is no text.
func errorText(value any) string {
	switch value := value.(type) {
	case string:
		if slices.Contains([]string{"none", "nil", "<nil>", "null", "false", "0"}, strings.ToLower(value)) {
			return ""
		}
		return strings.TrimSpace(value)
	case map[string]any:
		return explanationIn(value)
	case []any:
		texts := make([]string, len(value))
		for i, item := range value {
			texts[i] = errorText(item)
		}
		return join("; ", texts...)
	}
	return ""
}

// explanationIn returns the operator's own text beside a field.
func explanationIn(fields map[string]any) string {
	for _, key := range []string{"message", "phaseReason", "statusMessage", "stateMessage", "reason", "description", "details"} {
		if _, isObject := fields[key].(map[string]any); !isObject && errorText(fields[key]) != "" {
			return errorText(fields[key])
		}
	}
	return ""
}

// stateReason makes a cause's reason of a state, unless that is a sentence.
func stateReason(state string) string {
	if strings.ContainsAny(state, " \n") || len(state) > detailLimit {
		return "NotReady"
	}
	return state
}

// meaningOfField reads a state. The further down it is, the less it counts
// against what the resource says of itself as a whole.
func (r *resource) meaningOfField(p part, key []string, state string) meaning {
	m := meaningOfState(state)
	isMain := p.depth == 0 && (len(key) == 1 || len(key) == 2 && key[0] == "current")
	switch {
	case strings.EqualFold(state, "Running") && r.runsToCompletion() && !p.inList() && (isMain || r.wellState() == ""):
		return meansProgress
	case isMain && r.runsToCompletion() && !r.summary.isTrue() && slices.Contains([]string{"started", "accepted", "scheduled"}, strings.ToLower(state)):
		return meansProgress
	case strings.EqualFold(state, "Unknown") && isMain && !r.summary.isTrue():
		return meansProgress
	case p.lists > 1: // a detail of one member, which has its own state to say if that matters
		return meansNothing
	case p.depth == 0 && (isMain || m != meansProgress || !r.summary.isTrue()):
		return m
	case m == meansSuspended:
		m = meansProgress // a part that is suspended does not hold the whole
	}
	isHealth := lastWord(key) == "health" || strings.HasSuffix(p.path, ".health")
	if r.wellBecause == "" || isHealth || m == meansFailure && !p.inList() && p.depth == 1 {
		return m
	}
	return meansNothing
}

// wellState names a top-level field which says that all is well, if there is one.
func (r *resource) wellState() string {
	for _, key := range []string{"phase", "state", "status", "health"} {
		state := r.operator.stateName(r.status[key])
		if meaningOfState(state) == meansWell && (!strings.EqualFold(state, "Running") || !r.runsToCompletion()) {
			return "status." + key + " is " + shorten(state)
		}
	}
	return ""
}

// mainState returns the phase, or what stands in its place.
func (r *resource) mainState() string {
	return cmp.Or(stringAt(r.status, "phase"), stringAt(r.status, "state"), stringAt(r.status, "status"))
}

// hasCompleted reports whether the resource's work is over, so that it needs no
// ready pod, and a step that was not taken never will be.
func (r *resource) hasCompleted() bool {
	return slices.Contains([]string{"succeeded", "successful", "completed"}, strings.ToLower(r.mainState()))
}

// runsToCompletion reports whether the kind is named like a piece of work that
// ends, so that Running is not yet its goal.
func (r *resource) runsToCompletion() bool {
	words := wordsOf(r.GetKind())
	ends := slices.Contains([]string{"job", "run", "workflow", "experiment", "build", "backup", "restore", "snapshot", "migration"}, lastWord(words))
	return ends && !r.operator.keepsRunning && !hasWord(words, "cron", "scheduled", "scaled")
}

// stringAt is textAt for a field that must be a string.
func stringAt(fields map[string]any, path ...string) string {
	text, _ := valueAt(fields, path...).(string)
	return text
}
