package goal

import (
	"sync"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

// kappLabels returns the places where kapp has put its labels into a workload. The selector and the claim templates cannot
// change, and a change to the pods' template would restart them. So these labels stay for as long as the object does.
var kappLabels = sync.OnceValue(func() policy.Policy {
	var p policy.Policy
	for _, labels := range []string{"spec.selector.matchLabels", "spec.template.metadata.labels", "spec.volumeClaimTemplates[*].metadata.labels"} {
		paths, _ := policy.ParsePaths(labels+"["+marks.KappLabel+"],"+labels+"[kapp.k14s.io/association]", meta.ID{})
		p.Ignore = append(p.Ignore, paths...)
	}
	return p
})

// withKappLabels returns target with the labels that kapp has given the pods of live.
func withKappLabels(live, target tree.Object) tree.Object {
	if tree.At(live, "spec", "template", "metadata", "labels", marks.KappLabel) == nil || !meta.IDOf(live).IsBuiltin() {
		return target
	}
	return kappLabels().KeepIgnored(target, live, nil)
}
