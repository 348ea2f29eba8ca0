package plan_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// withRevisions gives the set a history of five, with some revisions that have succeeded.
func withRevisions(n int) func(*plan.Snapshot) { return withRevisionsOf(n, "") }

func withRevisionsOf(n int, digest string) func(*plan.Snapshot) {
	return func(facts *plan.Snapshot) {
		facts.Set.History, facts.Set.LatestRevision, facts.Revisions = 5, n, nil
		for number := 1; number <= n; number++ {
			parts, _ := revision.Secrets(app, revision.Header{Number: number, Outcome: revision.Succeeded, Previous: number - 1, Limit: 5}, revision.Encoded{Digest: digest})
			facts.Revisions = append(facts.Revisions, revision.Gather(app, parts)...)
		}
	}
}

func replayOfFirst(objects ...tree.Object) *revision.Replay {
	r := &revision.Replay{Choice: revision.Choice{Number: 1, Asked: 1, ByHistory: 1}}
	for _, obj := range objects {
		r.Entries = append(r.Entries, revision.Entry{ID: idOf(obj), Intent: obj})
	}
	return r
}

func TestTheParent(t *testing.T) {
	controlled := edited(stays, ownedByA("Service", "operator", ", controller: true"))
	isOwned := func(want bool, objects ...tree.Object) row {
		return row{queue: applies(objects...), request: inSet, check: func(t *testing.T, d decided) { same(t, "owned", len(d.Release.Owners) > 0, want) }}
	}
	unreadable := func(facts *plan.Snapshot) {
		facts.Set.Unreadable = []set.UnreadableKind{{Kind: idOf(doc(gadget)).GroupKind(), Err: errors.New("it serves no version")}}
		delete(facts.Set.Labelled, idOf(doc(gadget)))
	}
	expiring := jobOf("expiring", "a")
	runRows(t, map[string]row{
		"it lists what is applied or kept": {
			queue: slices.Concat(applies(stays, expiring, jobOf("once", "a", "annotations: {davit/update: once}")), foreign(applies(doc("Secret/dns")))), request: inSet,
			live: live(member(claim, "annotations: {davit/keep: 'true'}"), member(doc("Secret/left"))),
			check: func(t *testing.T, d decided) {
				want := set.List{idOf(stays): set.Expected, idOf(expiring): set.Expected, idOf(jobOf("once", "a")): set.Optional, idOf(claim): set.Expected}
				same(t, "before the run", d.Parent(set.Notes{}, nil).List, want)
				outcomes := make([]plan.Outcome, len(d.Objects))
				outcomes[1].Stored, outcomes[5].StaysAMember = edited(expiring, "spec: {ttlSecondsAfterFinished: 1}"), true
				want[idOf(expiring)], want[idOf(doc("Secret/left"))] = set.Optional, set.Expected
				same(t, "after it", d.Parent(set.Notes{}, outcomes).List, want)
			},
		},
		"a Job that the run has given no more time to live is expected": {
			queue: applies(expiring), request: inSet, live: live(member(expiring, "spec: {ttlSecondsAfterFinished: 1}")),
			check: func(t *testing.T, d decided) {
				same(t, "listed", d.Parent(set.Notes{}, []plan.Outcome{{Stored: expiring}}).List.Of(idOf(expiring)), set.Expected)
			},
		},
		"it goes on listing what cannot be read": {
			queue: applies(stays), request: inSet, live: live(member(doc(gadget))), facts: unreadable,
			check: func(t *testing.T, d decided) {
				same(t, "listed", d.Parent(set.Notes{}, nil).List.Of(idOf(doc(gadget))), set.Expected)
				mentions(t, d.Warnings, "neither see nor prune")
			},
		},
		"and is not deleted over it": {
			request: inSetWith(func(r *plan.Request) { r.DeleteSet = true }), live: live(member(doc(gadget))), facts: unreadable, refused: []string{"set ns/app: holds data"},
		},
		"the controller of all members owns it": isOwned(true, controlled),
		"not that of some":                      isOwned(false, controlled, claim),
		"not one in the run":                    isOwned(false, controlled, edited(doc("Service/operator"), ownedByA("Service", "operator", ", controller: true"))),
		"not one in another namespace":          isOwned(false, tree.With(controlled, "other", "metadata", "namespace")),
		"a parent that is lost is not silent": {
			queue: applies(stays), request: inSet,
			facts: func(facts *plan.Snapshot) {
				facts.Leftovers = map[meta.ID]tree.Object{idOf(stays): member(stays), idOf(claim): member(claim)}
			},
			check: func(t *testing.T, d decided) {
				mentions(t, d.Warnings, "are not pruned: PersistentVolumeClaim ns/data; ")
			},
		},
	})
}

