package batch_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// whileNew slows davit's clock, so that on a busy machine a CRD still counts as new when its objects are written.
func whileNew() applier.Option {
	return applier.WithClock(testclock.NewDilatedWallClock(4 * time.Second))
}

func isApply(r proxy.Request) bool { return r.ContentType == string(types.ApplyPatchType) }

// refusedLast is refused by the server after the custom resources of its batch have been written.
var refusedLast = WithMetadata(refused, "annotations: {davit-k8s.github.io/after: Gadget/one}")

const managersOf = "{range .metadata.managedFields[*]}{.manager}:{.operation} {end}"

func TestAnObjectOfANewCRDIsNotHeldBackAndEqualsAPostedOne(t *testing.T) {
	t.Parallel()
	const schema = `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {size: {type: integer, default: 3},
		ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port], items: {type: object, required: [port], properties: {port: {type: integer}}}}}}`
	specs := map[string]struct {
		spec     string
		isPosted bool
	}{
		"plain":   {spec: `text: "yes", ports: [{port: 9}, {port: 1}], "<<": {a: 1}, html: "<&>", face: "😀"`},
		"empty":   {spec: `a: {}, b: [], c: "", d: {e: {}}, f: [{}], ports: []`},
		"numbers": {spec: `big: 9007199254740993, small: 0.000001, huge: 1.0e+25`},
		"nulls":   {spec: `size: null, a: null, b: [null]`, isPosted: true},
		"folded":  {spec: `text: "one\u0085two"`, isPosted: true},
		"control": {spec: `text: "one\u007ftwo"`, isPosted: true},
	}
	s := New(t)
	documents, twins := []string{CRD(schema)}, []string{}
	for name, c := range specs {
		documents, twins = append(documents, Gadget(name, c.spec)), append(twins, Gadget(name+"-twin", c.spec))
	}
	s.Apply(Join(documents...), whileNew())
	first := s.Via.Writes()
	s.Apply(Join(twins...))
	if later := s.Via.Writes()[len(first):].Where(isApply); len(later) > 0 {
		t.Errorf("a run that did not create the CRD sent %s", later)
	}
	for name, c := range specs {
		applies := first.Where(func(r proxy.Request) bool { return isApply(r) && r.Name == name })
		Same(t, name+" is posted", len(applies) == 0, c.isPosted)
		Same(t, name, s.Get("gadgets.$NS.test/" + name).Object["spec"], s.Get("gadgets.$NS.test/" + name + "-twin").Object["spec"])
		s.Expect("gadgets.$NS.test/"+name, managersOf, "davit:Update ")
	}
	Same(t, "the posts", len(first.Where(writeOf("create", "gadgets"))), 3)

	s.Apply(Gadget("plain", "ports: [{port: 1}]"))
	s.Expect("gadgets.$NS.test/plain", "{.spec}", `{"ports":[{"port":1}],"size":3}`)
}

