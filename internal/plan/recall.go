package plan

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Recall returns as much of the plan of an open run as its undo needs. It has an object for each change of the journal, in
// the same order. kinds holds those of the objects that the server has.
func Recall(s set.Set, j *openrun.Journal, waits bool, kinds map[schema.GroupVersionKind]meta.Kind) Plan {
	r := Request{Declaring: j.Settings.Declaring}
	p := Plan{
		Objects: make([]Object, len(j.Changes)), Ordering: Ordering{SetNamespace: s.Namespace, Wait: waits},
		Shape: goal.Options{Manager: r.manager()},
	}
	isDefined := map[meta.ID]bool{}
	for i, c := range j.Changes {
		o := Object{ID: c.Object(), Verb: Delete, Entry: NotQueued, Kind: kinds[KindOf(c)], Live: c.Before, Lost: c.Lost, OutlivesRun: c.Outlives}
		if c.Apply != nil || !c.Deletes {
			o.Verb = Apply
		}
		if c.Apply != nil {
			o.Intent, o.SpecDigest, o.Directive.Policy = j.IntentOf(c.Apply), c.Apply.OnceDigest, new(policyIn(s, j, c))
		}
		if o.IsForwardOnly = c.IsForwardOnly; c.Restart != nil {
			o.Restarting, o.Directive.RestartMark = &Restarting{Starts: c.Restart.Starts}, c.Restart.Mark
			for _, id := range c.Restart.Settings {
				o.Restarting.Settings = append(o.Restarting.Settings, meta.ID(id))
			}
		}
		p.Objects[i], isDefined[o.ID] = o, c.Apply != nil
	}
	end := p.Operations.add(Join, nil)
	for _, members := range group(indexesOf(j.Changes), func(i int) int { return j.Changes[i].Rank }) {
		var ends []int
		for _, i := range members {
			if o := &p.Objects[i]; o.Kind.Resource != "" && isDefined[o.containers()[1]] {
				o.Definition = o.containers()[1]
			}
			ends = append(ends, p.Operations.add(Write, []int{i}, end))
		}
		end = p.Operations.join(end, ends)
	}
	return p
}

// KindOf returns the kind in which a change's object is to be read.
func KindOf(c openrun.Change) schema.GroupVersionKind {
	return c.Object().GroupKind().WithVersion(c.Version)
}

// KindsDefinedBefore returns those that a change's object served before the run, if it is a CRD.
func KindsDefinedBefore(c openrun.Change) []meta.Kind {
	if c.Before == nil || !c.Object().Is(meta.CRDKind) {
		return nil
	}
	return meta.ServedKinds(c.Before)
}

// policyIn returns the policy that the run of a journal has given an object that it applies.
func policyIn(s set.Set, j *openrun.Journal, c openrun.Change) policy.Policy {
	d := &Draft{Request: Request{Declaring: j.Settings.Declaring, Namespace: s.Namespace}}
	applied := newSubject(Declaration{ID: c.Object()}, NotQueued)
	applied.policy, _, _ = policy.Of(j.IntentOf(c.Apply)) // The run has checked it.
	d.addPolicyOptions(applied, d.policyOptions())
	if applied.policy.Update = ""; c.Apply.LeavesContent {
		applied.policy.Update = policy.Never
	}
	return applied.policy
}

// Intended works out again what the run of a journal was to do to one object.
func Intended(s set.Set, j *openrun.Journal, c openrun.Change) goal.Intended {
	r := Request{Declaring: j.Settings.Declaring}
	in := goal.Intended{
		Manager: r.manager(), Before: c.Before, IsUnknown: c.IsUnread || c.Existed && c.Before == nil,
		Writes: c.Apply != nil || c.Disown != nil || c.Restart != nil, IsWrapped: c.Origin == revision.Wrapped,
		MayDelete: c.MayDelete(), Orphans: c.Orphans, HeldNothing: c.HeldNothing, IsOfNewKind: c.IsOfNewKind, Set: s, Outlives: c.Outlives,
	}
	switch {
	case c.Disown != nil:
		in.Manager = c.Disown.Manager
		in.Target, _ = goal.Disowning{
			Set: s, Manager: c.Disown.Manager, Heir: c.Disown.Heir, IsKept: c.Disown.IsKept, StaysAMember: c.Disown.StaysAMember, Owners: ownersOf(c.Disown.Owners),
		}.Target(c.Before)
	case c.Apply != nil:
		in.Joins, in.IsWrapped = c.Apply.Membership == string(goal.Join), in.IsWrapped && c.Apply.Target == nil
		if in.Target = c.Apply.Target; in.Target == nil {
			in.Target = targetIn(s, j, c)
		}
	case c.Restart != nil:
		in.Target = c.Before
	}
	if c.Restart != nil {
		in.Target = goal.WithRestartMark(in.Target, c.Restart.Mark)
	}
	return in
}

// targetIn returns what an apply makes of the object that was there, or nil if there was none or that cannot be told.
func targetIn(s set.Set, j *openrun.Journal, c openrun.Change) tree.Object {
	intent, declaring := j.IntentOf(c.Apply), j.Settings.Declaring
	if c.Before == nil || tree.GVK(intent) != tree.GVK(c.Before) {
		return nil
	}
	r := Request{Declaring: declaring}
	options := goal.Options{
		Manager: r.manager(), Labels: declaring.Labels, Owners: ownersOf(declaring.Owners),
		Sharing: goal.Sharing{Adopt: goal.AdoptAlways, TakeOver: c.Apply.TakeOver, RespectOwners: declaring.RespectOwners},
		Directive: goal.Directive{
			ID: c.Object(), Policy: new(policyIn(s, j, c)), Set: s, Membership: goal.Membership(c.Apply.Membership),
			KeepsGrowth: j.Settings.RollbackTo != 0, TakesFrom: set.Of(c.Before).ID,
		},
	}
	o := Object{ID: c.Object(), Content: Content{Intent: intent, Base: c.Apply.Base, Observation: c.Origin == revision.Observed}}
	target, _ := o.predict(c.Before, options)
	return target.Object
}

func ownersOf(stored []revision.Owner) (owners []goal.Owner) {
	for _, owner := range stored {
		owners = append(owners, goal.Owner(owner))
	}
	return owners
}
