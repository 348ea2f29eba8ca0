package applier

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
)

// SetSummary describes one set in the answer of [Sets].
type SetSummary struct {
	Name, Namespace string
	// Members is the number of members that the set lists. It is -1 if its parent has no list.
	Members int
	// History is the number of revisions that the set keeps.
	History int
	// Current is the newest revision that succeeded, and Latest is the newest of all. Each is zero if there is
	// none. Their Damage reports only missing parts; [Revisions] also checks the content.
	Current, Latest Revision
	// Open is nil unless the set has an open run.
	Open *OpenRun
	// Err says why the set's parent ConfigMap or its revisions could not be read.
	Err error
}

// Sets returns the sets in a namespace, sorted by namespace and name. An empty namespace stands for all of them,
// whatever the [Namespace] option says. It reads no member, and may wait for a Lease as [Revisions] does. It takes
// the options [Concurrency] and [WithClock].
func Sets(ctx context.Context, client kubernetes.Interface, namespace string, opts ...Option) ([]SetSummary, error) {
	o := Resolve(append(slices.Clone(opts), Namespace(namespace))...).withDefaults()
	if err := o.checkWith(client); err != nil {
		return nil, err
	}
	ctx = run.Begin(ctx, kube.ServerOf(client))
	sets, err := release.List(ctx, o.api(ctx, client), namespace, o.Concurrency)
	if err != nil {
		return nil, err
	}
	var summaries []SetSummary
	for _, listed := range sets {
		summaries = append(summaries, summaryOf(listed))
	}
	slices.SortFunc(summaries, func(a, b SetSummary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return summaries, nil
}

func summaryOf(s release.Listed) SetSummary {
	summary := SetSummary{Name: s.Name, Namespace: s.Namespace, Members: -1, History: s.State.History, Open: openRunOf(s.Open), Err: s.Err}
	if s.State.List != nil {
		summary.Members = len(s.State.List)
	}
	if len(s.Revisions) > 0 {
		summary.Latest = revisionOf(s.Revisions, s.Revisions[len(s.Revisions)-1])
	}
	if current, hasCurrent := s.Revisions.Current(); hasCurrent && s.Revisions.CheckCurrent() == nil {
		summary.Current = revisionOf(s.Revisions, current)
	}
	return summary
}
