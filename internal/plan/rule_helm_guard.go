package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file refuses a take-over from Helm whose manifests show that they were rendered without the cluster, or for another namespace.

// guardHelmSecrets keeps a password that a chart looks up from being replaced by a new random one.
func guardHelmSecrets(d *Draft) {
	if len(d.helm.sizes) == 0 || d.IsRenderedInCluster && d.helm.release == d.namesake() || d.AllowDataLoss || d.plan.Continues {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return s.ID.Is("Secret") && s.Live != nil && !s.IsRepeat }) {
		var after tree.Object
		switch isHelms := marks.ReleaseOf(s.Live).Has(s.Live); {
		case (s.isApply() && isHelms || s.Verb == RunHook) && d.predict(s).err == nil:
			after = d.predict(s).Object
		case s.Verb != Prune || !isHelms:
			continue
		}
		before := tree.Map(s.Live, "data")
		lost := where(slices.Sorted(maps.Keys(before)), func(key string) bool { return before[key] != "" && before[key] != tree.At(after, "data", key) })
		if len(lost) > 0 {
			d.refuse(s, fmt.Errorf("%w: the take-over would change or drop the value of %s, which a chart that is rendered without the cluster cannot look up; --chart renders it with the cluster and with the values of the release that has the set's name",
				errkind.ErrHoldsData, errkind.SomeOf(lost)))
		}
	}
}

// askForRecordsElsewhere looks for the release that a first run may have meant, where it has found none to take the place of.
func askForRecordsElsewhere(d *Draft) Question {
	createsSomething := d.has(func(s *subject) bool { return s.isApply() && s.Live == nil && s.ID.Namespace != "" })
	if !d.takesOverFromHelm() || !d.hasSet() || d.facts.Set.Exists() || !createsSomething || d.helm.release.Name != "" || len(d.facts.HelmRecords) > 0 {
		return nil
	}
	for release := range d.helm.sizes {
		if len(d.helm.sizes) == 1 && release.Namespace != d.Set.Namespace {
			return AskHelmRecords(release)
		}
	}
	if len(d.helm.sizes) > 0 || !d.namesake().IsValid() {
		return nil
	}
	return AskHelmRecords{Name: d.Set.Name}
}

// refuseToMoveRelease finds an object that the run would create beside one of that name which runs in the release's own namespace.
func refuseToMoveRelease(d *Draft) {
	running := map[meta.ID]marks.Release{} // by an ID without its namespace
	note := func(id meta.ID, release marks.Release) {
		if id.Namespace == release.Namespace && d.applied[id] == nil {
			id.Namespace = ""
			running[id] = release
		}
	}
	for id := range d.helm.rest {
		note(id, d.helm.release)
	}
	for _, helmRecord := range latestRecords(d) {
		for _, obj := range marks.RecordedObjects(helmRecord) {
			id := meta.IDOf(obj)
			id.Namespace = cmp.Or(id.Namespace, tree.Namespace(helmRecord))
			note(id, marks.ReleaseOfRecord(helmRecord))
		}
	}
	for _, s := range d.where(func(s *subject) bool { return s.isApply() && s.Live == nil && s.ID.Namespace != "" }) {
		if release, runsElsewhere := running[meta.ID{Group: s.ID.Group, Kind: s.ID.Kind, Name: s.ID.Name}]; runsElsewhere && release.IsValid() {
			d.halt(s, errkind.NotValid("the take-over would move it here from Helm release %s; --chart with -n %s renders the chart for that namespace", release, release.Namespace))
			return
		}
	}
}
