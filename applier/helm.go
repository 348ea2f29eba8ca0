package applier

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// helmSurvey is what a run that takes over from Helm has found out about releases.
type helmSurvey struct {
	// release is the one whose place the set takes. It is the zero value if there is none, or if that would be a guess.
	release marks.Release
	// sizes counts the objects of the batch that belong to each release.
	sizes map[marks.Release]int
	// hasUnrelatedNamesake is true if a release has the set's name, and no object in common with the batch.
	hasUnrelatedNamesake bool
	// unlisted names what could not be searched for the rest of the release.
	unlisted []string
}

// surveyHelm finds the releases that the batch takes objects from, and the one that its set replaces.
func (b *batch) surveyHelm(ctx context.Context) {
	if b.helm = (helmSurvey{}); !slices.Contains(b.TakeOver, marks.Helm) || b.DeleteSet {
		return
	}
	b.helm.sizes = map[marks.Release]int{}
	for _, t := range b.applied {
		if release := marks.ReleaseOf(t.object.Live); release.Has(t.object.Live) {
			b.helm.sizes[release]++
		}
	}
	if b.set != nil {
		b.helm.release = b.replacedRelease(ctx)
	}
}

// replacedRelease chooses the release whose rest is pruned. One stray object must never cost another application its release.
func (b *batch) replacedRelease(ctx context.Context) marks.Release {
	namesake := b.namesake()
	if b.helm.sizes[namesake] > 0 {
		return namesake
	}
	records := b.helmRecords(ctx, namesake)
	if slices.ContainsFunc(records, b.sharesObjectWith) {
		return namesake
	}
	b.helm.hasUnrelatedNamesake = len(records) > 0
	for release, size := range b.helm.sizes {
		// An older set may hold a stray object that an earlier take-over passed by, so half is enough only for a new one.
		holdsMost := 2*size > len(b.applied) || 2*size == len(b.applied) && b.set.parent == nil
		if len(b.helm.sizes) == 1 && holdsMost {
			return release
		}
	}
	return marks.Release{}
}

func (b *batch) namesake() marks.Release {
	return marks.Release{Namespace: b.set.Namespace, Name: b.set.Name}
}

// helmRecords returns the Secrets in which Helm has recorded what a release deploys now, or none if they cannot be read.
func (b *batch) helmRecords(ctx context.Context, release marks.Release) []tree.Object {
	if !release.IsValid() {
		return nil
	}
	page, _ := b.api.List(ctx, secrets(), release.Namespace, metav1.ListOptions{LabelSelector: release.RecordSelector() + ",status!=superseded"})
	return page.Items
}

// sharesObjectWith reports whether a record of Helm's names an object of the batch that exists.
// That is how to know a release whose marks an earlier take-over has removed, before it was cut short.
func (b *batch) sharesObjectWith(helmRecord tree.Object) bool {
	return slices.ContainsFunc(marks.RecordedObjects(helmRecord), func(obj tree.Object) bool {
		asWritten := meta.IDOf(obj)
		inReleaseNamespace := asWritten
		inReleaseNamespace.Namespace = cmp.Or(asWritten.Namespace, tree.Namespace(helmRecord))
		t := cmp.Or(b.applied[asWritten], b.applied[inReleaseNamespace])
		return t != nil && t.object.Live != nil && marks.ReleaseOf(t.object.Live) == marks.Release{}
	})
}

// isOfOtherRelease reports whether live belongs to a release other than the one that the set replaces.
func (h helmSurvey) isOfOtherRelease(live tree.Object) bool {
	release := marks.ReleaseOf(live)
	return h.release.Name != "" && release.Name != "" && release != h.release
}

// isRest reports whether live is part of the replaced release, and no set or manager of davit has adopted it.
func (h helmSurvey) isRest(live tree.Object) bool {
	if !h.release.Has(live) || tree.Label(live, stored.PartOfLabel) != "" {
		return false
	}
	return !slices.ContainsFunc(slices.Collect(maps.Keys(tree.Map(live, "metadata", "annotations"))), record.IsKey)
}

