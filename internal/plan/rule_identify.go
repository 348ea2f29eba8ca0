package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// kindToResolve returns the kind that the server is asked about for an object. Of foreign
// resources, only the judged deletes are looked up by their ID, since the data guard covers those.
func (r *Request) kindToResolve(s *subject) (_ schema.GroupVersionKind, isNeeded bool) {
	if s.Intent != nil {
		return tree.GVK(s.Intent), true
	}
	return s.ID.GroupKind().WithVersion(""), r.isJudged(s) && r.Server.Exists && couldBeInACluster(s.ID)
}

// couldBeInACluster is false for the ID of something outside Kubernetes that no request could even address.
func couldBeInACluster(id meta.ID) bool {
	return id.Kind != "" && id.Name != "" && meta.CheckName(id.Group, id.Namespace, id.Name) == nil
}

func askForKinds(d *Draft) Question {
	kinds := map[schema.GroupVersionKind]bool{}
	for _, s := range d.subjects {
		if kind, isNeeded := d.kindToResolve(s); isNeeded {
			kinds[kind] = true
		}
	}
	return unlessEmpty(AskKinds(slices.Collect(maps.Keys(kinds))))
}

// identify gives each queued object its kind and, from that kind's scope, its namespace.
func identify(d *Draft) {
	d.definitions = map[schema.GroupKind]*subject{}
	for _, s := range d.subjects {
		if s.isApply() && s.ID.Is(meta.CRDKind) {
			d.definitions[meta.Defines(s.Intent)] = s
		}
	}
	for _, s := range d.subjects {
		if kind, isNeeded := d.kindToResolve(s); isNeeded {
			d.resolve(s, d.facts.Kinds[kind])
		}
		if kind, isKnown := s.anyVersion(); isKnown {
			s.ID.Namespace = kind.Ref(cmp.Or(s.declared.ID.Namespace, d.Namespace), "").Namespace
		}
		if s.Verb == Delete && s.Served.Resource != "" { // Any version is the same object, and the guard has to see it.
			s.Kind, s.unserved, s.IsUnserved = s.Served, nil, false
		}
	}
}

// resolve gives an object its kind. One that the server lacks is as a CRD of the run will serve it, or else zero.
func (d *Draft) resolve(s *subject, found Resolution) {
	s.Kind, s.Served, s.unserved, s.IsUnserved = found.Kind, cmp.Or(found.Kind, found.OtherVersion), found.Unserved, found.Unserved != nil
	crd := d.definitions[s.ID.GroupKind()]
	if crd == nil {
		return
	}
	for _, kind := range meta.ServedKinds(crd.Intent) {
		if s.IsUnserved && kind.GroupVersionKind == tree.GVK(s.Intent) {
			s.Kind = kind
		}
	}
}

// anyVersion returns the object's kind in some version, which is enough to tell its scope.
func (s *subject) anyVersion() (meta.Kind, bool) {
	if kind := cmp.Or(s.Served, s.Kind); kind.Resource != "" {
		return kind, true
	}
	return meta.Builtin(s.ID.GroupKind().WithVersion(""))
}

// isKindAbsent is true if the server serves the object's kind in no version.
func (s *subject) isKindAbsent() bool { return s.IsUnserved && s.Served.Resource == "" }

// findAwaitedKinds marks the applies whose kind the server lacks, and that come after something that may install it.
// Until its scope is known, such an object counts as being in a namespace.
func findAwaitedKinds(d *Draft) {
	first := d.firstStep()
	for _, s := range d.subjects {
		isLacking := s.isApply() && s.IsUnserved && s.Kind.Resource == "" && d.Server.HasDiscovery
		isCustom := isLacking && strings.Contains(s.ID.Group, ".") && !s.ID.IsBuiltin()
		if s.AwaitsKind = isCustom && (s.policy.Step > first || len(s.policy.After) > 0); s.AwaitsKind && s.isKindAbsent() {
			s.ID.Namespace = cmp.Or(s.declared.ID.Namespace, d.Namespace)
		}
	}
}

// matchEntries finds the entries that name one object. It drops a delete of Sync's whose object is applied as well.
func matchEntries(d *Draft) {
	d.applied = make(map[meta.ID]*subject, len(d.subjects))
	for _, s := range slices.Backward(d.where((*subject).isApply)) {
		d.applied[s.ID] = s
	}
	d.subjects = d.where(func(s *subject) bool { return !s.declared.IsSynced || d.applyOf(s.ID) == nil })
	for i, role := range rolesOf(d.objects()) {
		s := d.subjects[i]
		s.role, s.IsReplaced, s.Replaces = role, role.Replaces && !s.isApply(), role.Replaces && s.isApply()
	}
}

// applyOf returns the first apply of an object, or nil.
func (d *Draft) applyOf(id meta.ID) *subject {
	return cmp.Or(d.applied[id], d.applied[d.withoutDefaultNamespace(id)])
}
