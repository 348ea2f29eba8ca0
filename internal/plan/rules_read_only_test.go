package plan_test

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
)

func TestADryRunWithFewRights(t *testing.T) {
	secret, forbidden := doc("Secret/s"), apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New("no right"))
	hidesSecrets := func(facts *plan.Snapshot) {
		kind := schema.GroupKind{Kind: "Secret"}
		facts.Objects[kindOf(kind).Ref(namespace, "s")] = plan.Found{Err: forbidden}
		facts.Set.Denied = []set.UnreadableKind{{Kind: kind, Err: forbidden}}
	}
	looks := inSetWith(func(r *plan.Request) { r.DryRun, r.MayLackRights = true, true })
	keepsHistory := looks
	keepsHistory.History = new(3)
	runRows(t, map[string]row{
		"it goes on without what it may not read": {
			queue: applies(stays, secret), request: looks, facts: hidesSecrets,
			check: func(t *testing.T, d decided) {
				same(t, "hidden", d.object("s").IsHidden, true)
				mentions(t, d.Warnings, "no prune is shown")
			},
		},
		"a real run does not":          {queue: applies(stays, secret), request: inSet, facts: hidesSecrets, refused: []string{"s: forbidden"}},
		"it has to read something":     {queue: applies(secret), request: looks, facts: hidesSecrets, refused: []string{"s: forbidden"}},
		"a prune does not pass unseen": {queue: applies(stays), request: looks, facts: hidesSecrets, refused: []string{"secrets is forbidden: no right"}},
		"a history that it could not keep is a warning": {
			queue: applies(stays), request: keepsHistory, lacks: []string{"create secrets"},
			check: func(t *testing.T, d decided) { mentions(t, d.Warnings, "could not keep its history") },
		},
	})
}