func TestHistoryAndIdleness(t *testing.T) {
	keeps := func(n int) plan.Request { return inSetWith(func(r *plan.Request) { r.History = &n }) }
	first, _ := row{queue: applies(stays), request: keeps(5)}.decide()
	atThis := withRevisionsOf(2, first.Release.Revision.Digest)
	type verdict struct{ Adds, Trims, IsIdle bool }
	is := func(queue []plan.Declaration, request plan.Request, facts func(*plan.Snapshot), want verdict) row {
		return row{queue: queue, request: request, live: live(member(stays)), facts: facts, check: func(t *testing.T, d decided) {
			same(t, "the verdict", verdict{d.Release.Revision != nil, d.Release.Trims, d.IsIdle}, want)
		}}
	}
	wrapped := applies(stays)
	wrapped[0].Origin = plan.Wrapped
	outdated := inSetWith(func(r *plan.Request) { r.Replay = replayOfFirst(stays); r.Replay.Asked = 0 })
	runRows(t, map[string]row{
		"nothing differs":                  is(applies(stays), inSet, nil, verdict{IsIdle: true}),
		"nor for a wrapper":                is(wrapped, inSet, nil, verdict{IsIdle: true}),
		"a foreign value may always write": is(foreign(applies(stays)), inSet, nil, verdict{}),
		"a field differs":                  is(applies(edited(stays, "data: {a: b}")), inSet, nil, verdict{}),
		"a member is new":                  is(applies(stays, claim), inSet, nil, verdict{}),
		"the history is turned on":         is(applies(stays), keeps(5), nil, verdict{Adds: true}),
		"the current revision is the same": is(applies(stays), inSet, atThis, verdict{IsIdle: true}),
		"but damaged":                      is(applies(stays), inSet, func(facts *plan.Snapshot) { atThis(facts); facts.IsDamaged = true }, verdict{Adds: true}),
		"it declares otherwise":            is(applies(stays), inSet, withRevisions(2), verdict{Adds: true}),
		"the history is shortened":         is(applies(stays), keeps(1), atThis, verdict{Trims: true}),
		"or turned off":                    is(applies(stays), keeps(0), atThis, verdict{Trims: true}),
		"a dry run adds none":              is(applies(stays), inSetWith(func(r *plan.Request) { r.DryRun, r.History = true, new(5) }), nil, verdict{}),
		"a message with no history": {
			queue: applies(stays), request: inSetWith(func(r *plan.Request) { r.HasMessage = true }),
			check: func(t *testing.T, d decided) { mentions(t, d.Warnings, "the message is not stored") },
		},
		"a wrapper that stores more than it shows is not replayed": {
			queue: wrapped, request: keeps(5),
			check: func(t *testing.T, d decided) {
				same(t, "as shown", d.AlteredEntries(func(int) tree.Object { return member(stays) }), nil)
				same(t, "with more", d.AlteredEntries(func(int) tree.Object { return member(edited(stays, "data: {a: b}")) }), []int{0})
			},
		},
		"a rollback's default target has moved": {queue: applies(stays), request: outdated, facts: withRevisions(3), refused: []string{"conflict: another run has changed the history"}},
		"its history has gone":                  {queue: applies(stays), request: outdated, refused: []string{"conflict: another run has deleted the set"}},
	})
}

func TestAPlanSurvivesJSON(t *testing.T) {
	ignoring := doc(web, "spec: {replicas: 2}", "annotations: {davit/ignore: 'spec.replicas, spec.template.spec.containers[name=a].image', davit/after: Secret/outside}")
	d, problems := row{
		queue:   applies(ignoring, jobOf("once", "a", "annotations: {davit/update: once}"), hookOf(jobOf("hook", "a"), "pre-upgrade,post-upgrade")),
		request: inSetWith(func(r *plan.Request) { r.HelmHooks, r.Wait, r.History = true, true, new(3) }), live: live(member(ignoring), member(stays)),
	}.decide()
	text, err := json.Marshal(d.Plan)
	var read plan.Plan
	if err = errors.Join(err, utiljson.Unmarshal(text, &read)); err != nil || len(problems) > 0 {
		t.Fatal(err, problems)
	}
	if diff := cmp.Diff(d.Plan, read, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	keys := map[string]bool{}
	for _, op := range read.Operations {
		if key := read.Key(op); op.Type != plan.Join && keys[key] {
			t.Errorf("two operations have the key %s", key)
		} else {
			keys[key] = true
		}
	}
}
