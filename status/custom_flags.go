package status

import (
	"slices"
	"strings"
)

// This file reads the fields that say less than a phase does. Most of them count only where nothing says that all is well.

// meaningOfFlag reads a boolean, such as "ready: false" or "failed: true".
func (r *resource) meaningOfFlag(p part, key []string, value any) meaning {
	flag, isFlag := flagOf(value)
	if len(key) > 1 && (key[0] == "is" || key[0] == "has") {
		key = key[1:]
	}
	isTop, isUndecided := p.depth == 0, r.wellBecause == "" && !r.hasCompleted()
	switch name := strings.Join(key, " "); {
	case !isFlag:
	case flag && isTop && len(key) == 1 && (meaningOf(key) > meansProgress || strings.HasSuffix(name, "ing") && isProgressWord(name)):
		return meaningOf(key)
	case flag:
	case isTop && slices.Contains([]string{"ready", "ready to use", "healthy", "available", "synced", "valid", "pass", "passed", "success"}, name):
		return meansProgress
	case isUndecided && isTop && (len(key) == 1 && isGoal(name) || lastWord(key) == "ready"):
		return meansProgress
	case isUndecided && (name == "ready" || name == "healthy"):
		return meansProgress
	}
	return meansNothing
}

// flagOf reads a boolean, which some operators write as a condition's status is written.
func flagOf(value any) (flag, isFlag bool) {
	if text, isText := value.(string); isText {
		return strings.EqualFold(text, "true"), strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	}
	flag, isFlag = value.(bool)
	return flag, isFlag
}

// isGoal reports whether every object that has a flag of this name is meant to have it set.
func isGoal(name string) bool {
	return slices.Contains([]string{
		"ok", "succeeded", "successful", "synchronized", "reconciled", "provisioned", "created", "deployed", "installed",
		"applied", "accepted", "established", "connected", "initialized",
	}, name)
}

// meaningOfRemark reads a text that is not named like a state, and may yet be the only word on the resource's health.
func (r *resource) meaningOfRemark(p part, key []string, value any) meaning {
	text, _ := value.(string)
	isInState := p.depth == 1 && !p.inList() && slices.Contains([]string{"status.state", "status.status", "status.condition"}, p.path)
	if text == "" || len(key) == 0 || r.wellBecause != "" || p.depth > 0 && !isInState {
		return meansNothing
	}
	words, isName := wordsOf(text), !strings.Contains(text, " ")
	switch name := strings.Join(key, " "); {
	case isName && hasWord(key[len(key)-1:], "stage", "condition", "progress") && !endsInOutcome(words):
		return meaningOf(words)
	case isName && (name == "reason" || name == "code" || name == "type" && isInState) && meaningOfType(words) == meansFailure:
		return meansFailure
	case name == "message" && len(words) > 0 && hasWord(words[:1], "failed", "error", "unable", "cannot", "invalid"):
		return meansFailure
	}
	return meansNothing
}
