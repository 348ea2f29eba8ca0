package merge

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// `kubectl rollout undo` leaves a workload with a record that fits only a part of it. Controllers
// copy a workload's annotations to its revisions, so the record of the other part is found there.

// RevisionKind returns the kind of live's revisions if a merge needs them, since
// `kubectl rollout undo` may have written live. Otherwise it returns "".
func (d *Declaration) RevisionKind(live tree.Object) string {
	switch tree.GVK(live).GroupKind().String() {
	case "Deployment.apps": // gets the annotations of a ReplicaSet along with its template
		own := managed.Of(live).Where(d.isOwnEntry)
		if len(own) > 0 && !own.Owns("metadata", "annotations", d.key) {
			return "ReplicaSet"
		}
	case "DaemonSet.apps", "StatefulSet.apps": // get the template alone
		edits := managed.Of(live).Where(func(e *managed.Entry) bool { return e.Manager == marks.Kubectl && !e.Applied })
		if d.manager != marks.Kubectl && edits.Owns("spec", "template") {
			return "ControllerRevision"
		}
	}
	return ""
}

// declaredInRevisions returns the fields of live that its revisions show to have been declared, and that its record may lack.
func (d *Declaration) declaredInRevisions(live tree.Object, revisions []tree.Object) record.Fields {
	if len(revisions) == 0 {
		return nil
	}
	if tree.GVK(live).Kind != "Deployment" {
		current := slices.MaxFunc(revisions, func(a, b tree.Object) int { return cmp.Compare(tree.Int(a, "revision"), tree.Int(b, "revision")) })
		fields, _ := record.Decode(tree.Annotation(current, d.key)) // one without a record shows nothing
		if template, isDeclared := fields["spec"]["template"]; isDeclared {
			return record.Fields{"spec": {"template": template}}
		}
		return nil
	}
	var declared record.Fields
	for _, replicaSet := range revisions {
		fields, _ := record.Decode(tree.Annotation(replicaSet, d.key))
		declared = declared.Union(fields)
	}
	// A field that was dropped long ago may be another writer's by now.
	entries := managed.Of(live)
	owned := ownedFields(d.root, tree.Without(live, "spec", "template"), entries.Where(d.isOwnEntry).Owned(), entries.Owned())
	return common(owned, declared)
}

// common returns the names of a that b has too.
func common(a, b record.Fields) record.Fields {
	both := record.Fields{}
	for name, sub := range a {
		if other, ok := b.Lookup(name); ok {
			both[name] = common(sub, other)
		}
	}
	return both
}
