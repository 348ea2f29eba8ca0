package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// words returns the words of a condition's type, without a domain before it.
func (c condition) words() []string { return wordsOf(c.kind[strings.LastIndex(c.kind, "/")+1:]) }

// allStale reports whether the conditions that name a generation all name an
// earlier one. One that is behind the others is merely no longer rewritten.
func allStale(conditions map[string]condition) bool {
	stale := false
	for _, c := range conditions {
		if c.current {
			return false
		}
		stale = stale || c.stale
	}
	return stale
}

func inOrder(conditions map[string]condition) []condition {
	return slices.SortedFunc(maps.Values(conditions), func(a, b condition) int { return cmp.Compare(a.kind, b.kind) })
}

// wellCondition names a condition which says that all is well, if there is one.
func (r *resource) wellCondition() string {
	for _, c := range inOrder(r.conditions) {
		if c.isTrue() && meaningOfType(c.words()) == meansWell {
			return c.kind + " is " + c.status
		}
	}
	return ""
}

// conditionFindings says what the conditions of the status, or of a part of it, object to.
func (r *resource) conditionFindings(conditions map[string]condition, isOutranked func(condition, meaning) bool) []finding {
	summary, hasSummary := summaryOf(conditions)
	var findings []finding
	for _, c := range inOrder(conditions) {
		m := r.meaningOfCondition(c, summary)
		// A summary that is not true speaks for the steps that are still to come.
		if m == meansProgress && hasSummary && !summary.isTrue() && c.kind != summary.kind && c.kind != "Reconciling" {
			continue
		}
		if m > meansWell && !isOutranked(c, m) {
			findings = append(findings, c.finding(guess(m)))
		}
	}
	return findings
}

// guess is the verdict for a meaning. Only a suspension has a class.
func guess(m meaning) verdict {
	switch m {
	case meansFailure:
		return verdict{status: Error}
	case meansSuspended:
		return verdict{Waiting, ClassHeld}
	}
	return verdict{status: Waiting}
}

// meaningOfCondition reads one condition. Its type tells which way round it is:
// Synced should be true, and Degraded or Upgrading should not.
func (r *resource) meaningOfCondition(c, summary condition) meaning {
	words := c.words()
	polarity := meaningOfType(words)
	switch {
	case c.kind == "Reconciling" && c.isTrue():
		return meansProgress
	case c.kind == "", c.stale, isAdvice(words):
		return meansNothing
	case c.kind == "Stopped" && c.isTrue():
		return meansSuspended
	case c.kind == "Running" && c.isTrue() && r.isStillRunning(c):
		return meansProgress
	case c.kind == "Created" && r.runsToCompletion() && r.isOnlyCreated():
		return meansProgress
	case meaningOf(wordsOf(c.status)) == meansFailure: // a word in place of True or False
		return meansFailure
	case polarity > meansWell:
		return r.meaningOfTrouble(c, polarity, summary)
	case c.isTrue():
		// A run that is Complete may have failed, and says so only in the reason.
		if reason := wordsOf(c.reason); polarity == meansWell && lastWord(reason) == "failed" && meaningOf(reason) == meansFailure {
			return meansFailure
		}
		return meansNothing
	}
	return r.meaningOfUnmet(c, polarity, summary)
}

// meaningOfTrouble reads a condition that should not be true.
func (r *resource) meaningOfTrouble(c condition, polarity meaning, summary condition) meaning {
	reason := meaningOf(wordsOf(c.reason))
	// Some operators list only the conditions that hold, and give them no status.
	holds := c.isTrue() || c.status == "" && polarity == meansFailure
	isProgressing := lastWord(c.words()) == "progressing"
	switch {
	case !holds && isProgressing && reason > meansProgress:
		return reason // as on a Deployment, it was paused or has given up
	case isProgressing && !c.isFalse() && isMidRollout(c):
		return meansProgress
	case !holds, r.isLeftOver(c, polarity):
		return meansNothing
	case polarity != meansProgress:
		return polarity
	case isProgressing && (reason == meansWell || reason == meansNothing && summary.kind == "Ready" && summary.isTrue()):
		return meansNothing // as on a Deployment, it stays true once the rollout is over
	case reason == meansFailure:
		return meansFailure
	}
	return meansProgress
}

// isMidRollout knows the reasons of a Deployment that has yet to finish, which operators pass on as their own.
func isMidRollout(c condition) bool {
	reason := wordsOf(c.reason)
	return hasWord(reason, "replica", "replication") && hasWord(reason, "set", "controller") && hasWord(reason, "created", "found", "updated")
}