func TestACreateOfANewKindSeesThatItHasLostARace(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Via.SetHook(proxy.Nth(1, isApply, func(proxy.Request) proxy.Action {
		s.Create(Gadget("one", "by: them"))
		return proxy.Pass()
	}))
	_, err := s.Try(Join(CRD(AnySpec), Gadget("one", "by: us")), whileNew(), applier.Conflicts(resources.FailOnConflict))
	if !errors.Is(err, resources.ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
	s.Expect("gadgets.$NS.test/one", "{.spec.by} "+managersOf, "them "+Other+":Update ")
}

func TestALostAnswerToACreateOfANewKind(t *testing.T) {
	t.Parallel()
	t.Run("the run's own create counts", func(t *testing.T) {
		t.Parallel()
		s := New(t)
		s.Via.SetHook(proxy.Nth(1, isApply, proxy.Do(proxy.LoseAnswer())))
		result := s.Apply(Join(CRD(AnySpec), Gadget("one", "a: 1")), whileNew())
		Same(t, "the action", Actions(result)["one"], resources.Created)
		s.Expect("gadgets.$NS.test/one", managersOf, "davit:Update ")
	})
	t.Run("another run's create is not undone", func(t *testing.T) {
		t.Parallel()
		s := New(t)
		s.Via.SetHook(proxy.Nth(1, isApply, func(proxy.Request) proxy.Action {
			if _, err := s.As(s.Access).Try(Gadget("one", "a: 1")); err != nil {
				t.Error(err)
			}
			return proxy.Drop()
		}))
		_, err := s.Try(Join(CRD(AnySpec), Gadget("one", "a: 1"), refusedLast), whileNew())
		Mentions(t, err, "replicas")
		s.Present("gadgets.$NS.test/one")
	})
}

func TestACreateOfANewKindNeedsNoRightToPatch(t *testing.T) {
	t.Parallel()
	s := New(t)
	user := s.User(harness.Rights{Cluster: []rbacv1.PolicyRule{
		harness.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "create"),
		harness.Rule(s.Expand("$NS.test"), "gadgets", "get", "create"),
	}})
	s.As(user).Apply(Join(CRD(AnySpec), Gadget("one", "a: 1")), whileNew(), applier.NoRollback(true))
	s.Expect("gadgets.$NS.test/one", "{.spec.a} "+managersOf, "1 davit:Update ")
}

func TestARefusedObjectOfANewKindIsWordedAsForAPost(t *testing.T) {
	t.Parallel()
	s := New(t)
	crd := CRD("{type: object, properties: {list: {type: array, items: {type: string}}}}")
	_, err := s.Try(Join(crd, Gadget("one", "list: 5")), whileNew())
	Mentions(t, err, "Gadget", "spec.list", "must be of type array")
	if errors.Is(err, applier.ErrPartial) {
		t.Errorf("the batch was not undone: %v", err)
	}
}

// wrapper hides its resource's declaration from the checks that a batch makes before it writes.
type wrapper struct{ resources.Resource }

// The server refuses a POST with any of these fields, and drops most of them from an apply without a word.
func TestAnUnknownFieldOfANewKindIsNotDropped(t *testing.T) {
	t.Parallel()
	const port = "properties: {port: {type: object, properties: {number: {type: integer}}}}"
	for name, c := range map[string]struct {
		schema, spec, field string
		isWrapped           bool
	}{
		"below an open object":     {"{type: object, x-kubernetes-preserve-unknown-fields: true, " + port + "}", "port: {nubmer: 1}", "spec.port.nubmer", true},
		"with no properties":       {"{type: object}", "a: 1", "spec.a", true},
		"below a value of no type": {"{x-kubernetes-preserve-unknown-fields: true, " + port + "}", "port: {nubmer: 1}", "spec.port.nubmer", false},
		"in a map with no schema":  {"{type: object, additionalProperties: true}", "a: [{b: 1}]", "spec.a[0].b", false},
		"in embedded metadata": {
			"{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
			"apiVersion: v1, kind: Pod, metadata: {lables: {a: b}}", "spec.metadata.lables", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, queue := New(t), applier.New()
			gadget := s.Read(Gadget("one", c.spec))[0]
			if c.isWrapped {
				gadget = wrapper{gadget}
			}
			queue.Apply(s.Read(CRD(c.schema))[0], gadget)
			_, err := s.Run(queue, whileNew())
			Mentions(t, err, "unknown field", c.field)
		})
	}
}

// The server stores this object only by leaving out its managedFields, which it does not do for an apply.
func TestAnObjectOfANewKindMayBeAsLargeAsAPostedOne(t *testing.T) {
	t.Parallel()
	s := New(t)
	var spec strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&spec, "%s%d: 1, ", strings.Repeat("k", 40), i)
	}
	s.Apply(Join(CRD(AnySpec), Gadget("one", spec.String()+"text: "+strings.Repeat("x", 1250_000))), whileNew())
	s.Present("gadgets.$NS.test/one")
}

