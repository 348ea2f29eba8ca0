package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// leftOpen returns the facts that the run of a row leaves if it is killed. edit, if any, adds what it had stored by then.
func leftOpen(t *testing.T, killed row, edit func(*set.Run)) func(*plan.Snapshot) {
	t.Helper()
	d, problems := killed.decide()
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	opening := d.Release.Opening
	shares, err := openrun.Encode(opening.Head, opening.Declared, opening.Changes, namespace)
	if err != nil {
		t.Fatal(err)
	}
	journal, err := openrun.Decode(shares, namespace)
	if err != nil {
		t.Fatal(err)
	}
	run := opening.Run
	if run.Journals = []parcel.Address{{Name: "journal"}}; edit != nil {
		edit(&run)
	}
	return func(facts *plan.Snapshot) {
		facts.Set.Object, facts.Set.Runs = tree.Object{}, set.Runs{Open: []set.Run{run}}
		facts.Seals, facts.Journals = map[string]string{"journal": journal.Seal}, map[string]plan.StoredJournal{"journal": {Journal: journal}}
	}
}

func continues(want bool) func(*testing.T, decided) {
	return func(t *testing.T, d decided) { same(t, "goes on with the open run", d.Continues, want) }
}

func TestWhichRunGoesOnWithAnOpenOne(t *testing.T) {
	settings, token := doc("ConfigMap/settings", "data: {a: new}"), doc("Secret/token", "stringData: {a: one}")
	open := leftOpen(t, row{request: inSet, queue: applies(settings, token)}, nil)
	resumes := inSetWith(func(r *plan.Request) { r.Resumes = true })
	runRows(t, map[string]row{
		"the same declarations":     {request: inSet, facts: open, queue: applies(settings, token), check: continues(true)},
		"the same in another order": {request: inSet, facts: open, queue: applies(token, settings), check: continues(true)},
		"another field":             {request: inSet, facts: open, queue: applies(edited(settings, "data: {a: newer}"), token), check: continues(false)},
		"another value of a Secret": {request: inSet, facts: open, queue: applies(settings, edited(token, "stringData: {a: two}")), check: continues(false)},
		"a resume of what has been replaced": {
			request: resumes, facts: open, queue: applies(settings), refused: []string{"conflict: another run has closed or replaced"},
		},
	})
}

func TestWhatAJournalHolds(t *testing.T) {
	kept, changed := doc("ConfigMap/same", "data: {a: b}"), doc("ConfigMap/changed", "data: {a: old}")
	recorded := func(want ...string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) {
			var names []string
			for _, c := range d.Release.Opening.Changes {
				names = append(names, c.ID.Name)
			}
			same(t, "the changes", slices.Sorted(slices.Values(names)), want)
		}
	}
	upgrade := row{
		request: inSet, queue: applies(kept, edited(changed, "data: {a: new}"), doc("ConfigMap/new")),
		live: live(member(kept), member(changed), member(doc("ConfigMap/pruned"))), check: recorded("changed", "new", "pruned"),
	}
	again := upgrade
	again.facts, again.check = leftOpen(t, upgrade, nil), recorded()
	drifted := again
	drifted.live, drifted.check = live(member(kept, "data: {a: drifted}"), member(changed)), recorded("same")
	mended, replaced := again, again
	mended.live, mended.check = live(member(kept), member(changed, "data: {a: mended}")), recorded("changed")
	replaced.live, replaced.check = live(member(kept), member(changed, "uid: newer"), existing(doc("ConfigMap/new"))), recorded("changed", "new")
	runRows(t, map[string]row{
		"what someone has written since":             mended,
		"what someone has made since":                replaced,
		"only what the run changes":                  upgrade,
		"nothing that its earlier journal has":       again,
		"what has come to change since it had begun": drifted,
		"no run opens that changes nothing": {request: inSet, queue: applies(kept), live: live(member(kept)), check: func(t *testing.T, d decided) {
			same(t, "opens", d.Release != nil && d.Release.Opening != nil, false)
		}},
	})
}

