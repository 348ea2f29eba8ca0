package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// helmTakeOver is what a run that takes over from Helm has decided about releases.
type helmTakeOver struct {
	// release is the one whose place the set takes. It is zero if there is none, or if that would be a guess.
	release marks.Release
	// sizes counts the run's objects that belong to each release.
	sizes map[marks.Release]int
	// rest holds the objects of release that davit has not adopted.
	rest map[meta.ID]tree.Object
}

func (r *Request) takesOverFromHelm() bool {
	return slices.Contains(r.TakeOver, marks.Helm) && !r.DeleteSet
}

func (r *Request) namesake() marks.Release {
	return marks.Release{Namespace: r.Set.Namespace, Name: r.Set.Name}
}

func askForHelmRecords(d *Draft) Question {
	isOfNamesake := func(s *subject) bool { return s.isApply() && d.namesake().Has(s.Live) }
	if !d.takesOverFromHelm() || !d.hasSet() || d.has(isOfNamesake) || !d.namesake().IsValid() {
		return nil
	}
	return AskHelmRecords(d.namesake())
}

// chooseHelmRelease chooses the release whose rest is pruned. One stray object must never cost another application its release.
func chooseHelmRelease(d *Draft) {
	if !d.takesOverFromHelm() {
		return
	}
	d.helm.sizes = map[marks.Release]int{}
	atHome := map[marks.Release]int{} // An object in another namespace may be a restored copy, whose release lives on.
	for _, s := range d.applied {
		if release := marks.ReleaseOf(s.Live); release.Has(s.Live) {
			if d.helm.sizes[release]++; s.ID.Namespace == release.Namespace || s.ID.Namespace == "" {
				atHome[release]++
			}
		}
	}
	if !d.hasSet() || d.isPart {
		return
	}
	if d.helm.release = releaseOfOpenRun(d); d.helm.release.Name != "" {
		return
	}
	if d.helm.sizes[d.namesake()] > 0 || slices.ContainsFunc(latestRecords(d), d.sharesObjectWith) {
		d.helm.release = d.namesake()
		return
	}
	if len(d.facts.HelmRecords) > 0 {
		d.advise("nothing of Helm release %s is pruned: it has the set's name, but no object in common with the batch", d.namesake())
	}
	for release, size := range atHome {
		// An older set may hold a stray object that an earlier take-over passed by, so half is enough only for a new one.
		holdsMost := 2*size > len(d.applied) || 2*size == len(d.applied) && !d.facts.Set.Exists()
		if len(d.helm.sizes) == 1 && holdsMost {
			d.helm.release = release
		}
	}
}

// sharesObjectWith reports whether a record of Helm's names an object of the run that exists.
// That is how to know a release whose marks an earlier take-over has removed, before it was cut short.
func (d *Draft) sharesObjectWith(helmRecord tree.Object) bool {
	return slices.ContainsFunc(marks.RecordedObjects(helmRecord), func(obj tree.Object) bool {
		asWritten := meta.IDOf(obj)
		inReleaseNamespace := asWritten
		inReleaseNamespace.Namespace = cmp.Or(asWritten.Namespace, tree.Namespace(helmRecord))
		s := cmp.Or(d.applied[asWritten], d.applied[inReleaseNamespace])
		return s != nil && s.Live != nil && marks.ReleaseOf(s.Live) == marks.Release{}
	})
}

func askForHelmObjects(d *Draft) Question {
	if d.helm.release.Name == "" {
		return nil
	}
	return AskHelmObjects(d.helm.release)
}

// needsProof is true for an object outside its release's namespace. A backup that is restored elsewhere has all of Helm's marks.
func needsProof(d *Draft, obj tree.Object) bool {
	return isRestOf(d.helm.release, obj) && tree.Namespace(obj) != d.helm.release.Namespace && d.applied[meta.IDOf(obj)] == nil
}

func askForRecordsOfRelease(d *Draft) Question {
	if d.helm.release.Name == "" {
		return nil
	}
	return AskHelmRecords(d.helm.release)
}

// findRestOfHelmRelease goes by Helm's marks on the objects, which are what is true now. Outside the release's namespace its record has to agree.
func findRestOfHelmRelease(d *Draft) {
	isRecorded := map[meta.ID]bool{}
	for _, helmRecord := range latestRecords(d) {
		for _, obj := range marks.RecordedObjects(helmRecord) {
			id := meta.IDOf(obj)
			isRecorded[id] = true
			id.Namespace = "" // A chart may give one to a cluster-scoped object.
			isRecorded[id] = true
		}
	}
	d.helm.rest = map[meta.ID]tree.Object{}
	var unproven []tree.Object
	for _, obj := range where(d.facts.HelmObjects, func(obj tree.Object) bool { return isRestOf(d.helm.release, obj) }) {
		if needsProof(d, obj) && !isRecorded[meta.IDOf(obj)] {
			unproven = append(unproven, obj)
		} else {
			d.helm.rest[meta.IDOf(obj)] = obj
		}
	}
	adviseOnUnproven(d, unproven)
	if d.helm.release.Name != "" && onlyBorrows(d) {
		d.helm.release, d.helm.rest = marks.Release{}, nil
	}
	adviseOnHelm(d)
}

