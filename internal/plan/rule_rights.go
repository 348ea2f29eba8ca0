package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
)

// This file refuses a run that could not be carried out, or not be undone, for want of a right.

// Right is one request, as the authorizer sees it. A create has no name.
type Right struct{ Verb, Group, Resource, Namespace, Name string }

func rightTo(verb string, ref meta.Ref) Right {
	if verb == "create" {
		ref.Name = ""
	}
	return Right{verb, ref.Group, ref.Resource, ref.Namespace, ref.Name}
}

// need is a right that a run has to have. Its subject is nil for the set's own bookkeeping.
type need struct {
	Right
	subject   *subject
	isForUndo bool
	// isForJournal is true if the run can go on without it, and then stores no journal.
	isForJournal bool
}

// verbsOf returns the verbs of an object's write and of its undo, if it changes.
func verbsOf(s *subject) (write, undo []string) {
	switch {
	case s.IsLeftAlone() || s.HasRunBefore() || s.isForeign() || s.Kind.Resource == "":
		return nil, nil
	case s.IsDelete() && (meta.HasSucceeded(s.Live) || meta.HasFailed(s.Live) || s.IsForwardOnly), s.IsSuperseded:
		return []string{"delete"}, nil
	case s.IsDelete():
		return []string{"delete"}, []string{"create"}
	case s.Live != nil && s.RunsAnew(), s.Live == nil && s.isHook() && s.hook.DeleteOnSuccess && s.whyNeverDeleted() == "":
		return []string{"create", "delete"}, nil
	case s.Live != nil:
		return []string{"patch"}, nil
	case !s.WasRead && !s.Replaces:
		return nil, nil
	case s.policy.Shared || s.policy.Keep || s.IsForwardOnly:
		return []string{"create"}, nil
	}
	return []string{"create"}, []string{"delete"}
}

// needsOf returns what the run needs if each of its objects changes. In a namespace that it creates, it may be given rights along with that.
func needsOf(d *Draft) []need {
	needs := bookkeepingNeeds(d)
	for _, s := range d.where(func(*subject) bool { return !d.DryRun }) {
		write, undo := verbsOf(s)
		for i, verb := range slices.Concat(write, undo) {
			if isForUndo := i >= len(write); !isForUndo || !d.NoRollback {
				needs = append(needs, need{Right: rightTo(verb, s.Ref()), subject: s, isForUndo: isForUndo})
			}
		}
	}
	return slices.DeleteFunc(needs, func(n need) bool {
		namespace := d.applied[meta.ID{Kind: meta.NamespaceKind, Name: n.Namespace}]
		return namespace != nil && namespace.Live == nil
	})
}

// bookkeepingNeeds returns the needs of the set itself. A dry run tells whether a history that it is asked for could be kept.
func bookkeepingNeeds(d *Draft) (needs []need) {
	r := d.plan.Release
	if r == nil {
		return nil
	}
	add := func(isNeeded bool, ref meta.Ref, verbs ...string) {
		for _, verb := range where(verbs, func(string) bool { return isNeeded }) {
			needs = append(needs, need{Right: rightTo(verb, ref)})
		}
	}
	secrets, parent, exists := meta.MustBuiltin("", "Secret").Ref(d.Set.Namespace, ""), d.Set.ParentRef(), d.facts.Set.Exists()
	add(r.Revision != nil || d.DryRun && d.History != nil && r.History > 0, secrets, "create", "patch", "delete")
	if d.DryRun {
		return needs
	}
	add(r.Trims, secrets, "delete")
	add(true, meta.MustBuiltin(d.Set.LeaseID().Group, "Lease").Ref(d.Set.Namespace, d.Set.Parent), "create", "patch", "delete")
	add(true, parent, "patch")
	add(!exists, parent, "create")
	needs = append(needs, need{Right: rightTo("delete", secrets), isForJournal: true})
	add(r.IsEnding || !exists && !d.NoRollback, parent, "delete")
	return needs
}

