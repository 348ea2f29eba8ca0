package status

import (
	"cmp"
	"fmt"
	"strings"
)

// containerFindings reads the state of a container that an operator has copied from its pod.
func containerFindings(p part) []finding {
	found := func(m meaning, state map[string]any, what string) []finding {
		return []finding{guess(m).of(stateReason(cmp.Or(stringAt(state, "reason"), "NotReady")), p.path+what, stringAt(state, "message"))}
	}
	if waiting := mapAt(p.fields, "waiting"); stringAt(waiting, "reason") != "" {
		return found(max(meaningOf(wordsOf(stringAt(waiting, "reason"))), meansProgress), waiting, " is waiting")
	}
	terminated := mapAt(p.fields, "terminated")
	code, hasExited := numberAt(terminated, "exitCode")
	hasFailed := code != 0 || meaningOf(wordsOf(stringAt(terminated, "reason"))) == meansFailure
	if hasExited && hasFailed && !isEarlierAttempt(p) {
		return found(meansFailure, terminated, fmt.Sprintf(" is terminated with code %d", code))
	}
	return nil
}

func isEarlierAttempt(p part) bool {
	return hasWord(wordsOf(p.path[strings.LastIndex(p.path, ".")+1:]), "last")
}
