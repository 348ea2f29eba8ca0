package status

import (
	"slices"
	"strings"
	"unicode"
)

// This file holds the words that operators use in condition types, reasons and
// phases. Names are read word by word, so "UpdateFailed", "UPDATE_FAILED" and
// "update failed" mean the same.

// meaning is what a name says about an object. A graver meaning is greater.
type meaning int

const (
	meansNothing meaning = iota
	meansWell
	meansProgress
	meansSuspended
	meansFailure
)

// isFailureWord reports whether a word names something that went wrong.
func isFailureWord(word string) bool {
	switch word {
	case "fail", "fails", "failed", "failing", "failure", "failures", "err", "error", "errors", "errored", "erroneous",
		"degraded", "unhealthy", "invalid", "rejected", "denied", "refused", "forbidden", "unauthorized", "aborted",
		"canceled", "cancelled", "stalled", "stuck", "broken", "crash", "crashed", "crashing", "backoff", "fatal",
		"critical", "red", "faulted", "faulty", "lost", "dead", "unreachable", "unrecoverable", "unschedulable",
		"unsuccessful", "unsupported", "unable", "cannot", "misconfigured", "misconfiguration", "corrupt", "corrupted",
		"conflict", "conflicts", "conflicted", "orphan", "orphaned", "exceeded", "timeout", "timedout", "expired",
		"revoked", "noncompliant", "incompatible", "terminal", "exception", "violation", "violations", "mismatch", "fallback",
		"evicted", "killed", "oomkilled", "outofmemory", "bad", "impaired", "abnormal", "insufficient", "exhausted", "declined",
		"malformed", "unprocessable", "irreconcilable", "rolledback":
		return true
	}
	return false
}

// isSuspensionWord reports whether a word says that work was halted on purpose.
func isSuspensionWord(word string) bool {
	switch word {
	case "paused", "suspended", "hibernated", "hibernation":
		return true
	}
	return false
}

// isProgressWord reports whether a word says that the object is not there yet.
func isProgressWord(word string) bool {
	switch word {
	case "pending", "waiting", "awaiting", "queued", "progress", "progressing", "inprogress", "reconciling", "creating",
		"updating", "upgrading", "installing", "initializing", "initialising", "provisioning", "deploying", "starting",
		"restarting", "stopping", "deleting", "terminating", "scaling", "resizing", "rolling", "migrating", "restoring",
		"recovering", "issuing", "applying", "processing", "bootstrapping", "remediating", "retrying",
		"rebalancing", "replacing", "draining", "preparing", "configuring", "connecting", "resuming", "uninstalling", "unstable",
		"unavailable", "unready", "unsynced", "unresolved", "unbound", "uninitialized", "incomplete", "outdated",
		"missing", "blocked", "offline", "disconnected":
		return true
	}
	return false
}

// isWellWord reports whether a word names a state that an object should reach.
func isWellWord(word string) bool {
	switch word {
	case "ready", "available", "healthy", "synced", "sync", "synchronized", "reconciled", "accepted", "admitted",
		"programmed", "resolved", "valid", "validated", "verified", "established", "installed", "deployed", "applied",
		"provisioned", "configured", "initialized", "bootstrapped", "created", "updated", "uptodate", "bound", "attached",
		"connected", "registered", "launched", "scheduled", "issued", "promoted", "released", "succeeded", "success",
		"successful", "successfully", "complete", "completed", "done", "finished", "passed", "compliant", "ok", "green",
		"online", "stable", "exists", "found", "running", "active":
		return true
	}
	return false
}

// wordsOf splits a name at capitals and at whatever is not a letter, and
// returns the words in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if !unicode.IsLetter(r) {
			r = ' '
		} else if startsWord(runes, i) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	// These phrases mean something else than their words do.
	text := " " + strings.Join(strings.Fields(spaced.String()), " ") + " "
	for _, phrase := range [...][2]string{
		{" up to date ", " uptodate "}, {" out of sync ", " unsynced "}, {" out of date ", " outdated "},
		{" back off ", " backoff "}, {" timed out ", " timedout "}, {" non compliant ", " noncompliant "},
		{" un healthy ", " unhealthy "}, {" fail over ", " failover "}, {" failing over ", " recovering "},
		{" scaling limited ", " limited "}, {" auto scaling ", " autoscaling "}, {" rolled back ", " rolledback "},
		{" out of memory ", " outofmemory "},
	} {
		text = strings.ReplaceAll(text, phrase[0], phrase[1])
	}
	return strings.Fields(text)
}