// adviseOnUnproven leaves out what is only another name for an object that the run knows.
func adviseOnUnproven(d *Draft, unproven []tree.Object) {
	known := uidsOf(d.subjects)
	for _, obj := range d.helm.rest {
		known.Insert(tree.UID(obj))
	}
	var names []string
	for _, obj := range where(unproven, func(obj tree.Object) bool { return !known.Has(tree.UID(obj)) }) {
		names = append(names, meta.IDOf(obj).String())
	}
	if slices.Sort(names); len(names) > 0 {
		d.advise("not pruned, since the record of Helm release %s does not name them: %s", d.helm.release, errkind.SomeOf(names))
	}
}

// isRestOf reports whether live is part of a release, and no set or manager of davit has adopted it.
func isRestOf(release marks.Release, live tree.Object) bool {
	if !release.Has(live) || tree.Label(live, stored.PartOfLabel) != "" {
		return false
	}
	return !slices.ContainsFunc(slices.Collect(maps.Keys(tree.Map(live, "metadata", "annotations"))), record.IsKey)
}

// onlyBorrows reports whether a set that is not named after the release takes a small part of it, such as a
// shared Secret, and none of its workloads. The release is then another application, however small the batch is.
func onlyBorrows(d *Draft) bool {
	if d.helm.release == d.namesake() {
		return false
	}
	left := maps.Clone(d.helm.rest)
	for id, s := range d.applied {
		if d.helm.release.Has(s.Live) && isWorkload(id) {
			return false
		}
		delete(left, id)
	}
	return len(left) >= d.helm.sizes[d.helm.release] && slices.ContainsFunc(slices.Collect(maps.Keys(left)), isWorkload)
}

func isWorkload(id meta.ID) bool {
	return id.Group == appsv1.GroupName || id.Group == batchv1.GroupName
}

// adviseOnHelm says what is left to do after a take-over from Helm.
func adviseOnHelm(d *Draft) {
	if d.helm.release.Name == "" {
		for _, release := range slices.SortedFunc(maps.Keys(d.helm.sizes), func(a, b marks.Release) int { return cmp.Compare(a.String(), b.String()) }) {
			d.advise("the rest of Helm release %s is not pruned, which takes a set of its name in its namespace; "+
				"keep its record while Helm deploys any of it; once davit deploys it all, %s", release, howToRetire(release))
		}
		return
	}
	if unlisted := d.facts.HelmUnlisted; len(unlisted) > 0 {
		const most = 5
		examples := strings.Join(unlisted[:min(len(unlisted), most)], ", ")
		d.advise("more of Helm release %s may be left, since %d kinds cannot be listed, such as %s", d.helm.release, len(unlisted), examples)
	}
	if len(d.facts.HelmRecords) == 0 && !hasOpenRun(d) {
		d.advise("set %s takes the place of Helm release %s, and has found no record of it in a Secret; helm uninstall would delete the objects", d.Set, d.helm.release)
	}
}

func (d *Draft) advise(format string, args ...any) {
	d.plan.Advice = append(d.plan.Advice, fmt.Sprintf(format, args...))
}

func howToRetire(release marks.Release) string {
	return "helm uninstall would delete the objects, so retire only its record: " +
		"kubectl delete secret -n " + release.Namespace + " -l " + release.RecordSelector()
}

// takeOver gives each object the field managers whose place it takes. An object of another release than the replaced one stays Helm's.
func takeOver(d *Draft) {
	managers := d.TakeOver
	if d.Replay != nil {
		managers = slices.Concat(managers, d.Replay.Superseded)
	}
	if len(managers) == 0 {
		return
	}
	for _, s := range d.subjects {
		s.TakeOver = managers
		if release := marks.ReleaseOf(s.Live); d.helm.release.Name != "" && release.Name != "" && release != d.helm.release {
			s.TakeOver = where(managers, func(manager string) bool { return manager != marks.Helm })
		}
	}
}

// checkAdoptions refuses the objects that the run may not adopt. Each write checks again, and gives the warnings.
func checkAdoptions(d *Draft) {
	options := d.shape()
	for _, s := range d.where(func(s *subject) bool { return (s.isApply() || s.Verb == RunHook) && s.isDeclaration() && !s.IsRepeat }) {
		options.TakeOver = s.TakeOver
		if _, err := options.CheckAdoption(s.ID, s.Live, s.Intent); err != nil {
			d.refuse(s, err)
		}
	}
}
