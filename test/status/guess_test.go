package status_test

import (
	"errors"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/story"
)

const gadgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.test},
  spec: {group: $NS.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

const (
	gadget        = "gadgets.$NS.test/db"
	readyUnsynced = `{status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}, {type: Synced, status: "False"}]}}`
	notReady      = `{status: {conditions: [{type: Ready, status: "False", observedGeneration: 1}]}}`
)

// withOperator returns a story, and the options of a set whose wait times out soon. The operator
// gives the Gadget db a status as soon as the run has created it.
func withOperator(t *testing.T, status string) (*story.Story, []applier.Option) {
	t.Parallel()
	s := story.New(t)
	s.Apply(gadgetCRD)
	operate := applier.OnProgress(func(item applier.Item) {
		if item.ID.Kind == "Gadget" && item.Action == resources.Created {
			s.Patch(gadget, types.MergePatchType, status, "status")
		}
	})
	return s, []applier.Option{applier.Set("shop"), applier.Wait(true), applier.Timeout(2 * time.Second), operate}
}

func isOpen(t *testing.T, s *story.Story) bool {
	open, err := applier.FindOpenRun(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
	story.Must(t, err)
	return open != nil
}

func TestATimeoutOnGuessesAloneDestroysNothingAndItsAdviceSettlesIt(t *testing.T) {
	s, opts := withOperator(t, readyUnsynced)
	db, settings := story.Gadget("db", ""), story.ConfigMap("settings", "a: b")
	_, err := s.Try(story.Join(db, settings), opts...)
	const advice = "davit-k8s.github.io/ready: condition=Ready"
	story.Mentions(t, err, "Synced is False", advice)
	t.Log(err)
	story.Same(t, "a timeout, partial and open", []bool{errors.Is(err, jujuerrors.Timeout), errors.Is(err, applier.ErrPartial), isOpen(t, s)}, []bool{true, true, true})
	s.Present(gadget, "configmaps/settings")
	uid := s.Field(gadget, "{.metadata.uid}")

	s.Apply(story.Join(story.WithMetadata(db, "annotations: {"+advice+"}"), settings), opts...)
	s.Expect(gadget, "{.metadata.uid}", uid)
	story.Same(t, "open", isOpen(t, s), false)
}

func TestARunThatTimedOutOnGuessesCanBeAborted(t *testing.T) {
	s, opts := withOperator(t, readyUnsynced)
	later := story.WithMetadata(story.ConfigMap("later", "a: b"), `annotations: {davit-k8s.github.io/step: "1"}`)
	_, err := s.Try(story.Join(story.Gadget("db", ""), later), opts...)
	story.Mentions(t, err, "nothing is undone")
	s.Present(gadget)
	s.Absent("configmaps/later")

	_, err = applier.Abort(t.Context(), s.Davit, "shop", applier.Namespace(s.Namespace))
	story.Must(t, err)
	s.Absent(gadget)
}

func TestATimeoutOnMoreThanGuessesIsUndone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ status, other string }{
		"the operator agrees":          {notReady, story.ConfigMap("settings", "a: b")},
		"another object is unfinished": {readyUnsynced, story.Service("web", "type: LoadBalancer, loadBalancerClass: example.com/none, ports: [{port: 80}]")},
	} {
		t.Run(name, func(t *testing.T) {
			s, opts := withOperator(t, c.status)
			_, err := s.Try(story.Join(story.Gadget("db", ""), c.other), opts...)
			story.Same(t, "a timeout, partial and open", []bool{errors.Is(err, jujuerrors.Timeout), errors.Is(err, applier.ErrPartial), isOpen(t, s)}, []bool{true, false, false})
			s.Absent(gadget)
		})
	}
}