func TestAnApplierThatComesBetweenLeavesDavitNoApplyEntry(t *testing.T) {
	t.Parallel()
	s := New(t)
	isSecondPatch := func(r proxy.Request) bool { return writeOf("patch", "gadgets")(r) && !isApply(r) }
	s.Via.SetHook(proxy.Nth(1, isSecondPatch, func(proxy.Request) proxy.Action {
		// An earlier time puts this entry first, as an earlier name does within one second.
		s.Patch("gadgets.$NS.test/one", types.JSONPatchType, `[{op: add, path: /metadata/managedFields/0, value: {manager: controller,
			operation: Apply, apiVersion: $NS.test/v1, time: "2020-01-01T00:00:00Z", fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:a": {}}}}}]`)
		return proxy.Pass()
	}))
	s.Apply(Join(CRD(AnySpec), Gadget("one", "a: 1")), whileNew())
	s.Expect("gadgets.$NS.test/one", managersOf, "controller:Apply davit:Update ")
}

// Nothing holds a request to one API server, and another may not have heard of the CRD yet.
func TestAnAPIServerThatLagsDoesNotHideANewObject(t *testing.T) {
	t.Parallel()
	s := New(t)
	unknownPath := metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: "the server could not find the requested resource"}
	var lagsFor atomic.Int64 // requests
	s.Via.SetHook(func(r proxy.Request) proxy.Action {
		if r.Resource == "deployments" && r.IsWrite() {
			lagsFor.Store(2)
		}
		if strings.HasPrefix(r.Path, s.Expand("/apis/$NS.test")) && lagsFor.Add(-1) >= 0 {
			return proxy.Answer(unknownPath)
		}
		return proxy.Pass()
	})
	_, err := s.Try(Join(CRD(AnySpec), Gadget("one", "a: 1"), refusedLast), whileNew())
	Mentions(t, err, "replicas")
	if errors.Is(err, applier.ErrPartial) {
		t.Errorf("the batch was not undone: %v", err)
	}
	Same(t, "deletes of the object", len(s.Via.Writes().Where(writeOf("delete", "gadgets"))), 1)
	s.AwaitAbsent("customresourcedefinition/gadgets.$NS.test")
}

func TestAWaitForNewCRDsDoesNotReadThemBack(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try(CRD(AnySpec), applier.WithClock(testclock.NewDilatedWallClock(30*time.Second)))
	Must(t, err)
	reads := s.Via.Requests().Where(func(r proxy.Request) bool { return r.Verb == "get" && r.Resource == "customresourcedefinitions" })
	Same(t, "reads of the CRD", len(reads), 1)
}

func TestAChangeOfSchemasSeesAConcurrentWrite(t *testing.T) {
	t.Parallel()
	const crd = "customresourcedefinition/gadgets.$NS.test"
	s := New(t)
	s.Apply(WithMetadata(CRD(AnySpec), "labels: {old: a}"))
	before(s, "patch", "customresourcedefinitions", func() { s.Patch(crd, types.MergePatchType, "{metadata: {labels: {theirs: b}}}") })
	s.Apply(CRD("{type: object}"))
	s.Expect(crd, "{.metadata.labels} {.spec.versions[0].schema.openAPIV3Schema.properties.spec}", `{"theirs":"b"} {"type":"object"}`)

	_, err := s.Try(strings.Replace(CRD(AnySpec), "scope:", "scop: Cluster, scope:", 1))
	Mentions(t, err, "spec.scop")
}

// A webhook may refuse with the code that the server gives to a JSON patch whose test has failed.
func TestARefusedChangeOfSchemasIsNoConflict(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(CRD(AnySpec))
	denial := metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity,
		Message: `admission webhook "gate.example.test" denied the request: schemas are frozen`,
	}
	s.Via.SetHook(proxy.Every(writeOf("patch", "customresourcedefinitions"), proxy.Do(proxy.Answer(denial))))
	_, err := s.Try(CRD("{type: object}"), quick())
	Mentions(t, err, "schemas are frozen")
}
