package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file has the rules for a run that declares only a part of its set, and leaves the rest as it is.

// findPart counts a queue as a part if it applies something and declares nothing. Such a queue cannot be meant as the whole set.
func findPart(d *Draft) {
	declares := func(s *subject) bool { return (s.isApply() || s.isHook()) && s.isDeclaration() }
	onlyEdits := d.has((*subject).isApply) && !d.has(declares) && !d.AllowEmpty
	d.isPart = d.hasSet() && (d.NoPrune || onlyEdits)
}

// refusePartBesideOpenRun keeps a part from closing another run, whose hooks, waits and prunes it knows nothing of.
func refusePartBesideOpenRun(d *Draft) {
	if d.isPart && hasOpenRun(d) && !d.plan.Continues {
		d.halt(nil, fmt.Errorf("%w: set %s has an open run, and this one declares only a part; resume or abort that, or apply the whole set", errkind.ErrBusy, d.Set))
	}
}

const reasonNotQueued = "it is not queued"

// keepRest keeps the members that a part does not name, so that the rules for deletes know of them.
func keepRest(d *Draft) {
	if !d.isPart {
		return
	}
	d.subjects = d.where(func(s *subject) bool { return s.Verb != Prune || s.isMember && !tree.Terminating(s.Live) })
	d.rest = d.where(func(s *subject) bool { return s.Verb == Prune })
	for _, s := range d.rest {
		s.keep(reasonNotQueued)
	}
	if len(d.rest) > 0 && !d.NoPrune {
		d.warn("set %s is not pruned, since the run declares nothing; the option NoPrune says that this is meant, and AllowEmpty prunes", d.Set)
	}
}

// setRestAside takes those members out of the plan again, but for the dependants of an object that may go, which have to outlive it.
func setRestAside(d *Draft) {
	if len(d.rest) == 0 {
		return
	}
	mayGo := uidsOf(d.where(func(s *subject) bool { return s.IsDelete() || s.isApply() && (d.Recreate || s.Update != "") }))
	d.subjects = d.where(func(s *subject) bool { return s.Reason != reasonNotQueued || mayGo.HasAny(meta.OwnerUIDs(s.Live)...) })
}

func askForCurrentRevision(d *Draft) Question {
	if !d.isPart || !storesRevision(d) {
		return nil
	}
	return AskCurrentRevision{}
}

// partContent returns the current revision with the part's declarations in the place of its own, and without what the part deletes.
// It also returns the entries that no rollback may replay. wrapped is as declaredContent gives it, and gets the new indexes.
func partContent(d *Draft, part revision.Content, wrapped []WrappedEntry) (whole revision.Content, altered []int, _ []WrappedEntry) {
	current := d.facts.Current
	if current == nil {
		current = undeclaredMembers(d, part.Options)
	}
	whole, part = withSameOptions(current.Content, part)
	isDeleted, places := map[meta.ID]bool{}, map[meta.ID]int{}
	for _, s := range d.where(func(s *subject) bool { return s.IsDelete() && s.role.Last }) {
		isDeleted[s.ID] = true
	}
	whole.Entries = where(whole.Entries, func(e revision.Entry) bool { return !isDeleted[e.ID] })
	for i, e := range whole.Entries {
		places[e.ID] = i
	}
	isDeclared := map[meta.ID]bool{}
	for _, e := range part.Entries {
		// Another field manager declares only its own fields, and a rollback would take them for the whole object.
		if e.Intent != nil && part.Options.FieldManager != whole.Options.FieldManager {
			e = revision.Entry{ID: e.ID, Origin: revision.Undeclared}
		}
		isDeclared[e.ID] = e.Intent != nil || e.Origin == revision.ForwardOnly
		if at, isKnown := places[e.ID]; !isKnown {
			places[e.ID], whole.Entries = len(whole.Entries), append(whole.Entries, e)
		} else if isDeclared[e.ID] {
			whole.Entries[at] = e
		}
	}
	altered = where(indexesOf(whole.Entries), func(i int) bool {
		e := whole.Entries[i]
		return e.Origin == revision.Wrapped && current.Spared[e.ID] != "" && !isDeclared[e.ID]
	})
	wrapped = where(wrapped, func(w WrappedEntry) bool { return isDeclared[w.ID] })
	for i, w := range wrapped {
		wrapped[i].Entry = places[w.ID]
	}
	whole.Options = withPoliciesOfPart(d, whole.Options, part.Options, isDeclared)
	return whole, altered, wrapped
}

// undeclaredMembers stands in for a current revision that is missing or damaged. A rollback to the new one must not prune the rest.
func undeclaredMembers(d *Draft, options revision.Options) *revision.Replay {
	r := &revision.Replay{Content: revision.Content{Options: options}}
	for _, s := range d.rest {
		r.Entries = append(r.Entries, revision.Entry{ID: s.ID, Origin: revision.Undeclared})
	}
	return r
}

// withSameOptions puts the labels and owners of each content into its entries, if the two differ in those. A revision has one set of options.
func withSameOptions(current, part revision.Content) (_, _ revision.Content) {
	isAlike := maps.Equal(current.Options.Labels, part.Options.Labels) && slices.Equal(current.Options.Owners, part.Options.Owners)
	if isAlike || current.Options.FieldManager != part.Options.FieldManager {
		return current, part
	}
	return withOptionsInEntries(current), withOptionsInEntries(part)
}

func withOptionsInEntries(c revision.Content) revision.Content {
	options := goal.Options{Labels: c.Options.Labels, Owners: ownersOf(c.Options.Owners), Directive: goal.Directive{Policy: &policy.Policy{}}}
	c.Entries, c.Options.Labels, c.Options.Owners = slices.Clone(c.Entries), nil, nil
	for i, e := range c.Entries {
		if g, err := goal.New(e.ID, e.Intent, nil, options); err == nil && e.Intent != nil {
			c.Entries[i].Intent = g.Intent
		}
	}
	return c
}

// withPoliciesOfPart gives each object the policies of the run that has last declared it.
func withPoliciesOfPart(d *Draft, whole, part revision.Options, isDeclared map[meta.ID]bool) revision.Options {
	isOfPart := func(p revision.Policy) bool {
		id := meta.ID(p.ID)
		return isDeclared[id] || isDeclared[meta.ID{Group: id.Group, Kind: id.Kind, Namespace: cmp.Or(id.Namespace, d.Namespace), Name: id.Name}]
	}
	whole.Policies = append(slices.DeleteFunc(slices.Clone(whole.Policies), isOfPart), where(part.Policies, isOfPart)...)
	whole.Hooks = append(slices.Clone(whole.Hooks), where(part.Hooks, func(id revision.ObjectID) bool { return !slices.Contains(whole.Hooks, id) })...)
	return whole.Sorted()
}
