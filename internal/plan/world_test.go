package plan_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file is a stand-in for package survey. It answers a draft's questions from a table row, with no cluster.

const namespace = "ns"

var app, _ = set.New("app", namespace)

// doc returns an object such as "Job.batch/migrate" or "Secret/other/a", with more fields in YAML's flow style.
// Its metadata may be among them, as "annotations: {...}", "labels: {...}" and the like.
func doc(name string, fields ...string) tree.Object {
	parts := strings.Split(name, "/")
	kind := kindOf(schema.ParseGroupKind(parts[0]))
	obj := tree.Object{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": tree.Object{"name": parts[len(parts)-1]}}
	if len(parts) == 3 {
		obj = tree.With(obj, parts[1], "metadata", "namespace")
	}
	return edited(obj, fields...)
}

func edited(obj tree.Object, fields ...string) tree.Object {
	for _, text := range fields {
		data, err := yaml.YAMLToJSON([]byte("{" + strings.ReplaceAll(text, "davit/", policy.Prefix) + "}"))
		more, decodeErr := tree.Decode(data)
		if err = errors.Join(err, decodeErr); err != nil {
			panic(err)
		}
		for field, value := range more {
			switch field {
			case "annotations", "labels":
				for key, text := range value.(tree.Object) {
					obj = tree.With(obj, text, "metadata", field, key)
				}
			case "ownerReferences", "deletionTimestamp", "managedFields", "uid":
				obj = tree.With(obj, value, "metadata", field)
			default:
				obj = tree.With(obj, value, field)
			}
		}
	}
	return obj
}

func kindOf(groupKind schema.GroupKind) meta.Kind {
	if kind, isBuiltin := meta.Builtin(groupKind.WithVersion("")); isBuiltin {
		return kind
	}
	return meta.Kind{GroupVersionKind: groupKind.WithVersion("v1"), Resource: strings.ToLower(groupKind.Kind) + "s", Namespaced: !strings.HasPrefix(groupKind.Kind, "Cluster")}
}

func idOf(obj tree.Object) meta.ID {
	id := meta.IDOf(obj)
	if id.Namespace == "" && kindOf(id.GroupKind()).Namespaced {
		id.Namespace = namespace
	}
	return id
}

// existing returns an object as someone else has made it. Its UID is its name.
func existing(obj tree.Object, fields ...string) tree.Object {
	if id := idOf(obj); id.Namespace != "" {
		obj = tree.With(obj, id.Namespace, "metadata", "namespace")
	}
	return edited(tree.With(obj, tree.Name(obj), "metadata", "uid"), fields...)
}

// member returns an object as a run of the set has stored it, with what others have written since.
func member(obj tree.Object, fields ...string) tree.Object {
	return storedBy(goal.Directive{Policy: &policy.Policy{}, Set: app, Membership: goal.Join}, obj, fields...)
}

func storedBy(directive goal.Directive, obj tree.Object, fields ...string) tree.Object {
	target, err := goal.Predict(idOf(obj), obj, nil, nil, goal.Options{Directive: directive})
	if err != nil {
		panic(err)
	}
	return existing(target.Object, fields...)
}

func applies(objects ...tree.Object) []plan.Declaration { return queued(plan.Apply, objects) }

func deletes(objects ...tree.Object) []plan.Declaration { return queued(plan.Delete, objects) }

func queued(verb plan.Verb, objects []tree.Object) []plan.Declaration {
	var queue []plan.Declaration
	for _, obj := range objects {
		p, _, _ := policy.Of(obj)
		queue = append(queue, plan.Declaration{ID: meta.IDOf(obj), Verb: verb, Content: plan.Content{Intent: obj}, Policy: p})
	}
	return queue
}

func synced(queue []plan.Declaration) []plan.Declaration {
	for i := range queue {
		queue[i].IsSynced = true
	}
	return queue
}

func foreign(queue []plan.Declaration) []plan.Declaration {
	for i := range queue {
		queue[i].Content, queue[i].Policy = plan.Content{Origin: plan.Foreign}, policy.Policy{}
	}
	return queue
}

func live(objects ...tree.Object) []tree.Object { return objects }

// row is a request, the cluster that it meets, and what the rules are to make of them.
type row struct {
	queue []plan.Declaration
	// request lacks the queue, the namespace and the server.
	request plan.Request
	live    []tree.Object
	// The set's parent lists all that has its marks, but for the unlisted. It exists if that is anything.
	unlisted []string
	// lacks holds the rights that the client does not have, as "delete secrets".
	lacks []string
	// facts changes the snapshot after each answer.
	facts func(*plan.Snapshot)

	// want has a line for each object, such as "keep a: it is shared". What follows the name may be only a part of the reason.
	want []string
	// refused holds a part of each problem, as "name: text".
	refused []string
	// check is for what the lines do not show.
	check func(*testing.T, decided)
}

// decided is the plan of a row.
type decided struct {
	plan.Plan
	asked []plan.Question
}

func (d decided) object(name string) plan.Object {
	return d.Objects[slices.IndexFunc(d.Objects, func(o plan.Object) bool { return o.ID.Name == name })]
}

func wasAsked[Q plan.Question](d decided) bool {
	return slices.ContainsFunc(d.asked, func(question plan.Question) bool {
		_, ok := question.(Q)
		return ok
	})
}

var inSet = plan.Request{Set: app}

func inSetWith(edit func(*plan.Request)) plan.Request {
	r := inSet
	edit(&r)
	return r
}

func (r row) decide() (d decided, problems []plan.Problem) {
	request := r.request
	request.Declarations, request.Namespace, request.HoldsLease = r.queue, namespace, true
	request.Server = plan.Server{Exists: true, IsReal: true, HasDiscovery: true}
	draft := plan.NewDraft(request)
	for question := draft.Next(); question != nil; question = draft.Next() {
		d.asked = append(d.asked, question)
		if r.answer(question, draft.Snapshot()); r.facts != nil {
			r.facts(draft.Snapshot())
		}
	}
	d.Plan, problems = draft.Plan()
	return d, problems
}

func (r row) find(id meta.ID) tree.Object {
	if at := slices.IndexFunc(r.live, func(obj tree.Object) bool { return meta.IDOf(obj) == id }); at >= 0 {
		return r.live[at]
	}
	return nil
}

func (r row) where(match func(meta.Ref) bool) []tree.Object {
	return slices.DeleteFunc(slices.Clone(r.live), func(obj tree.Object) bool {
		return !match(kindOf(tree.GVK(obj).GroupKind()).Ref(tree.Namespace(obj), tree.Name(obj)))
	})
}

// resolve serves every kind but those of the group new.test.
func resolve(kind schema.GroupKind) plan.Resolution {
	if kind.Group == "new.test" {
		return plan.Resolution{Unserved: fmt.Errorf("the server has no kind %s: %w", kind.Kind, jujuerrors.NotSupported)}
	}
	return plan.Resolution{Kind: kindOf(kind)}
}

func (r row) answer(question plan.Question, facts *plan.Snapshot) {
	read := func(refs []meta.Ref) {
		for _, ref := range refs {
			facts.Objects[ref] = plan.Found{Object: r.find(ref.ID())}
		}
	}
	switch q := question.(type) {
	case plan.AskKinds:
		for _, kind := range q {
			facts.Kinds[kind] = resolve(kind.GroupKind())
		}
	case plan.AskKindNames:
		for _, name := range q {
			facts.KindNames[name] = resolve(schema.ParseGroupKind(name))
		}
	case plan.AskBatch:
		read(q.Refs)
		for _, obj := range r.live {
			facts.Kinds[tree.GVK(obj)] = resolve(tree.GVK(obj).GroupKind())
		}
		if r.request.Set == app {
			facts.Set = r.set()
		}
	case plan.AskObjects:
		read(q)
	case plan.AskLosses:
		for _, doomed := range q.Doomed {
			facts.Losses[meta.IDOf(doomed.Live)] = plan.Loss{Data: meta.IDOf(doomed.Live).Data()}
		}
	case plan.AskWrappers:
		facts.Wrappers = map[int]goal.Target{}
		for _, o := range q { // Each wrapper applies just what is there.
			facts.Wrappers[o.Entry] = goal.Target{Object: o.Live}
		}
	case plan.AskContents:
		for _, container := range q {
			facts.Contents[meta.IDOf(container)] = r.where(func(ref meta.Ref) bool {
				holders := ref.Containers()
				return slices.Contains(holders[:], meta.IDOf(container))
			})
		}
	case plan.AskLists:
		for _, l := range q {
			facts.Lists[l] = plan.Listed{Items: r.where(func(ref meta.Ref) bool { return ref.Kind.Kind == l.Collection.Kind.Kind })}
		}
	case plan.AskRights:
		facts.Unlisted = slices.DeleteFunc(slices.Clone(q), func(right plan.Right) bool { return !slices.Contains(r.lacks, right.Verb+" "+right.Resource) })
	case plan.AskDenials:
		facts.Denied = q
	case plan.AskHelmObjects:
		facts.HelmObjects = r.live
	}
}

func (r row) set() set.Found {
	found := set.Found{Set: app, State: set.State{Scope: set.NewScope(), List: set.List{}}, Labelled: map[meta.ID]tree.Object{}}
	for _, obj := range r.live {
		id := meta.IDOf(obj)
		if app.IsLabelled(obj) {
			found.Labelled[id] = obj
		}
		if app.Has(obj) && !slices.Contains(r.unlisted, id.Name) {
			app.Add(found.Scope, id.GroupKind(), id.Namespace)
			found.List[id], found.Object = set.Expected, tree.Object{}
		}
	}
	return found
}

func runRows(t *testing.T, rows map[string]row) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			d, problems := r.decide()
			var lines, refusals []string
			for _, o := range d.Objects {
				lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", o.Verb, o.ID.Name, o.Reason), ": "))
			}
			for _, p := range problems {
				if refusals = append(refusals, p.Err.Error()); p.Object >= 0 {
					refusals[len(refusals)-1] = d.Objects[p.Object].ID.Name + ": " + p.Field + p.Err.Error()
				}
			}
			if r.want != nil {
				sameLines(t, lines, r.want)
			}
			sameLines(t, refusals, r.refused)
			if (d.Operations == nil) != (len(problems) > 0) {
				t.Errorf("%d problems, and %d operations", len(problems), len(d.Operations))
			}
			if r.check != nil {
				r.check(t, d)
			}
		})
	}
}

// sameLines compares up to the first colon of each line, and looks for the rest.
func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	matches := func(line, wanted string) bool {
		head, rest, _ := strings.Cut(line, ": ")
		wantedHead, part, hasPart := strings.Cut(wanted, ": ")
		return head == wantedHead && strings.Contains(rest, part) && (hasPart || rest == "")
	}
	if !slices.EqualFunc(got, want, matches) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, texts []string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(texts, "\n"), part) {
			t.Errorf("%q lacks %q", texts, part)
		}
	}
}