// mayFailHalfway reports whether the run has something to write, and can still fail after that.
func mayFailHalfway(d *Draft) bool {
	if d.hasSet() {
		return !d.plan.IsIdle && (!d.plan.Continues || !d.NoBlock)
	}
	enough := 2
	if d.Wait || d.has(func(s *subject) bool { return s.isForeign() || s.MustSucceed || s.HasStep || len(s.After) > 0 }) {
		enough = 1
	}
	own := d.where(func(s *subject) bool { return !s.isForeign() })
	return !d.DryRun && len(own) >= enough && hasChanges(d, own, enough)
}

func askForRights(d *Draft) Question {
	if !d.Server.IsReal || d.RestsOnCache || len(d.problems) > 0 || !mayFailHalfway(d) {
		return nil
	}
	return unlessEmpty(AskRights(rightsOf(needsOf(d))))
}

func rightsOf(needs []need) (rights []Right) {
	isKnown := make(map[Right]bool, len(needs))
	for _, n := range needs {
		if !isKnown[n.Right] {
			rights, isKnown[n.Right] = append(rights, n.Right), true
		}
	}
	return rights
}

// unmetNeeds returns the needs for some rights that are real, since their objects change. There are none if the run may grant itself more.
func unmetNeeds(d *Draft, rights []Right) []need {
	if len(rights) == 0 || d.facts.MayGrant && d.has(func(s *subject) bool { return s.ID.Group == rbacGroup && !s.IsDelete() && !d.isUnchanged(s) }) {
		return nil
	}
	lacking := sets.New(rights...)
	return where(needsOf(d), func(n need) bool { return lacking.Has(n.Right) && (n.subject == nil || !d.isUnchanged(n.subject)) })
}

func askForDenials(d *Draft) Question {
	return unlessEmpty(AskDenials(rightsOf(unmetNeeds(d, d.facts.Unlisted))))
}

func checkRights(d *Draft) {
	all := unmetNeeds(d, d.facts.Denied)
	unmet := where(all, func(n need) bool { return !n.isForJournal })
	if len(all) > len(unmet) && d.plan.Release.Opening != nil { // It could never delete its journal, which may hold the values of Secrets.
		d.plan.Release.Opening.Run.IsUnrecorded = true
		d.warn("set %s: the run cannot be aborted or resumed from another process, since its journal cannot be stored: it is forbidden to delete secrets", d.Set)
	}
	if len(unmet) == 0 {
		return
	}
	if d.MayLackRights {
		d.warn("set %s: this user could not keep its history, since that needs create, patch and delete on secrets", d.Set)
		return
	}
	text := "the run is forbidden, since it or its undo needs these RBAC rules:\n" + describeRules(unmet)
	if !slices.ContainsFunc(unmet, func(n need) bool { return !n.isForUndo }) {
		text += "\nonly the undo needs them, and --no-rollback (the option NoRollback) does without one"
	}
	first := schema.GroupResource{Group: unmet[0].Group, Resource: unmet[0].Resource}
	d.refuse(nil, errkind.Reworded(errors.New(text), errors.Join(jujuerrors.Forbidden, apierrors.NewForbidden(first, unmet[0].Name, errors.New(text)))))
}

// describeRules gives one line for each resource, in the form of a Role's rule.
func describeRules(needs []need) string {
	verbs := map[Right]sets.Set[string]{}
	for _, n := range needs {
		key := Right{Group: n.Group, Resource: n.Resource, Namespace: n.Namespace}
		verbs[key] = verbs[key].Union(sets.New(n.Verb))
	}
	var lines []string
	for key, lacking := range verbs {
		scope := "in the cluster"
		if key.Namespace != "" {
			scope = "in namespace " + key.Namespace
		}
		lines = append(lines, fmt.Sprintf("  %s: {apiGroups: [%q], resources: [%s], verbs: [%s]}", scope, key.Group, key.Resource, strings.Join(sets.List(lacking), ", ")))
	}
	return strings.Join(slices.Sorted(slices.Values(lines)), "\n")
}
