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
	{nil, findPart},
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
	{nil, refusePartBesideOpenRun},
	{nil, holdOff},
	{askForJournals, carryOver},
	{nil, skipDoneReplacements},
	{askForJudgedForeigners, takeJudgedForeigners},
	{nil, followReplacedOwners},
	{askForKindsOfOwners, skip},
	{askForOwners, checkOwnersOfRevision},

	// What each apply does.
	{nil, explainSkippedHooks},
	{nil, honourSharing},
	{nil, spareForwardOnly},
	{nil, noteAutoscalers},
	{askForHelmRecords, chooseHelmRelease},
	{askForHelmObjects, skip},
	{askForRecordsOfRelease, findRestOfHelmRelease},
	{askForRecordsElsewhere, refuseToMoveRelease},
	{nil, takeOver},
	{nil, takeFromSources},
	{nil, findInstalled},
	{nil, findUnseenSuccesses},
	{askForPatchedJobs, runOnce},
	{nil, spareFinishedJobs},
	{nil, awaitExpiringJobs},
	{nil, spareUnrecordedReleases},
	{nil, refuseToUndoMoreThanOpenRun},
	{askForWrappers, takeWrappersAnswers},

	// What is deleted.
	{nil, disown},
	{nil, prune},
	{nil, keepRest},
	{askForRetiredRecords, retireHelmRecords},
	{nil, checkEmptied},
	{nil, dropAliases},
	{nil, findSetOfTeardown},
	{nil, protect},
	{nil, giveBack},
	{nil, spareAdopted},
	{nil, keepHolders},
	{askForContents, keepContainersOfOthers},
	{nil, reportSpared},
	{askForDeletesTargets, orderDeletes},
	{askForLosses, guardData},
	{nil, keepWhatTemplatesUse},
	{askForPods, keepWhatPodsUse},
	{nil, deleteBeforeOperators},
	{nil, awaitPodsOfDeleted},
	{nil, setRestAside},
	{nil, releaseKept},

	// What depends on whether anything changes.
	{askForSealOfHooks, findChangedHooks},
	{nil, refusePartWithOtherHooks},
	{askForNoOps, acceptNoOps},
	{nil, scheduleHooks},
	{nil, resolveAfterHooks},
	{nil, followProgress},
	{nil, restartForSettings},
	{nil, refuseToRecreateKept},
	{nil, refuseToReplaceShared},
	{nil, checkAdoptions},
	{nil, checkRivals},
	{nil, guardHelmSecrets},
	{askForObjectsOfNarrowedKinds, guardSchemas},
	{askForDefinitions, checkCustomResources},
	{askForUnknownFields, checkUnknownFields},
	{nil, haltIfRefused},

	// What the set remembers, and what the executor needs.
	{askForRestartedPods, countStarts},
	{nil, recallBefore},
	{askForOldFailures, findOldFailures},
	{nil, direct},
	{nil, explainTurns},
	{askForControllerKind, planParent},
	{askForFormerHooks, storeHooks},
	{askForLeftovers, warnOfLeftovers},
	{askForStrays, refuseToForgetStrays},
	{askForRevisions, limitHistory},
	{askForCurrentRevision, makeRevision},
	{askForDamage, addRevision},
	{askForHealth, noteHealth},
	{nil, checkRollbackTarget},
	{nil, openRun},
	{nil, findIdleness},

	// What is found out before the first write.
	{askForRights, skip},
	{askForDenials, checkRights},
	{nil, planTrials},
	{nil, passOnPredictions},
}

// skip is for a question whose answer only leads to the next question.
func skip(*Draft) {}