// meaningOfUnmet reads a condition that should be true, or may be meant to, and is not.
func (r *resource) meaningOfUnmet(c condition, polarity meaning, summary condition) meaning {
	words := c.words()
	reason := max(meaningOf(wordsOf(c.reason)), meansProgress)
	switch {
	case c.kind == summary.kind:
		return reason
	case c.status == "":
		return meansNothing
	case isEssential(words) && (c.isFalse() || !summary.isTrue()):
		return reason
	case c.isFalse() && blamesFailure(c) && !r.isVouchedFor() && !r.hasCompleted() && !r.isLeftOver(c, polarity):
		return meansFailure
	case c.isFalse() && r.wellBecause == "" && meaningOf(wordsOf(c.reason)) > meansWell && (c.kind == "Active" || isAchievement(words)):
		return reason
	case summary.isTrue() && (summary.kind == "Ready" || polarity != meansWell):
		return meansNothing
	case reason == meansFailure && (polarity == meansWell || c.isFalse() && isAchievement(words)):
		return meansFailure
	case summary.isTrue(), isOptional(c, words), r.hasCompleted():
		return meansNothing
	case polarity == meansWell && (c.isFalse() || r.wellState() == ""):
		return reason
	case r.wellBecause == "" && c.isFalse() && isAchievement(words) && !r.hasTrueCondition():
		return meansProgress
	}
	return meansNothing
}

// blamesFailure reports whether a condition's reason says that an attempt has failed. Whatever its type, that is no good news.
func blamesFailure(c condition) bool {
	reason := wordsOf(c.reason)
	isOver := endsInOutcome(reason) || hasWord(reason, "recovered", "cleared")
	return hasWord(reason, "failed", "failure", "error", "invalid") && meaningOf(reason) == meansFailure && !isOver
}

// isOnlyCreated reports whether all that is known of a job is that it was made.
func (r *resource) isOnlyCreated() bool {
	isJob := hasWord([]string{lastWord(wordsOf(r.GetKind()))}, "job", "run")
	return isJob && len(r.conditions) == 1 && r.mainState() == ""
}

func (r *resource) hasTrueCondition() bool {
	return slices.ContainsFunc(inOrder(r.conditions), condition.isTrue)
}

// isEssential reports whether a condition must be true even of an object that is
// Ready or Available, since those may describe what ran before the last change.
func isEssential(words []string) bool {
	if len(words) == 1 && hasWord(words, "ready", "available", "valid", "succeeded", "uptodate") {
		return true
	}
	return hasWord(words, "synced", "synchronized", "healthy", "reconciled", "accepted", "admitted", "programmed", "refs") ||
		slices.Equal(words, []string{"reconcile", "success"})
}

// isOptional reports whether a condition is false in good health too: on an
// object that is idle or finished, or for a feature that is not in use.
func isOptional(c condition, words []string) bool {
	isOffer := lastWord(words) == "available" && hasWord(words, "update", "updates", "upgrade", "version")
	return hasWord(words, "active", "running") || isOffer || isSwitchedOff(c)
}

// isSwitchedOff reports whether a condition's reason says that its feature is not in use.
func isSwitchedOff(c condition) bool {
	reason := wordsOf(c.reason)
	return hasWord(reason, "disabled", "skipped", "unmanaged") || hasWord(reason, "not", "no") && hasWord(reason, "required", "needed", "requested", "enabled", "applicable")
}

// isAchievement reports whether a type that no list knows reads like something
// to be reached, as "Advertised" and "Discoverable" do.
func isAchievement(words []string) bool {
	last := lastWord(words)
	mayBeFalse := slices.Contains([]string{
		"limited", "detected", "throttled", "disabled", "deleted", "drifted", "stopped", "required", "needed", "ignored",
		"enabled", "allowed", "changed", "modified", "triggered",
	}, last)
	return !mayBeFalse && (strings.HasSuffix(last, "ed") || strings.HasSuffix(last, "able"))
}

// isAdvice reports whether a condition informs and does not judge.
func isAdvice(words []string) bool {
	return hasWord(words, "warning", "warnings", "advisory", "deprecated")
}

// isStillRunning reports whether a true condition Running tells of unfinished
// work. The many operators that are built with the Operator SDK for Ansible use
// it for a reconciliation, and keep it true with the reason Successful afterwards.
func (r *resource) isStillRunning(c condition) bool {
	if c.reason == "Running" && strings.Contains(strings.ToLower(c.message), "reconcil") {
		return true
	}
	return r.runsToCompletion() && c.reason != "Successful" && !r.hasCompleted() && !r.conditions["Succeeded"].isTrue()
}

// isLeftOver reports whether the object became ready after a trouble began.
// Some operators never take a condition back, and keep the list as a history.
// A degradation or a suspension, though, can last through a change of Ready.
func (r *resource) isLeftOver(c condition, polarity meaning) bool {
	if polarity == meansSuspended || hasWord(c.words(), "degraded") || c.current || c.since.IsZero() {
		return false
	}
	state := r.mainState()
	for _, later := range r.conditions {
		isPresentState := strings.EqualFold(later.kind, state) && meaningOfState(state) == meansWell
		isRecovery := later.kind == "Ready" || r.wellState() != "" && meaningOfType(later.words()) == meansWell && r.isAboutWhole(later.words())
		if later.isTrue() && (isRecovery && later.since.After(c.since) || isPresentState && !later.since.Before(c.since)) {
			return true
		}
	}
	return false
}
