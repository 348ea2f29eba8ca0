package plan

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Opening is how a run becomes, or stays, the open run of its set.
type Opening struct {
	// Run is what the parent is to say of it. It has only the journals that are stored already.
	Run set.Run
	// Continues is true if it goes on with the newest open run, and Earlier then holds the journals of that, oldest first.
	Continues bool
	Earlier   []StoredJournal

	// Head, Declared and Changes are the journal that it stores, if it has any change or is new.
	Head     openrun.Head
	Declared openrun.Declared
	Changes  []openrun.Change
}

// openRun makes the run the open one of its set, unless it changes nothing and waits for nothing.
func openRun(d *Draft) {
	r, continued := d.plan.Release, d.open.continued
	if r == nil || !d.HoldsLease && !d.open.isLooking {
		return
	}
	o := &Opening{Continues: continued != nil}
	if d.open.isLooking {
		o.Run, r.Opening = *continued, o
		return
	}
	changed := changedSubjects(d)
	if len(changed) == 0 && !hasOpenRun(d) && (!d.Wait || r.Revision == nil) {
		return
	}
	o.Declared = declaredOf(d)
	o.Head = openrun.Head{Settings: d.Settings, Seal: o.Declared.Seal, Parent: d.facts.Set.Object}
	o.Run, o.Changes = runOf(d), changesToRecord(d, changed)
	noteFacts(&o.Run, changed)
	noteRestarts(d, &o.Run)
	noteOldFailures(d, &o.Run)
	if continued != nil {
		for _, address := range continued.Journals {
			o.Earlier = append(o.Earlier, d.facts.Journals[address.Name])
		}
		known, isRemade := changesOf(d, *continued), map[meta.ID]bool{}
		for _, s := range changed {
			isRemade[s.ID] = s.ProgressKey != ""
		}
		o.Changes = slices.DeleteFunc(o.Changes, func(c openrun.Change) bool {
			return continued.IsUnrecorded || isCovered(c, known[c.Object()], isRemade[c.Object()])
		})
	}
	r.Opening = o
}

func runOf(d *Draft) set.Run {
	run := set.Run{Digest: declaredOf(d).Digest, Began: d.Now.UTC(), RollbackTo: d.Settings.RollbackTo}
	if continued := d.open.continued; continued != nil {
		if run = *continued; run.State == set.Failed { // Another try has all its time, and older failures do not count against it.
			run.Began, run.Waits, run.Templates, run.Cause = d.Now.UTC(), nil, nil, ""
		}
	}
	if !d.NoBlock {
		run.Waits = nil
	}
	run.State, run.Wait, run.NoBlock, run.Failures = set.Running, d.Wait, d.NoBlock, max(run.Failures, d.open.failures)
	return run
}

// changedSubjects returns the objects that the run may write. A wrapper that has not been asked may, whatever it shows.
func changedSubjects(d *Draft) []*subject {
	mayChange := make([]bool, len(d.subjects))
	parallel.Each(d.subjects, runtime.GOMAXPROCS(0), func(i int, s *subject) {
		_, hasAnswered := d.facts.Wrappers[s.Entry]
		mayChange[i] = !d.isUnchanged(s) || s.Origin == Wrapped && s.isApply() && !hasAnswered || s.Restarting != nil
	})
	var changed []*subject
	for i, s := range d.subjects {
		if mayChange[i] {
			changed = append(changed, s)
		}
	}
	return changed
}

// mostStopping bounds the workloads that a parent names for the sake of their pods.
const mostStopping = 1000

// noteFacts adds to a run what it must know even if its journal cannot be stored.
func noteFacts(run *set.Run, changed []*subject) {
	run.Outdated, run.Adopted, run.Replicas = slices.Clone(run.Outdated), slices.Clone(run.Adopted), maps.Clone(run.Replicas)
	for _, s := range where(changed, func(s *subject) bool { return s.Live != nil }) {
		if s.RunsAnew() || s.IsReplaced {
			run.Outdated = append(run.Outdated, tree.UID(s.Live))
		}
		if key := set.KeyOf(s.ID, ""); s.StopsPods && !slices.Contains(run.Stopping, key) && len(run.Stopping) < mostStopping {
			run.Stopping = append(slices.Clip(run.Stopping), key)
		}
		if s.adopts() {
			run.Adopted = append(run.Adopted, set.KeyOf(s.ID, ""))
		}
		if replicas, hasReplicas := tree.At(s.Live, "spec", "replicas").(int64); hasReplicas && s.MayRecreate && s.OrphansPods {
			if run.Replicas == nil {
				run.Replicas = map[string]int64{}
			}
			run.Replicas[set.KeyOf(s.ID, "")] = replicas
		}
	}
	run.Outdated, run.Adopted = slices.Compact(slices.Sorted(slices.Values(run.Outdated))), slices.Compact(slices.Sorted(slices.Values(run.Adopted)))
}

func (s *subject) adopts() bool {
	return s.Live != nil && !s.isMember && s.Directive.Membership == goal.Join && !s.RunsAnew()
}

// changesToRecord returns one change for each object that the run may write, or detach from an owner.
func changesToRecord(d *Draft, changed []*subject) []openrun.Change {
	places := map[meta.ID]int{}
	var changes []openrun.Change
	for _, s := range changed {
		if _, isKnown := places[s.ID]; !isKnown {
			places[s.ID], changes = len(changes), append(changes, changeOf(d, s))
		}
		addWrite(d, &changes[places[s.ID]], s)
	}
	isDoomed := map[string]bool{}
	for _, c := range changes {
		isDoomed[tree.UID(c.Before)] = c.MayDelete()
	}
	for _, s := range d.where((*subject).outlivesRun) {
		if _, isKnown := places[s.ID]; !isKnown && slices.ContainsFunc(meta.OwnerUIDs(s.Live), func(uid string) bool { return isDoomed[uid] }) {
			places[s.ID], changes = len(changes), append(changes, changeOf(d, s))
		}
	}
	return changes
}

