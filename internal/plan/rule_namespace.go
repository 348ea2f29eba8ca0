package plan

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

func (r *Request) namespaceRef() meta.Ref {
	return meta.MustBuiltin("", meta.NamespaceKind).Ref("", r.Namespace)
}

// mayCreateNamespace is false on a cache, since a run that has to create its namespace is not idle anyway.
func mayCreateNamespace(d *Draft) bool {
	isQueued := func(s *subject) bool { return s.ID == d.namespaceRef().ID() }
	return d.CreateNamespace && !d.RestsOnCache && d.has((*subject).isApply) && !d.has(isQueued)
}

func askForNamespace(d *Draft) Question {
	if !mayCreateNamespace(d) || d.HasMadeNamespace || !d.Server.Exists {
		return nil
	}
	return AskObjects{d.namespaceRef()}
}

// createNamespace puts an apply of the run's namespace first, if that is asked for and needed.
func createNamespace(d *Draft) {
	ref := d.namespaceRef()
	switch found := d.facts.Objects[ref]; {
	case !mayCreateNamespace(d):
	case !d.Server.Exists:
		d.halt(nil, errkind.NotValid("the client is nil"))
	case found.Object != nil, apierrors.IsForbidden(found.Err): // A user who may not read namespaces has most likely been given one.
	case found.Err != nil:
		d.halt(nil, fmt.Errorf("%s: %w", ref, found.Err))
	default:
		intent := tree.Object{"apiVersion": "v1", "kind": meta.NamespaceKind, "metadata": tree.Object{"name": d.Namespace}}
		s := newSubject(Declaration{ID: ref.ID(), Verb: Apply, Content: Content{Intent: intent}, Policy: policy.Policy{Update: policy.Never}}, NotQueued)
		s.isImplied = true
		d.subjects = slices.Insert(d.subjects, 0, s)
	}
}
