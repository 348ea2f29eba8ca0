package plan_test

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

func hookOf(obj tree.Object, events string, annotations ...string) tree.Object {
	return edited(obj, "annotations: {"+strings.Join(append(annotations, "helm.sh/hook: '"+events+"'"), ", ")+"}")
}

func TestHooks(t *testing.T) {
	withHooks := inSetWith(func(r *plan.Request) { r.HelmHooks = true })
	seed, migration := hookOf(jobOf("seed", "a"), "pre-install"), hookOf(jobOf("migrate", "a"), "pre-upgrade")
	changed, wipe := edited(stays, "data: {a: b}"), hookOf(jobOf("wipe", "a"), "pre-delete")
	after := func(hook tree.Object, refused ...string) row {
		reference := idOf(hook).GroupKind().String() + "/" + tree.Name(hook)
		return row{queue: applies(edited(stays, "annotations: {davit/after: "+reference+"}"), hook), request: withHooks, refused: refused}
	}
	passed := after(hookOf(jobOf("check", "a"), "pre-install", "helm.sh/hook-delete-policy: hook-succeeded"))
	passed.check = func(t *testing.T, d decided) { same(t, "what it waits for", len(d.object("stays").After), 0) }
	runRows(t, map[string]row{
		"an install": {
			queue: applies(stays, seed, migration), request: withHooks, want: []string{"apply stays", "hook seed: pre-install", "skip migrate: hook for pre-upgrade"},
			check: func(t *testing.T, d decided) {
				same(t, "it runs anew, to success, as no member", []bool{d.object("seed").RunsAnew(), d.object("seed").MustSucceed, d.object("seed").Standing.IsMember()}, []bool{true, true, false})
			},
		},
		"an upgrade":         {queue: applies(changed, seed, migration), request: withHooks, live: live(member(stays)), want: []string{"apply stays", "skip seed: pre-install", "hook migrate: pre-upgrade"}},
		"no change, no hook": {queue: applies(stays, migration), request: withHooks, live: live(member(stays)), want: []string{"apply stays", "skip migrate: pre-upgrade"}},
		"unless a wrapper has proved to write": {
			queue: applies(stays, migration), live: live(member(stays)), want: []string{"apply stays", "hook migrate: pre-upgrade"},
			request: inSetWith(func(r *plan.Request) { r.HelmHooks, r.ExpectsChanges = true, true }),
		},
		"an uninstall": {queue: deletes(stays, wipe, seed), request: plan.Request{HelmHooks: true}, live: live(existing(stays)), want: []string{"delete stays", "hook wipe: pre-delete", "skip seed: pre-install"}},
		"before and after": {
			queue: applies(stays, hookOf(jobOf("both", "a"), "pre-install,post-install")), request: withHooks,
			want: []string{"apply stays", "hook both: pre-install", "hook both: post-install"},
		},
		"by weight, and then by name": {
			queue:   applies(stays, hookOf(doc("Secret/b"), "pre-install"), hookOf(doc("Secret/c"), "pre-install", "helm.sh/hook-weight: '-1'"), hookOf(doc("Secret/a"), "pre-install")),
			request: withHooks,
			check: func(t *testing.T, d decided) {
				same(t, "the hooks", d.Ordering.PreHooks, []plan.Hook{{Object: 2}, {Object: 3}, {Object: 1}})
			},
		},
		"a set runs them by default": {queue: applies(changed, migration, wipe), request: inSet, live: live(member(stays)), want: []string{"apply stays", "hook migrate: pre-upgrade", "skip wipe: pre-delete"}},
		"unless they are turned off": {
			queue: applies(changed, migration), request: inSetWith(func(r *plan.Request) { r.SkipsHooks = true }), live: live(member(stays)), want: []string{"apply stays", "skip migrate: pre-upgrade"},
		},
		"a member that has become a hook stays": {queue: applies(hookOf(stays, "test"), doc("ConfigMap/a")), request: inSet, live: live(member(stays)), want: []string{"keep stays: hook for test", "apply a"}},
		"a change to a hook alone is a change": {
			queue: applies(stays, migration), request: inSet, live: live(member(stays)), want: []string{"apply stays", "hook migrate: pre-upgrade"},
			facts: func(facts *plan.Snapshot) { facts.Set.Hooks.Digest = "of other hooks" },
		},
		"without a set, only those of other operations are set aside": {queue: applies(migration, wipe), want: []string{"apply migrate", "skip wipe: pre-delete"}},
		"no set":                             {queue: applies(stays, seed), request: plan.Request{HelmHooks: true}, refused: []string{"Helm's hooks need a set, which tells an install from an upgrade"}},
		"after a hook that has succeeded":    passed,
		"after one that follows the release": after(hookOf(jobOf("check", "a"), "post-install,pre-upgrade"), "stays: runs after the release"),
		"after one that never runs":          after(hookOf(jobOf("check", "a"), "test"), "stays: no install or upgrade"),
		"after one that is deleted by then":  after(hookOf(doc("Secret/token"), "pre-install", "helm.sh/hook-delete-policy: hook-succeeded"), "stays: is deleted by its policy"),
	})
}

