package plan_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

var (
	stays = doc("ConfigMap/stays")
	claim = doc("PersistentVolumeClaim/data")
)

func ownedByA(kind, name, flags string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: %s, name: %s, uid: %[2]s%s}]", kind, name, flags)
}

func TestWhatIsPruned(t *testing.T) {
	left := doc("Secret/left")
	leaves := func(obj tree.Object, want string) row {
		return row{queue: applies(stays), request: inSet, live: live(member(stays), obj), want: []string{"apply stays", want}}
	}
	copied := leaves(member(left), "keep left: the set does not list it")
	copied.unlisted = []string{"left"}
	going := leaves(member(left, "deletionTimestamp: '2026-01-01T00:00:00Z'"), "prune left")
	going.unlisted = []string{"left"}
	runRows(t, map[string]row{
		"a member that has left":             leaves(member(left), "prune left"),
		"one with keep":                      leaves(member(left, "annotations: {davit/keep: 'true'}"), "keep left: the annotation davit-k8s.github.io/keep"),
		"one that Helm keeps":                leaves(member(left, "annotations: {helm.sh/resource-policy: keep}"), "keep left: helm.sh/resource-policy"),
		"one that has become shared":         leaves(member(left, "annotations: {davit/shared: 'true'}"), "keep left: it is shared"),
		"one that a controller has adopted":  leaves(member(left, ownedByA("Service", "web", ", controller: true")), "keep left: Service web controls it"),
		"one whose controller was declared":  leaves(member(edited(left, ownedByA("Service", "web", ", controller: true"))), "prune left"),
		"an object that inherited the label": leaves(existing(left, "labels: {applyset.kubernetes.io/part-of: "+app.ID+"}"), "keep left: only inherited"),
		"a copy of a member":                 copied,
		"one that an earlier run has pruned": going,
		"nothing without a set":              {queue: applies(stays), live: live(member(left)), want: []string{"apply stays"}},
		"nothing that the queue deletes":     {queue: append(applies(stays), deletes(left)...), request: inSet, live: live(member(left)), want: []string{"apply stays", "delete left"}},
		"no member that a foreign value names": {
			queue: foreign(applies(doc(gadget))), request: inSet, live: live(member(doc(gadget))), want: []string{"apply one"},
			check: func(t *testing.T, d decided) {
				same(t, "the list", d.Parent(set.Notes{}, nil).List, set.List{idOf(doc(gadget)): set.Optional})
			},
		},
		"not one that a Policy shares, when the set is deleted": {
			request: inSetWith(func(r *plan.Request) {
				r.DeleteSet, r.Declaring.Policies = true, []revision.Policy{{ID: revision.ObjectID(idOf(left)), Shared: true}}
			}),
			live: live(member(stays), member(left)), want: []string{"prune stays", "disown left: it is shared"},
		},
		"not what a rollback cannot replay": {
			queue: applies(stays), live: live(member(stays), member(left)), facts: withRevisions(1),
			request: inSetWith(func(r *plan.Request) {
				r.Replay = replayOfFirst(stays, left, doc("Secret/gone"))
				r.Replay.Spared = map[meta.ID]string{idOf(left): "it was wrapped", idOf(doc("Secret/gone")): "it was an observation"}
			}),
			want: []string{"apply stays", "keep left: it was wrapped", "keep gone: it was an observation"},
		},
	})
}

func TestAPruneIsJudgedAgain(t *testing.T) {
	judged := member(doc("Secret/left"))
	judge := plan.Pruning{Set: app, List: set.List{meta.IDOf(judged): set.Expected}, Manager: goal.DefaultManager}
	for name, c := range map[string]struct {
		now      tree.Object
		why      string
		isMember bool
	}{
		"gone":      {nil, "", false},
		"edited":    {edited(judged, "labels: {a: b}"), "", true},
		"kept":      {edited(judged, "annotations: {davit/keep: 'true'}"), "it has the annotation davit-k8s.github.io/keep", true},
		"made anew": {existing(doc("Secret/left"), "uid: new"), "it is a newer object of the same name", false},
	} {
		if why, isMember := judge.JudgeAgain(judged, c.now); why != c.why || isMember != c.isMember {
			t.Errorf("%s: got %q, %t", name, why, isMember)
		}
	}
}