// restOfRelease searches every kind for the objects of the replaced release. Helm's
// marks on them are what is true now, whatever its record says and wherever that is stored.
func (b *batch) restOfRelease(ctx context.Context) map[meta.ID]tree.Object {
	if b.helm.release.Name == "" {
		return nil
	}
	served, err := b.prunableKinds(ctx)
	if err != nil {
		b.helm.unlisted = append(b.helm.unlisted, "the API groups that do not answer")
	}
	found, errs := make([][]tree.Object, len(served)), make([]error, len(served))
	parallel.Each(served, b.Concurrency, func(i int, kind meta.Kind) { found[i], errs[i] = b.listHelmObjects(ctx, kind) })
	rest := map[meta.ID]tree.Object{}
	for i, kind := range served {
		if errs[i] != nil && !kube.IsKindAbsent(errs[i]) {
			b.helm.unlisted = append(b.helm.unlisted, kind.Resource)
		}
		for _, obj := range found[i] {
			if b.helm.isRest(obj) {
				rest[meta.IDOf(obj)] = obj
			}
		}
	}
	if b.onlyBorrows(rest) {
		b.helm.release = marks.Release{}
		return nil
	}
	return rest
}

// onlyBorrows reports whether a set that is not named after the release takes a small part of it, such as a
// shared Secret, and none of its workloads. The release is then another application, however small the batch is.
func (b *batch) onlyBorrows(rest map[meta.ID]tree.Object) bool {
	if b.helm.release == b.namesake() {
		return false
	}
	left := maps.Clone(rest)
	for _, t := range b.applied {
		if b.helm.release.Has(t.object.Live) && isWorkload(t.key()) {
			return false
		}
		delete(left, t.key())
	}
	return len(left) >= b.helm.sizes[b.helm.release] && slices.ContainsFunc(slices.Collect(maps.Keys(left)), isWorkload)
}

func isWorkload(id meta.ID) bool {
	return id.Group == appsv1.GroupName || id.Group == batchv1.GroupName
}

// whyKept names another tool that deploys an object of the replaced release too, or is "" if there is none.
func (h helmSurvey) whyKept(live tree.Object, takenOver []string) string {
	if owner, _ := marks.OwnerOf(live, nil); len(owner.Managers) > 0 && !owner.IsAmong(takenOver) {
		return "it also belongs to " + owner.Name
	}
	return ""
}

// listHelmObjects lists a kind in every namespace or, without the right to, in the release's own.
func (b *batch) listHelmObjects(ctx context.Context, kind meta.Kind) ([]tree.Object, error) {
	options := metav1.ListOptions{LabelSelector: marks.HelmSelector}
	page, err := b.api.List(ctx, kind, "", options)
	if apierrors.IsForbidden(err) && kind.Namespaced {
		page, err = b.api.List(ctx, kind, b.helm.release.Namespace, options)
	}
	return page.Items, err
}

// warnOfHelm says what is left to do after a take-over from Helm.
func (b *batch) warnOfHelm() {
	h := b.helm
	if h.hasUnrelatedNamesake {
		b.warn(fmt.Errorf("nothing of Helm release %s is pruned: it has the set's name, but no object in common with the batch", b.namesake()))
	}
	if h.release.Name == "" {
		for _, release := range slices.SortedFunc(maps.Keys(h.sizes), func(a, b marks.Release) int { return cmp.Compare(a.String(), b.String()) }) {
			b.warn(fmt.Errorf("the rest of Helm release %s is not pruned, which takes a set of its name in its namespace; "+
				"keep its record while Helm deploys any of it; once davit deploys it all, %s", release, howToRetire(release)))
		}
		return
	}
	if len(h.unlisted) > 0 {
		const most = 5
		examples := strings.Join(h.unlisted[:min(len(h.unlisted), most)], ", ")
		b.warn(fmt.Errorf("more of Helm release %s may be left, since %d kinds cannot be listed, such as %s", h.release, len(h.unlisted), examples))
	}
	b.warn(fmt.Errorf("set %s takes the place of Helm release %s; %s", b.set, h.release, howToRetire(h.release)))
}

func howToRetire(release marks.Release) string {
	return "helm uninstall would delete the objects, so retire only its record: " +
		"kubectl delete secret -n " + release.Namespace + " -l " + release.RecordSelector()
}