func TestWhichHooksAreDeletedAfterAFailure(t *testing.T) {
	o := plan.Ordering{PreHooks: []plan.Hook{{Object: 0, CleanUp: true}, {Object: 1}, {Object: 2, CleanUpOnFailure: true}, {Object: 3, CleanUp: true}}}
	for failed, want := range map[int][]int{-1: nil, 0: nil, 1: {0}, 2: {2, 0}} {
		same(t, fmt.Sprint("after hook ", failed), o.CleanUpAfter(func(object int) bool { return object == failed }), want)
	}
}

// ofRelease returns an object as Helm has deployed it.
func ofRelease(release, name string, fields ...string) tree.Object {
	return edited(existing(doc(name), "labels: {app.kubernetes.io/managed-by: Helm}",
		"managedFields: [{manager: helm, fieldsV1: {'f:metadata': {'f:annotations': {'f:meta.helm.sh/release-name': {}}}}}]",
		"annotations: {meta.helm.sh/release-name: "+release+", meta.helm.sh/release-namespace: ns}"), fields...)
}

// helmRecord returns a Secret in which Helm has recorded a release of one ConfigMap.
func helmRecord(name string) tree.Object {
	release, _ := json.Marshal(map[string]string{"manifest": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}"})
	packed := base64.StdEncoding.EncodeToString(stored.Compress(release, gzip.BestSpeed))
	return doc("Secret/ns/record", "data: {release: "+base64.StdEncoding.EncodeToString([]byte(packed))+"}")
}

func TestTakingOverFromHelm(t *testing.T) {
	takesOver := func(more ...string) plan.Request {
		return inSetWith(func(r *plan.Request) { r.TakeOver = append([]string{"helm"}, more...) })
	}
	a, b, common := doc("ConfigMap/a"), doc("ConfigMap/b"), doc("ConfigMap/common")
	db := live(ofRelease("db", "ConfigMap/common"), ofRelease("db", "ConfigMap/rest"))
	namesake := live(ofRelease("app", "ConfigMap/a"), ofRelease("app", "ConfigMap/old"))
	recorded := func(name string) func(*plan.Snapshot) {
		return func(facts *plan.Snapshot) { facts.HelmRecords = live(helmRecord(name)) }
	}
	advises := func(parts ...string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { mentions(t, d.Advice, parts...) }
	}
	password, newPassword := live(ofRelease("app", "Secret/db", "data: {password: b2xk}")), doc("Secret/db", "data: {password: bmV3}")
	moved := live(namesake[0], ofRelease("app", "ConfigMap/moved", "labels: {kustomize.toolkit.fluxcd.io/name: platform}"))
	runRows(t, map[string]row{
		"the rest of the set's namesake": {
			queue: applies(a, common), request: takesOver(), live: slices.Concat(db, namesake), want: []string{"apply a", "apply common", "prune old"},
			refused: []string{"common: it belongs to Helm release ns/db"},
			check: func(t *testing.T, d decided) {
				same(t, "whose place each takes", [][]string{d.object("a").TakeOver, d.object("common").TakeOver}, [][]string{{"helm"}, nil})
				mentions(t, d.Advice, "takes the place of Helm release ns/app")
			},
		},
		"its record is kept under another name": {
			queue: applies(a), request: takesOver(), live: namesake[:1],
			facts: func(facts *plan.Snapshot) {
				facts.HelmRecords = live(existing(helmRecord("a"), "labels: {owner: helm, name: app}"))
			},
			want: []string{"apply a", "apply davit-retired.record: keeps Helm's record", "delete record: takes the place of Helm release ns/app"},
		},
		"a password is not replaced": {queue: applies(newPassword), request: takesOver(), live: password, refused: []string{"db: --chart renders it with the cluster"}},
		"nor pruned":                 {queue: applies(a), request: takesOver(), live: append(live(namesake[0]), password...), refused: []string{"db: change or drop the value of password"}},
		"but by a chart that has seen it": {
			queue: applies(newPassword), live: password, want: []string{"apply db"},
			request: inSetWith(func(r *plan.Request) { r.TakeOver, r.IsRenderedInCluster = []string{"helm"}, true }),
		},
		"a release is not moved": {
			queue: applies(a, doc("ConfigMap/elsewhere/old")), request: takesOver(), live: namesake, refused: []string{"old: would move it here from Helm release ns/app"},
		},
		"that of a release which has most of the run": {queue: applies(common), request: takesOver(), live: db, want: []string{"apply common", "prune rest"}},
		"not of one that has a few objects":           {queue: applies(common, a, b), request: takesOver(), live: db, want: []string{"apply common", "apply a", "apply b"}, check: advises("ns/db is not pruned")},
		"not of either of two": {
			queue: applies(common, a), request: takesOver(), live: append(live(ofRelease("web", "ConfigMap/a")), db...), want: []string{"apply common", "apply a"},
		},
		"not of one that only lends a Secret": {
			queue: applies(doc("Secret/db"), a), request: takesOver(), live: live(ofRelease("db", "Secret/db"), ofRelease("db", web)),
			want: []string{"apply db", "apply a"}, check: advises("ns/db is not pruned", "keep its record"),
		},
		"not of a namesake with nothing in common": {queue: applies(b), request: takesOver(), live: namesake, facts: recorded("a"), want: []string{"apply b"}, check: advises("no object in common")},
		"but of one whose take-over was cut short": {queue: applies(a), request: takesOver(), live: live(member(a), namesake[1]), facts: recorded("a"), want: []string{"apply a", "prune old"}},
		"not what another tool deploys too":        {queue: applies(a), request: takesOver(), live: moved, want: []string{"apply a", "keep moved: Flux Kustomization platform"}},
		"unless that is taken over as well":        {queue: applies(a), request: takesOver("kustomize-controller"), live: moved, want: []string{"apply a", "prune moved"}},
		"nothing without a set":                    {queue: applies(a), request: plan.Request{TakeOver: []string{"helm"}}, live: namesake, want: []string{"apply a"}},
		"another release's object stays owned": {
			queue: applies(a, common), live: slices.Concat(db, namesake), refused: []string{"common: Helm release ns/db"},
			request: inSetWith(func(r *plan.Request) { r.TakeOver, r.Adopt = []string{"helm"}, goal.AdoptUnowned }),
		},
		"nothing may be adopted": {queue: applies(a, b), request: plan.Request{Adopt: goal.AdoptNever}, live: live(existing(a)), refused: []string{"a: no object may be adopted"}},
	})
}