func TestWhatARunTakesUpFromAnOpenOne(t *testing.T) {
	settings, theirs := doc("ConfigMap/settings"), doc("Secret/theirs")
	adopting := row{request: inSet, queue: applies(settings, theirs), live: live(existing(theirs))}
	withoutJournal := func(run *set.Run) { run.Journals, run.IsUnrecorded = nil, true }

	database := doc("StatefulSet.apps/db", "annotations: {davit/update: recreate-orphan}", "spec: {serviceName: old}")
	renamed := edited(database, "spec: {serviceName: new}")
	recreating := row{request: inSet, queue: applies(renamed), live: live(member(database, "spec: {serviceName: old, replicas: 3}"))}
	carriesReplicas := func(t *testing.T, d decided) {
		same(t, "replicas", tree.Int(d.object("db").Directive.Predecessor, "spec", "replicas"), 3)
	}

	check := doc("Job.batch/check", "annotations: {davit/update: always}")
	rerunning := row{request: inSet, queue: applies(check), live: live(member(check))}
	runsAnew := func(want bool) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "runs anew", d.object("check").RunsAnew(), want) }
	}
	runRows(t, map[string]row{
		"an adopted object is given back": {
			request: inSet, facts: leftOpen(t, adopting, nil), queue: applies(settings), live: live(member(theirs)),
			want: []string{"apply settings", "disown theirs: given back"},
		},
		"also without a journal": {
			request: inSet, facts: leftOpen(t, adopting, withoutJournal), queue: applies(settings), live: live(member(theirs)),
			want:  []string{"apply settings", "disown theirs: given back"},
			check: func(t *testing.T, d decided) { mentions(t, d.object("theirs").Warnings, "no journal") },
		},
		"an object that it has created is pruned": {
			request: inSet, facts: leftOpen(t, adopting, nil), queue: applies(theirs), live: live(member(theirs), member(settings)),
			want: []string{"apply theirs", "prune settings"},
		},
		"replicas outlast a recreate that was cut in two": {request: inSet, facts: leftOpen(t, recreating, nil), queue: applies(renamed), check: carriesReplicas},
		"they do so without a journal":                    {request: inSet, facts: leftOpen(t, recreating, withoutJournal), queue: applies(renamed), check: carriesReplicas},
		"a Job that it has yet to start runs": {
			request: inSet, facts: leftOpen(t, rerunning, nil), queue: applies(check), live: live(member(check)), check: runsAnew(true),
		},
		"a Job that it has started does not start again": {
			request: inSet, facts: leftOpen(t, rerunning, nil), queue: applies(check), live: live(member(check, "uid: its-own")), check: runsAnew(false),
		},
	})
}

func TestWhenFailedDeclarationsAreHeldOff(t *testing.T) {
	now, settings := time.Unix(1e9, 0), doc("ConfigMap/settings")
	first, _ := row{request: inSet, queue: applies(settings)}.decide()
	failed := func(facts *plan.Snapshot) {
		facts.Set.Runs.Failure = &set.Failure{Digest: first.Release.Opening.Run.Digest, Cause: "it has crashed", Count: 1, Until: now.Add(time.Minute)}
	}
	reconciling := func(edit func(*plan.Request)) plan.Request {
		return inSetWith(func(r *plan.Request) {
			r.NoBlock, r.Now = true, now
			edit(r)
		})
	}
	asItIs := reconciling(func(*plan.Request) {})
	runRows(t, map[string]row{
		"the same, soon after": {request: asItIs, facts: failed, queue: applies(settings), refused: []string{"it has crashed"}},
		"other declarations":   {request: asItIs, facts: failed, queue: applies(edited(settings, "data: {a: b}"))},
		"once the time is up":  {request: reconciling(func(r *plan.Request) { r.Now = now.Add(time.Minute) }), facts: failed, queue: applies(settings)},
		"on request":           {request: reconciling(func(r *plan.Request) { r.Retry = true }), facts: failed, queue: applies(settings)},
		"in a run that blocks": {request: reconciling(func(r *plan.Request) { r.NoBlock = false }), facts: failed, queue: applies(settings)},
	})
	same(t, "the third pause", plan.HoldOffAfter(3), 40*time.Minute)
}