func TestWhatWouldTakeARemainingMemberAlongIsKept(t *testing.T) {
	owned := doc("Gadget.a.test/other/one", ownedByA("Secret", "owner", ""))
	token := doc("Secret/other/token", "type: kubernetes.io/service-account-token")
	holders := live(
		member(doc("Namespace/ns")), member(doc("Namespace/other")), member(doc("Secret/other/free")),
		member(doc("Secret/other/owner"), ownedByA("Secret", "top", "")), member(doc("Secret/other/top")), member(doc("ServiceAccount/other/robot")), member(doc(crd)),
	)
	mayLoseData := inSetWith(func(r *plan.Request) { r.AllowDataLoss, r.AllowEmpty = true, true })
	const gadgetGoes = ": deleting it would delete Gadget other/one"
	runRows(t, map[string]row{
		"its owners, its account, its Namespace and its CRD": {
			queue: applies(owned, token), request: mayLoseData,
			live: append(live(member(owned), member(token, "annotations: {kubernetes.io/service-account.uid: robot}")), holders...),
			want: []string{
				"apply one", "apply token", "keep ns: it holds the set's parent", "keep other" + gadgetGoes, "prune free", "keep owner" + gadgetGoes,
				"keep top: deleting it would delete Secret other/owner", "keep robot: deleting it would delete Secret other/token", "keep gadgets.a.test" + gadgetGoes,
			},
		},
		"nothing when no member is left": {
			request: mayLoseData, live: holders,
			want: []string{"prune ns", "prune other", "prune free", "prune owner", "prune top", "prune robot", "prune gadgets.a.test"},
		},
		"not an owner that the declaration drops": {
			queue: applies(stays), request: inSet, live: live(member(edited(stays, ownedByA("Secret", "owner", ""))), member(doc("Secret/owner"))),
			want: []string{"apply stays", "prune owner"},
		},
	})
}

func TestTheDataGuard(t *testing.T) {
	const pruning = "data: pruning it would destroy the data of its volume"
	owner := doc("ConfigMap/owner")
	ownsAClaim := func(facts *plan.Snapshot) { facts.Losses[idOf(owner)] = plan.Loss{Data: "its claim"} }
	runRows(t, map[string]row{
		"a prune":                    {queue: applies(stays), request: inSet, live: live(member(claim)), refused: []string{pruning}},
		"a prune that may lose data": {queue: applies(stays), request: inSetWith(func(r *plan.Request) { r.AllowDataLoss = true }), live: live(member(claim))},
		"a claim that is going":      {queue: applies(stays), request: inSet, live: live(member(claim, "deletionTimestamp: '2026-01-01T00:00:00Z'"))},
		"a delete of Sync's":         {queue: synced(deletes(claim)), live: live(existing(claim)), refused: []string{pruning}},
		"one of a foreign value":     {queue: foreign(synced(deletes(claim))), live: live(existing(claim)), refused: []string{pruning}},
		"a replacement":              {queue: append(deletes(claim), applies(claim)...), live: live(existing(claim)), refused: []string{"data: replacing it"}},
		"an owner of data":           {queue: applies(stays), request: inSet, live: live(member(owner)), facts: ownsAClaim, refused: []string{"owner: would destroy its claim"}},
		"what cannot be judged": {
			queue: applies(stays), request: inSet, live: live(member(owner)), refused: []string{"owner: no answer"},
			facts: func(facts *plan.Snapshot) { facts.Losses[idOf(owner)] = plan.Loss{Err: errors.New("no answer")} },
		},
		"a delete by name passes unasked": {
			queue: deletes(claim), live: live(existing(claim)),
			check: func(t *testing.T, d decided) { same(t, "asked", wasAsked[plan.AskLosses](d), false) },
		},
		"but an undo learns what it takes along": {
			queue: deletes(owner, stays), live: live(existing(owner)), facts: ownsAClaim,
			check: func(t *testing.T, d decided) { same(t, "lost", d.object("owner").Lost, "its claim") },
		},
		"a teardown asks only for what is there now": {
			request: inSetWith(func(r *plan.Request) { r.DeleteSet = true }), live: live(member(owner)),
			check: func(t *testing.T, d decided) {
				for _, question := range d.asked {
					if q, ok := question.(plan.AskLosses); ok {
						same(t, "it is a teardown, of what it names", []bool{q.Going.IsTeardown, q.Going.Has(member(owner)), q.Going.Has(existing(stays))}, []bool{true, true, false})
					}
				}
				same(t, "asked", wasAsked[plan.AskLosses](d), true)
			},
		},
	})
}

