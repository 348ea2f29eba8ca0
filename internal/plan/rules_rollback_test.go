package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
)

func TestWhatASetDidNotCreate(t *testing.T) {
	theirs := doc("Secret/theirs")
	adopted := revision.AdoptedOf([]meta.ID{idOf(theirs)})
	withAdoption := func(facts *plan.Snapshot) {
		withRevisions(2)(facts)
		facts.Revisions[1].Adopted = adopted
	}
	notes := func(want revision.Adopted, facts func(*plan.Snapshot), there ...tree.Object) row {
		return row{queue: applies(stays, theirs), request: inSet, facts: facts, live: append(there, member(stays)), check: func(t *testing.T, d decided) {
			same(t, "adopted", d.Release.Revision.Adopted, want)
		}}
	}
	rollback := func(known revision.Adopted) plan.Request {
		return inSetWith(func(r *plan.Request) {
			r.Replay = replayOfFirst(stays)
			r.Replay.Adopted = known
		})
	}
	web := withPods("Deployment.apps", "web", "", "containers: [{name: a, envFrom: [{secretRef: {name: own}}]}]")
	releasesWeb := func(asked int, refused ...string) row {
		request := rollback(revision.AdoptedOf([]meta.ID{idOf(web)}))
		request.Replay.Asked = asked
		r := row{queue: applies(stays), request: request, facts: withRevisions(2), live: live(member(web), member(doc("Secret/own"))), refused: refused}
		if asked != 0 {
			r.check = func(t *testing.T, d decided) { same(t, "its Secret is released", d.object("own").IsReleased(), true) }
		}
		return r
	}
	runRows(t, map[string]row{
		"a workload takes along what it uses": releasesWeb(1),
		"and needs a named target":            releasesWeb(0, "web: no rollback brings back its earlier pods"),
		"a revision notes it":                 notes(adopted, withRevisions(1), existing(theirs)),
		"the next one repeats that":           notes(adopted, withAdoption, member(theirs)),
		"unless it makes the object anew":     notes(nil, withAdoption),
		"a rollback releases it": {
			queue: applies(stays), request: rollback(adopted), facts: withAdoption, live: live(member(theirs), member(doc("Secret/own"))),
			want:  []string{"apply stays", "prune own", "disown theirs: did not create it"},
			check: func(t *testing.T, d decided) { same(t, "released", d.object("theirs").IsReleased(), true) },
		},
		"one that has missed the adoption is refused": {
			queue: applies(stays), request: rollback(nil), facts: withAdoption, live: live(member(theirs)), refused: []string{"conflict: has adopted objects"},
		},
		"any other run prunes it": {queue: applies(stays), request: inSet, facts: withAdoption, live: live(member(theirs)), want: []string{"apply stays", "prune theirs"}},
	})
}

func TestARollbackBesideACanarysRelease(t *testing.T) {
	db := func(image string) tree.Object {
		return withPods("StatefulSet.apps", "db", "", "containers: [{name: a, image: "+image+"}]")
	}
	writtenBy := func(manager string) tree.Object {
		return member(db("v2"), "managedFields: [{manager: "+manager+", operation: Update, apiVersion: apps/v1, fieldsType: FieldsV1, "+
			`fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"a"}': {"f:image": {}}}}}}}}]`)
	}
	rollback := func(asked int, target string, there tree.Object, want string) row {
		replay := replayOfFirst(db(target))
		replay.Asked, replay.Current = asked, revision.Current{Number: 2, IsSettled: true, Intents: map[meta.ID]tree.Object{idOf(db("")): db("v1")}}
		return row{queue: applies(db(target)), request: inSetWith(func(r *plan.Request) { r.Replay = replay }), facts: withRevisions(2), live: live(there), want: []string{want}}
	}
	byDefault, afterFailure := rollback(0, "v1", writtenBy("davit"), "apply db"), rollback(1, "v1", writtenBy("davit"), "apply db")
	byDefault.refused, afterFailure.request.Replay.Current.IsSettled = []string{"db: give the target's number"}, false
	afterOpenRun := func(asked int, manager string, refused ...string) row {
		r, failed := rollback(asked, "v1", writtenBy(manager), "apply db"), leftOpen(t, row{request: inSet, queue: applies(db("v3")), live: live(writtenBy(manager))}, nil)
		r.request.Replay.Current, r.refused = revision.Current{}, refused
		r.facts = func(facts *plan.Snapshot) {
			withRevisions(2)(facts)
			failed(facts)
		}
		return r
	}
	runRows(t, map[string]row{
		"the default is refused after an open run too": afterOpenRun(0, "davit", "db: abort takes back only the open run"),
		"but not a named target":                       afterOpenRun(1, "davit"),
		"nor for drift":                                afterOpenRun(0, "kubectl-set"),
		"the default target is refused":                byDefault,
		"one of other changes leaves it":               rollback(1, "v1", writtenBy("davit"), "keep db: a canary"),
		"one of its own template applies":              rollback(1, "v0", writtenBy("davit"), "apply db"),
		"drift is mended":                              rollback(0, "v1", writtenBy("kubectl-set"), "apply db"),
		"so is what a failed run has left":             afterFailure,
	})
}
