package plan

import (
	"cmp"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// disown adds an edit for each member, in place of its prune.
func disown(d *Draft) {
	found := d.facts.Set
	switch {
	case d.Heir == nil:
		return
	case !found.Exists():
		d.halt(nil, errkind.NotFound("set %s does not exist", d.Set))
		return
	}
	for _, id := range found.Members().Where(set.Standing.IsMember) {
		live := found.Labelled[id]
		if tree.Terminating(live) {
			continue
		}
		s := d.add(Disown, live, d.facts.Kinds[tree.GVK(live)].Kind)
		s.Disowning = &goal.Disowning{Set: d.Set, Manager: cmp.Or(managerOfMember(live), d.manager()), Heir: *d.Heir}
		if _, err := s.Disowning.Target(live); err != nil {
			d.refuse(s, err)
		}
	}
}

// managerOfMember returns the field manager that made live a member, or "" if managedFields do not say.
func managerOfMember(live tree.Object) string {
	for _, e := range managed.Of(live) {
		if e.Owned().At("metadata", "labels", stored.PartOfLabel).Self && tree.Annotation(live, record.Key(e.Manager)) != "" {
			return e.Manager
		}
	}
	return ""
}