// changeOf returns what an object was before the run.
func changeOf(d *Draft, s *subject) openrun.Change {
	c := openrun.Change{Place: openrun.Place{ID: revision.ObjectID(s.ID)}, Origin: s.storedOrigin(), Outlives: s.outlivesRun(), IsOfNewKind: s.isKindAbsent()}
	before := s.Live
	if before == nil && !s.WasRead && !c.IsOfNewKind { // Its own version is not served yet, but the set may have read it in another.
		before = d.facts.Set.Labelled[s.ID]
		c.IsUnread = before == nil
	}
	if s.Entry == NotQueued {
		c.Origin = revision.Declared
	}
	c.Before, c.Existed, c.Version = before, before != nil, cmp.Or(tree.GVK(before).Version, tree.GVK(s.Intent).Version)
	return c
}

// addWrite adds to a change what one entry of the run does to its object.
func addWrite(d *Draft, c *openrun.Change, s *subject) {
	c.Lost, c.Outlives = cmp.Or(c.Lost, s.Lost), c.Outlives || s.outlivesRun()
	c.IsForwardOnly = c.IsForwardOnly || s.IsForwardOnly
	if r := s.Restarting; r != nil {
		c.Restart = &openrun.Restart{Mark: s.ForeseenMark(), Starts: r.Starts}
		for _, id := range r.Settings {
			c.Restart.Settings = append(c.Restart.Settings, revision.ObjectID(id))
		}
	}
	switch {
	case s.Verb == Restart:
		return
	case s.Verb == Disown:
		c.Disown = &openrun.Disown{Manager: s.Disowning.Manager, Heir: s.Disowning.Heir, IsKept: s.Disowning.IsKept, StaysAMember: s.Disowning.StaysAMember}
		for _, owner := range s.Disowning.Owners {
			c.Disown.Owners = append(c.Disown.Owners, revision.Owner(owner))
		}
		return
	case s.IsDelete() || s.IsSuperseded:
		c.Deletes, c.Orphans, c.HeldNothing = true, d.OrphansDependants, s.Directive.HoldsNothing
		return
	}
	c.Recreates, c.Orphans = c.Recreates || s.MayRecreate || s.RunsAnew(), s.OrphansPods || s.MayRecreate && d.OrphansDependants
	c.Deletes = c.Deletes || s.hook != nil && (s.hook.DeleteOnSuccess || s.hook.DeleteOnFailure)
	c.Apply = &openrun.Apply{
		Declaration: s.Entry + 1, Membership: string(s.Directive.Membership), TakeOver: s.TakeOver,
		LeavesContent: s.Update == policy.Never, Adopts: s.adopts(), OnceDigest: s.SpecDigest, Target: d.facts.Wrappers[s.Entry].Object,
		TakesMember: s.isMemberOfSource,
	}
	if s.Entry == NotQueued || s.Observation {
		c.Apply.Declaration, c.Apply.Intent, c.Apply.Base = 0, s.Intent, s.Base
	}
}

// isCovered reports whether the earlier changes of a run's object let an undo take this one back too. They do not if someone
// has written or replaced the object since. isRemade is true for a hook or a Job, where a new object is the run's own.
func isCovered(c openrun.Change, earlier []recorded, isRemade bool) bool {
	if len(earlier) == 0 {
		return false
	}
	latest := earlier[len(earlier)-1].Change
	switch {
	case c.Before == nil || tree.Terminating(c.Before):
		return true
	case tree.UID(c.Before) != tree.UID(latest.Before):
		return isRemade && c.Apply != nil && !c.Apply.Adopts
	}
	appliesAlike := c.Apply == nil || latest.Apply != nil && slices.Equal(c.Apply.TakeOver, latest.Apply.TakeOver)
	restartsAlike := c.Restart == nil || latest.Restart != nil
	return appliesAlike && restartsAlike && (latest.MayDelete() || !c.MayDelete()) && len(merge.Changes(latest.Before, c.Before)) == 0
}

// RankedChanges returns the changes of the run's journal with their ranks, which only its graph can give.
func (p Plan) RankedChanges() []openrun.Change {
	depths, ranks := p.Operations.depths(), map[meta.ID]int{}
	for node, op := range slices.Backward(p.Operations) {
		if op.Type.Writes() {
			ranks[p.Objects[op.Objects[0]].ID] = depths[node]
		}
	}
	changes := slices.Clone(p.Release.Opening.Changes)
	for i := range changes {
		changes[i].Rank = ranks[changes[i].Object()]
	}
	return changes
}

// Amendment returns a journal for an object that is about to be recreated, and that someone has changed since the run opened.
// It is false if nothing has changed.
func (p Plan) Amendment(o Object, live tree.Object) (openrun.Change, bool) {
	changes := p.RankedChanges()
	at := slices.IndexFunc(changes, func(c openrun.Change) bool { return c.Object() == o.ID && c.Apply != nil })
	if at < 0 || live == nil || tree.UID(live) != tree.UID(o.Live) || len(merge.Changes(o.Live, live)) == 0 {
		return openrun.Change{}, false
	}
	c, apply := changes[at], *changes[at].Apply
	apply.Declaration, apply.Intent, apply.Base = 0, o.Intent, o.Base
	c.Before, c.Apply = live, &apply
	return c, true
}
