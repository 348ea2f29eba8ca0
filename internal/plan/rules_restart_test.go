package plan_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
)

func TestWhichChangeRestartsAWorkload(t *testing.T) {
	const (
		fromMap = "containers: [{name: c, envFrom: [{configMapRef: {name: settings}}]}]"
		volume  = "volumes: [{name: v, configMap: {name: settings}}], "
		items   = "volumes: [{name: v, projected: {sources: [{configMap: {name: settings, items: [{key: A, path: etc/a}, {key: B, path: b}]}}]}}], "
	)
	mount := func(more string) string {
		return "containers: [{name: c, volumeMounts: [{name: v, mountPath: /m, " + more + "}]}]"
	}
	byKey := func(key string) string {
		return "initContainers: [{name: c, env: [{name: X, valueFrom: {configMapKeyRef: {name: settings, key: " + key + "}}}]}]"
	}
	withEnv := func(env string) string { return strings.Replace(fromMap, "envFrom", "env: ["+env+"], envFrom", 1) }
	for name, c := range map[string]struct {
		pod, annotations, settings string
		restarts                   bool
	}{
		"envFrom":                         {pod: fromMap, restarts: true},
		"envFrom a Secret of that name":   {pod: strings.Replace(fromMap, "configMapRef", "secretRef", 1)},
		"a variable that env overrides":   {pod: withEnv("{name: A, value: x}")},
		"one that env builds on":          {pod: withEnv("{name: A, value: $(A)x}"), restarts: true},
		"the key, in an init container":   {pod: byKey("A"), restarts: true},
		"another key":                     {pod: byKey("B")},
		"a mounted volume":                {pod: volume + mount("")},
		"a mounted volume, always":        {pod: volume + mount(""), annotations: "davit/restart: always", restarts: true},
		"a volume with no mount, always":  {pod: volume + "containers: [{name: c}]", annotations: "davit/restart: always"},
		"a mounted volume, immutable":     {pod: volume + mount(""), settings: "immutable: true", restarts: true},
		"its subPath":                     {pod: volume + mount("subPath: A"), restarts: true},
		"another subPath, always":         {pod: volume + mount("subPath: B"), annotations: "davit/restart: always"},
		"a subPath above its item":        {pod: items + mount("subPath: etc"), restarts: true},
		"the subPath of another item":     {pod: items + mount("subPath: b")},
		"a subPathExpr":                   {pod: volume + mount("subPathExpr: $(POD)"), restarts: true},
		"never":                           {pod: fromMap, annotations: "davit/restart: never"},
		"Reloader":                        {pod: fromMap, annotations: "reloader.stakater.com/auto: 'true'"},
		"Reloader, and always":            {pod: fromMap, annotations: "reloader.stakater.com/auto: 'true', davit/restart: always", restarts: true},
		"Reloader by a pattern":           {pod: fromMap, annotations: "configmap.reloader.stakater.com/reload: 'a, sett.*'"},
		"Reloader for another object":     {pod: fromMap, annotations: "configmap.reloader.stakater.com/reload: other", restarts: true},
		"Reloader for Secrets":            {pod: fromMap, annotations: "secret.reloader.stakater.com/auto: 'true'", restarts: true},
		"Reloader's search with no match": {pod: fromMap, annotations: "reloader.stakater.com/search: 'true'", restarts: true},
		"Reloader's search":               {pod: fromMap, annotations: "reloader.stakater.com/search: 'true'", settings: "annotations: {reloader.stakater.com/match: 'true'}"},
	} {
		web := edited(withPods("Deployment.apps", "web", "", c.pod), "annotations: {"+c.annotations+"}")
		want := "apply web"
		if c.restarts {
			want += ": its pods restart for A of ConfigMap settings"
		}
		runRows(t, map[string]row{name: {
			queue: applies(doc("ConfigMap/settings", "data: {A: new, B: same}", c.settings), web),
			live:  live(member(doc("ConfigMap/settings", "data: {A: old, B: same}", c.settings)), member(web)),
			want:  []string{"apply settings", want}, request: inSet,
		}})
	}
}

