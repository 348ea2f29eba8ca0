package plan

import (
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file takes a release out of Helm's hands once a set has taken its place, so that helm uninstall cannot delete it.

// latestRecords returns those of Helm's records that say what a release deploys now.
func latestRecords(d *Draft) []tree.Object {
	return where(d.facts.HelmRecords, func(helmRecord tree.Object) bool { return !marks.IsSuperseded(helmRecord) })
}

// releaseOfOpenRun returns the release that an open run was taking over, whose marks that run may have removed. It may be zero.
func releaseOfOpenRun(d *Draft) marks.Release {
	for _, changes := range changesOf(d, d.runs().Open...) {
		if release := marks.ReleaseOfRecord(changes[0].Before); release.IsValid() && changes[0].Deletes {
			return release
		}
	}
	return marks.Release{}
}

func recordsToRetire(d *Draft) []tree.Object {
	return where(d.facts.HelmRecords, func(helmRecord tree.Object) bool {
		return d.helm.release.Name != "" && marks.ReleaseOfRecord(helmRecord) == d.helm.release && d.applied[meta.IDOf(helmRecord)] == nil
	})
}

func secretRef(obj tree.Object) meta.Ref {
	return meta.MustBuiltin("", "Secret").Ref(tree.Namespace(obj), tree.Name(obj))
}

func askForRetiredRecords(d *Draft) Question {
	var refs AskObjects
	for _, helmRecord := range recordsToRetire(d) {
		refs = append(refs, secretRef(marks.Retired(helmRecord)))
	}
	return unlessEmpty(refs)
}

// retireHelmRecords copies each record and deletes the original. Both are writes like any other, so an undo puts the record back.
func retireHelmRecords(d *Draft) {
	for _, helmRecord := range recordsToRetire(d) {
		retired := marks.Retired(helmRecord)
		ref := secretRef(retired)
		kept := newSubject(Declaration{ID: ref.ID(), Verb: Apply, Content: Content{Intent: retired}}, NotQueued)
		kept.Kind, kept.Live, kept.WasRead, kept.isImplied = ref.Kind, d.facts.Objects[ref].Object, d.facts.Objects[ref].Err == nil, true
		kept.Reason, d.subjects = "it keeps Helm's record, where Helm does not look", append(d.subjects, kept)
		d.add(Delete, helmRecord, ref.Kind).Reason = "the set takes the place of Helm release " + d.helm.release.String()
	}
}
