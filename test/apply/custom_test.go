package apply_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

const (
	gadget       = "gadgets.$NS.test/one"
	gadgetSchema = `{type: object, properties: {
		big: {type: integer, format: int64}, ratio: {type: number}, text: {type: string},
		fixed: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: pick once}]},
		rules: {type: array, items: {type: object, properties: {to: {type: string}, note: {type: string}, weight: {type: integer, default: 1}}}},
		listeners: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
			items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}},
		tls: {type: object, required: [secret], properties: {secret: {type: string}, mode: {type: string, default: strict}}},
		tags: {type: object, additionalProperties: {type: string}},
		values: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`
)

func gadgetCRD() string { return CRD(strings.ReplaceAll(gadgetSchema, "\t", " ")) }

func TestCustomResources(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(Gadget("one", "big: 9007199254740993, ratio: 2.0, rules: [{to: a, note: x}], tls: {secret: s}, tags: {mine: x}, listeners: [{name: a}]"), gadgetCRD()))
	s.Expect(gadget, "{.spec.big} {.spec.rules[0].weight}", "9007199254740993 1")

	s.Patch(gadget, types.JSONPatchType, "[{op: add, path: /spec/tags/theirs, value: x}, {op: add, path: /spec/listeners/-, value: {name: theirs}}]")
	s.Apply(Gadget("one", "big: 9007199254740995, rules: [{to: a}], listeners: [{name: b}, {name: c}]"))
	s.Expect(gadget, "{.spec}", `{"big":9007199254740995,"listeners":[{"name":"b"},{"name":"c"},{"name":"theirs"}],"rules":[{"to":"a","weight":1}],"tags":{"theirs":"x"}}`)

	t.Log("any served version is the same object")
	s.Apply(strings.Replace(Gadget("one", "values: {a: 1, b: 1}, text: null"), "/v1", "/v2", 1))
	s.Expect(gadget, "{.spec.values}{.spec.big}", `{"a":1,"b":1}`)

	t.Log("a null is a value where the schema keeps it")
	s.Apply(Gadget("one", "values: {a: null, b: 1}"))
	s.Expect(gadget, "{.spec.values}", `{"a":null,"b":1}`)

	t.Log("a transition rule in any words is ErrImmutable")
	s.Apply(Gadget("one", "fixed: a"))
	if _, err := s.Try(Gadget("one", "fixed: b")); !errors.Is(err, resources.ErrImmutable) || !strings.Contains(err.Error(), "spec.fixed") {
		t.Errorf("got %v", err)
	}

	t.Log("the CRD's checks come before any write, all at once")
	s.Quietly(func() {
		_, err := s.Try(Join(ConfigMap("first", ""), Gadget("one", "txet: a, tags: {a: 1}"), Gadget("two", "rules: [{too: a}]")))
		Mentions(t, err, "test.yaml:3: Gadget "+s.Namespace+"/one: spec.txet: unknown field", "spec.tags[a]: must be a string", "test.yaml:5", "spec.rules[0].too")
	})
}

func TestAFieldCanComeWithItsNewSchema(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(CRD("{type: object, properties: {a: {type: string}}}"), Gadget("one", "a: x")))
	next := Join(CRD("{type: object, properties: {b: {type: string}}}"), Gadget("one", "b: x"))
	_, err := s.Try(next, applier.DryRun(true))
	Must(t, err)
	s.Apply(next)
	s.Expect(gadget, "{.spec}", `{"b":"x"}`)
}

func TestUnknownKindsSayWhatWouldHelp(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Quietly(func() {
		_, err := s.Try(Join(ConfigMap("first", ""), Gadget("one", ""),
			object("policy/v1beta1", "PodDisruptionBudget", "spec: {}"), object("v1", "Deployment", "spec: {}")))
		Mentions(t, err, "test.yaml:3", "install its CRD", "use apiVersion policy/v1", "did you mean Deployment in apps/v1")
		if !errors.Is(err, jujuerrors.NotSupported) {
			t.Errorf("not NotSupported: %v", err)
		}
	})

	t.Log("the same client finds a CRD that came later")
	s.Create(CRD(AnySpec))
	harness.Eventually(t, "the gadget applies", func() error {
		_, err := s.Try(Gadget("one", "a: 1"))
		return err
	})
	_, err := s.Try(strings.Replace(Gadget("one", ""), "/v1", "/v9", 1))
	Mentions(t, err, "use apiVersion "+s.Namespace+".test/v")
}

func TestUnknownFieldsAreRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try(Join(ConfigMap("first", ""), web("replica: 2", Container("imagePullPolicyy: Never")), Service("web", "prots: []")))
	Mentions(t, err, "test.yaml:3", "spec.replica: unknown field; did you mean replicas?", "containers[0].imagePullPolicyy", "test.yaml:5", "spec.prots")
	if writes := s.Via.Requests().Where(IsRealWrite); len(writes) > 0 {
		t.Errorf("wrote:\n%s", writes)
	}
}

func TestZerosAndNullsInsideListsAreValues(t *testing.T) {
	t.Parallel()
	s := New(t)
	const crd = "customresourcedefinition/gadgets.$NS.test"
	for _, schema := range []string{
		`{"type":"integer"}`, `{"minimum":0,"type":"integer"}`, `{"type":"integer"}`, `{"default":0,"type":"integer"}`,
		`{"type":"object"}`, `{"default":{},"type":"object"}`,
	} {
		s.Apply(CRD("{type: object, properties: {a: " + schema + "}}"))
		s.Expect(crd, "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.a}", schema)
	}
	s.Apply(CRD("{type: object, properties: {a: {type: integer, maximum: 9223372036854775807}, " +
		"steps: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}}}"))
	for _, steps := range []string{`[{"a":1}]`, `[{"a":1,"b":[]}]`, `[{"a":1}]`, `[{"a":1,"b":null}]`, `[{"a":2,"b":null}]`} {
		s.Apply(Join(ConfigMap("beside", ""), Gadget("one", "steps: "+steps)))
		s.Expect(gadget, "{.spec.steps}", steps)
	}
}

func TestOthersEntriesStayInAListThatTheCRDKeys(t *testing.T) {
	t.Parallel()
	s := New(t)
	list := func(key string) string {
		return "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [" + key + "], " +
			"items: {type: object, required: [" + key + "], properties: {" + key + ": {type: string}}}}"
	}
	s.Apply(Join(CRD("{type: object, properties: {named: "+list("name")+", typed: "+list("type")+"}}"), Gadget("one", "named: [{name: a}], typed: [{type: a}]")))
	s.Patch(gadget, types.MergePatchType, "{spec: {named: [{name: a}, {name: theirs}], typed: [{type: a}, {type: theirs}]}}")
	s.Apply(Gadget("one", "typed: [{type: b}]"))
	s.Expect(gadget, "{.spec.named[*].name}, {.spec.typed[*].type}", "theirs, b theirs")
}

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]string `json:"spec"`
}

func (w *widget) DeepCopyObject() runtime.Object {
	return &widget{w.TypeMeta, *w.DeepCopy(), maps.Clone(w.Spec)}
}

// As embedders do, before any client is used.
func init() {
	scheme.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "registered.test", Version: "v1", Kind: "Gadget"}, &widget{})
}

func TestAnEmbeddersOwnGoType(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(strings.ReplaceAll(CRD(AnySpec), "$NS", "registered"))
	r := resources.New(&widget{ObjectMeta: metav1.ObjectMeta{Name: "one", Namespace: s.Namespace}})
	for _, key := range []string{"a", "b"} {
		r.Value.Spec = map[string]string{key: "x"}
		_, err := r.Apply(t.Context(), s.Davit)
		Must(t, err)
		s.Expect("gadgets.registered.test/one", "{.spec}", `{"`+key+`":"x"}`)
	}
}

func TestACRDWhoseNamesAreTakenIsNeverReportedAsDone(t *testing.T) {
	t.Parallel()
	s := New(t)
	const crd = "customresourcedefinition/widgets.$NS.test"
	widgets := func(names string) string {
		return strings.NewReplacer("kind: Gadget, plural: gadgets", "plural: widgets, "+names, "gadgets.", "widgets.").Replace(CRD(AnySpec))
	}
	s.Apply(CRD(AnySpec))

	_, err := s.Try(widgets("kind: Gadget"))
	Mentions(t, err, "widgets."+s.Namespace, "not accepted", "already in use")
	s.Absent(crd)

	s.Apply(widgets("kind: Widget"))
	_, err = s.Try(widgets("kind: Widget, shortNames: [gadget]"))
	Mentions(t, err, "not accepted", "already in use")
	s.Expect(crd, "{.spec.names.shortNames}", "")

	// The refusal of someone else's name is still on the CRD when the batch that mends it has written.
	s.Patch(crd, types.MergePatchType, "{spec: {names: {shortNames: [gadget]}}}")
	s.Await(crd, `{.status.conditions[?(@.type=="NamesAccepted")].status}`, "False")
	s.Apply(widgets("kind: Widget, shortNames: [wg]"))
	s.Expect(crd, "{.status.acceptedNames.shortNames}", `["wg"]`)
}