func TestHowAWorkloadIsRestarted(t *testing.T) {
	const pod = "containers: [{name: c, envFrom: [{configMapRef: {name: settings, optional: true}}]}]"
	web, before, after := withPods("Deployment.apps", "web", "", pod), doc("ConfigMap/settings", "data: {A: old}"), doc("ConfigMap/settings", "data: {A: new}")
	running, restarts := live(member(before), member(web)), ": A of ConfigMap settings"
	owing := func(mark, version string) func(*plan.Snapshot) {
		return func(facts *plan.Snapshot) {
			r := set.Restart{Cause: "A of ConfigMap settings", Mark: mark, Versions: map[string]string{set.KeyOf(idOf(after), ""): version}}
			facts.Set.Runs.Open = []set.Run{{Restarts: map[string]set.Restart{set.KeyOf(idOf(web), ""): r}}}
		}
	}
	written := live(member(after), member(web))
	runRows(t, map[string]row{
		"not at an install":  {queue: applies(after, web), want: []string{"apply settings", "apply web"}},
		"not at an adoption": {queue: applies(before, web), live: live(existing(before), existing(web)), request: inSet, want: []string{"apply settings", "apply web"}},
		"when its settings appear": {
			queue: applies(after, web), live: live(member(web)), request: inSet, want: []string{"apply settings", "apply web" + restarts},
		},
		"after settings of a later step": {
			queue: applies(edited(after, "annotations: {davit/step: '1'}"), web), live: running, request: inSet,
			want: []string{"apply settings", "apply web", "restart web" + restarts},
		},
		"after settings that are queued later": {
			queue: applies(web, after), live: running, request: inSetWith(func(r *plan.Request) { r.InOrder = true }),
			want: []string{"apply web", "apply settings", "restart web" + restarts},
		},
		"after the delete of its settings": {
			queue: append(applies(web), deletes(after)...), live: running, request: inSet, want: []string{"apply web", "delete settings", "restart web" + restarts},
			check: func(t *testing.T, d decided) {
				ranks := plan.Ranks(d.Objects, d.Ordering)
				same(t, "it follows the delete", ranks[2] > ranks[1], true)
			},
		},
		"as a member that a part leaves out": {
			queue: applies(after), live: running, request: inSetWith(func(r *plan.Request) { r.NoPrune = true }), want: []string{"apply settings", "restart web" + restarts},
		},
		"for an open run":           {queue: applies(after, web), live: written, request: inSet, facts: owing("", "1"), want: []string{"apply settings", "apply web" + restarts}},
		"not if that has done it":   {queue: applies(after, web), live: written, request: inSet, facts: owing("earlier", "1"), want: []string{"apply settings", "apply web"}},
		"not if that wrote nothing": {queue: applies(after, web), live: written, request: inSet, facts: owing("", ""), want: []string{"apply settings", "apply web"}},
		"not during a canary": {
			queue: applies(after, web), live: live(member(before), member(web, "annotations: {davit/canary: '{}'}")), request: inSet,
			refused: []string{"web: a canary is in progress"},
		},
	})
}

func TestAPartLeavesTheRestOfItsSet(t *testing.T) {
	part := inSetWith(func(r *plan.Request) { r.NoPrune = true })
	a, b := doc("ConfigMap/a"), doc("Secret/b")
	members := live(member(a), member(b))
	edit := applies(member(a, "data: {x: edited}"))
	edit[0].Observation, edit[0].Base = true, member(a)
	lists := func(names ...string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) {
			var listed []string
			for _, id := range d.Parent(set.Notes{}, nil).List.Where(set.Standing.IsMember) {
				listed = append(listed, id.Name)
			}
			same(t, "the members", listed, names)
		}
	}
	runRows(t, map[string]row{
		"an apply":        {queue: applies(doc("ConfigMap/c")), live: members, request: part, want: []string{"apply c"}, check: lists("a", "c", "b")},
		"a delete":        {queue: deletes(a), live: members, request: part, want: []string{"delete a"}, check: lists("b")},
		"an edit, unsaid": {queue: edit, live: members, request: inSet, want: []string{"apply a"}, check: lists("a", "b")},
		"an edit with AllowEmpty": {
			queue: edit, live: members, request: inSetWith(func(r *plan.Request) { r.AllowEmpty = true }), want: []string{"apply a", "prune b"},
		},
		"the dependant of a delete": {
			queue: deletes(a), live: live(member(a), member(b, "ownerReferences: [{kind: ConfigMap, name: a, uid: a}]")), request: part,
			want:  []string{"delete a", "keep b: not queued"},
			check: func(t *testing.T, d decided) { same(t, "it outlives the run", d.object("b").OutlivesRun, true) },
		},
		"beside an open run": {
			queue: applies(a), live: members, request: part, refused: []string{"another run of the set is under way: has an open run"},
			facts: func(facts *plan.Snapshot) { facts.Set.Runs.Open = []set.Run{{Digest: "other"}} },
		},
	})
}

func TestARollbackLeavesWhatIsForwardOnly(t *testing.T) {
	const mark = "annotations: {davit/forward-only: 'true'}"
	password := doc("Secret/password", "data: {a: b2xk}")
	runRows(t, map[string]row{"changed or added since": {
		queue: applies(stays, password), live: live(member(password, "data: {a: bmV3}", mark), member(doc("Secret/added"), mark)),
		request: inSetWith(func(r *plan.Request) { r.Replay = replayOfFirst(stays, password) }), facts: withRevisions(1),
		want: []string{"apply stays", "keep password: forward-only", "keep added: forward-only"},
	}})
}