// startsWord finds the capitals that begin "Synced" in "remoteSynced" and in "DNSSynced".
func startsWord(runes []rune, i int) bool {
	if i == 0 || !unicode.IsUpper(runes[i]) {
		return false
	}
	return unicode.IsLower(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1])
}

func lastWord(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func hasWord(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

// meaningOf returns the gravest meaning among a name's words. A negation turns
// the words after it around: "NotReady" is progress, and "NoErrors" is well.
func meaningOf(words []string) meaning {
	gravest, negated := meansNothing, false
	for _, word := range words {
		m := meansNothing
		switch {
		case word == "not", word == "no", word == "non", word == "without":
			negated = true
		case isFailureWord(word):
			m = meansFailure
		case isSuspensionWord(word):
			m = meansSuspended
		case isProgressWord(word):
			m = meansProgress
		case isWellWord(word):
			m = meansWell
		}
		if negated && m == meansWell {
			m = meansProgress
		} else if negated && m != meansNothing {
			m = meansWell
		}
		gravest = max(gravest, m)
	}
	return gravest
}

// endsInOutcome reports whether a name's last word overrules those before it, as
// in "ProvisioningSucceeded" and "FailureDomainsReady", but not "WaitingForReady".
func endsInOutcome(words []string) bool {
	last := lastWord(words)
	isOutcome := isWellWord(last) && !slices.Contains([]string{"found", "exists", "running", "sync"}, last)
	return isOutcome && !hasWord(words, "not", "no", "non", "for", "to", "until", "but")
}

// meaningOfType reads a condition's type, and so tells what it means when true.
func meaningOfType(words []string) meaning {
	switch {
	case endsInOutcome(words):
		return meansWell
	case slices.Contains([]string{"enabled", "allowed", "supported"}, lastWord(words)):
		return meansNothing
	}
	return meaningOf(words)
}

// meaningOfState reads the value of a phase or state. Such a value describes
// the object itself, so more words count than in a condition's type: any verb
// in -ing is taken for work under way, unless objects stay in it for good.
func meaningOfState(value string) meaning {
	// What follows the first clause is a message, as in "ERROR, no such key".
	if end := strings.IndexAny(value, ",:;(\n"); end > 0 {
		value = value[:end]
	}
	words := wordsOf(value)
	m := meaningOf(words)
	switch {
	case m > meansProgress:
		return m
	case isShortOfWell(words):
		return meansProgress
	case endsInOutcome(words):
		return meansWell
	case m == meansNothing && len(words) >= sentenceLength:
		return meansProgress
	case m == meansNothing && hasWord(words, "new", "init", "submitted", "requested", "wait", "waits", "needs"):
		return meansProgress
	case len(words) > 0 && (isPassingActivity(words[0]) || m == meansNothing && isPassingActivity(lastWord(words))):
		return meansProgress
	}
	return m
}

// isShortOfWell reports whether a state says that the object does not serve as it should, without naming a failure.
func isShortOfWell(words []string) bool {
	if hasWord(words, "yellow", "warn", "stopped", "down", "partial", "partially", "inconclusive") || hasWord(words, "no") && hasWord(words, "quorum") {
		return true
	}
	if len(words) == 1 {
		return hasWord(words, "warning", "inactive", "terminated", "deleted", "uninstalled", "maintenance", "upgrade", "bootstrap")
	}
	needsSomeone := hasWord(words, "requires", "required") && hasWord(words, "action", "approval", "intervention", "attention")
	return needsSomeone && !hasWord(words, "no", "not") || lastWord(words) == "full" && hasWord(words, "storage", "disk")
}

// sentenceLength is the number of words from which a state is a sentence. An
// operator that writes one without a word of success is explaining a trouble.
const sentenceLength = 4

func isPassingActivity(word string) bool {
	switch word {
	case "running", "serving", "listening", "watching", "streaming", "replicating", "working", "passing", "existing",
		"monitoring", "enforcing", "following", "leading", "sleeping", "accepting", "nothing", "everything":
		return false
	}
	return len(word) > len("-ing") && strings.HasSuffix(word, "ing")
}