func TestWhatIsShared(t *testing.T) {
	common := doc("ConfigMap/common", "annotations: {davit/shared: 'true'}")
	runRows(t, map[string]row{
		"it leaves the set, and no undo deletes it": {
			queue: applies(common, stays), request: inSet, live: live(member(common)), want: []string{"apply common", "apply stays"},
			check: func(t *testing.T, d decided) {
				same(t, "membership", []goal.Membership{d.object("common").Directive.Membership, d.object("stays").Directive.Membership}, []goal.Membership{goal.Leave, goal.Join})
				same(t, "spared", []bool{d.object("common").WhyUndoSpares() != "", d.object("stays").WhyUndoSpares() != ""}, []bool{true, false})
				same(t, "the list", d.Parent(set.Notes{}, nil).List, set.List{idOf(stays): set.Expected})
			},
		},
		"Sync keeps it by its declaration": {queue: synced(deletes(common)), live: live(existing(doc("ConfigMap/common"))), want: []string{"keep common: it is shared"}},
		"Sync keeps it by the live object": {queue: foreign(synced(deletes(common))), live: live(existing(common)), want: []string{"keep common: it is shared"}},
		"a delete by name removes it":      {queue: deletes(common), live: live(existing(common)), want: []string{"delete common"}},
		"a rollback leaves it": {
			queue: applies(common), live: live(existing(common)), facts: withRevisions(1), want: []string{"keep common: a rollback leaves it"},
			request: inSetWith(func(r *plan.Request) { r.Replay = replayOfFirst(common) }),
		},
	})
}

func TestDisowning(t *testing.T) {
	disown := inSetWith(func(r *plan.Request) { r.DeleteSet, r.Heir = true, new("kubectl") })
	runRows(t, map[string]row{
		"each member is edited, and nothing else": {
			request: disown, unlisted: []string{"copy"}, want: []string{"disown stays", "disown data"},
			live: live(member(stays), member(claim), member(doc("Secret/copy")), member(doc("Secret/going"), "deletionTimestamp: '2026-01-01T00:00:00Z'")),
			check: func(t *testing.T, d decided) {
				same(t, "the edit", *d.object("data").Disowning, goal.Disowning{Set: app, Manager: goal.DefaultManager, Heir: "kubectl"})
				same(t, "writes and edits", []bool{d.Operations.Has(plan.Write), d.Operations.Has(plan.Edit)}, []bool{false, true})
				same(t, "a parent", d.Parent(set.Notes{}, nil).NeedsParent(), false)
			},
		},
		"not during a canary":           {request: disown, live: live(member(stays, "annotations: {davit/canary: '{}'}")), refused: []string{"stays: a canary is in progress"}},
		"not a set that does not exist": {request: disown, refused: []string{"set ns/app does not exist"}},
	})
}