func TestARunIsAnInstallUntilOneHasSucceeded(t *testing.T) {
	onInstall := doc("Job.batch/seed", "annotations: {helm.sh/hook: pre-install}")
	withHooks := inSetWith(func(r *plan.Request) { r.HelmHooks = true })
	noted := func(installed set.Installed) func(*plan.Snapshot) {
		return func(facts *plan.Snapshot) { facts.Set.Installed = installed }
	}
	installs := func(want bool, facts func(*plan.Snapshot), there ...tree.Object) row {
		return row{request: withHooks, queue: applies(onInstall, doc("ConfigMap/new")), live: there, facts: facts, check: func(t *testing.T, d decided) {
			same(t, "the install hook runs", d.object("seed").Verb == plan.RunHook, want)
		}}
	}
	old := member(doc("ConfigMap/old"))
	runRows(t, map[string]row{
		"no set":                             installs(true, nil),
		"members of an install that died":    installs(true, noted(set.IsNotInstalled), old),
		"a set that is installed":            installs(false, noted(set.IsInstalled), old),
		"a parent that does not say":         installs(false, nil, old),
		"such a one with only a kept member": installs(true, nil, member(doc("ConfigMap/old", "annotations: {davit/keep: 'true'}"))),
	})
}

func TestWhichMovesAnOpenRunLeavesToTakeBack(t *testing.T) {
	moved := doc("Secret/moved")
	taking := func(list set.List) func(*plan.Snapshot) {
		request := inSetWith(func(r *plan.Request) { r.Sources = []set.Source{{Set: rival, List: list}} })
		return leftOpen(t, row{request: request, queue: applies(moved), live: live(ofRival(moved))}, nil)
	}
	next := func(moves int, facts func(*plan.Snapshot), queue ...tree.Object) row {
		return row{request: inSet, facts: facts, queue: applies(queue...), live: live(member(moved)), check: func(t *testing.T, d decided) {
			same(t, "moves", len(d.Release.AbandonedMoves), moves)
		}}
	}
	listed := set.List{idOf(moved): set.Expected}
	runRows(t, map[string]row{
		"one that the next run drops":  next(1, taking(listed), stays),
		"not one that it declares too": next(0, taking(listed), stays, moved),
		"not that of a copy":           next(0, taking(set.List{}), stays),
	})
}

func TestWhenATemplateIsChecked(t *testing.T) {
	web := func(image string) tree.Object {
		return withPods("Deployment.apps", "web", "", "containers: [{name: a, image: "+image+"}]")
	}
	upgrade := row{request: inSet, queue: applies(web("new")), live: live(member(web("old")))}
	written := func(run *set.Run) { run.Templates = []string{set.KeyOf(idOf(web("")), "")} }
	checks := func(want bool, facts func(*plan.Snapshot), image string, more ...tree.Object) row {
		return row{request: inSet, facts: facts, queue: applies(append(more, web("new"))...), live: live(member(web(image))), check: func(t *testing.T, d decided) {
			same(t, "it checks", d.Operations.Has(plan.CheckTemplates), want)
		}}
	}
	runRows(t, map[string]row{
		"not in a plain run":              checks(false, nil, "old"),
		"after a hook":                    checks(true, nil, "old", doc("Job.batch/j", "annotations: {helm.sh/hook: 'post-install,post-upgrade'}")),
		"if it is back since a call":      checks(true, leftOpen(t, upgrade, written), "old"),
		"not if it is as that wrote it":   checks(false, leftOpen(t, upgrade, written), "new"),
		"not if it has yet to be written": checks(false, leftOpen(t, upgrade, nil), "old"),
		"not in another try": checks(false, leftOpen(t, upgrade, func(run *set.Run) {
			written(run)
			run.State = set.Failed
		}), "old"),
	})
}
