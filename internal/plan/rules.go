package plan

// rule is one decision. asks may be nil, and returns nil when it needs to know nothing.
type rule struct {
	asks    func(*Draft) Question
	decides func(*Draft)
}

// rules are applied in this order, each once. A rule may rely on all before it.
var rules = []rule{
	// Which objects are meant.
	{nil, setHooksAside},
	{askForNamespace, createNamespace},
	{askForKinds, identify},
	{nil, applyPolicyOptions},
	{nil, findAwaitedKinds},
	{nil, matchEntries},
	{askForAppliesTargets, orderApplies},
	{nil, checkQueue},
	{nil, checkForeignDeletes},
	{nil, checkSet},

	// What is there.
	{askForBatch, takeLiveObjects},
	{nil, findMembers},
	{askForSeals, findContinuedRun},
	{nil, holdOff},
	{askForJournals, carryOver},
	{nil, skipDoneReplacements},
	{askForSyncedForeigners, takeSyncedForeigners},
	{nil, followReplacedOwners},
	{askForKindsOfOwners, skip},
	{askForOwners, checkOwnersOfRevision},

	// What each apply does.
	{nil, explainSkippedHooks},
	{nil, honourSharing},
	{nil, noteAutoscalers},
	{askForHelmRecords, chooseHelmRelease},
	{askForHelmObjects, findRestOfHelmRelease},
	{nil, takeOver},
	{nil, checkAdoptions},
	{nil, findInstalled},
	{nil, findUnseenSuccesses},
	{askForPatchedJobs, runOnce},
	{nil, spareFinishedJobs},
	{nil, awaitExpiringJobs},
	{askForWrappers, takeWrappersAnswers},

	// What is deleted.
	{nil, disown},
	{nil, prune},
	{nil, giveBack},
	{nil, keepHolders},
	{nil, reportSpared},
	{askForDeletesTargets, orderDeletes},
	{askForLosses, guardData},

	// What depends on whether anything changes.
	{nil, scheduleHooks},
	{nil, resolveAfterHooks},
	{nil, followProgress},
	{nil, checkRivals},
	{askForDefinitions, checkCustomResources},
	{askForUnknownFields, checkUnknownFields},
	{nil, haltIfRefused},

	// What the set remembers, and what the executor needs.
	{nil, direct},
	{nil, explainTurns},
	{askForControllerKind, planParent},
	{askForLeftovers, warnOfLeftovers},
	{askForStrays, refuseToForgetStrays},
	{askForRevisions, limitHistory},
	{askForDamage, addRevision},
	{askForHealth, noteHealth},
	{nil, checkRollbackTarget},
	{nil, openRun},
	{nil, findIdleness},
}

// skip is for a question whose answer only leads to the next question.
func skip(*Draft) {}
