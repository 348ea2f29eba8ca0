package plan

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Successor says that the object with a UID is gone, and which has its name now.
type Successor struct {
	ID  meta.ID
	UID string
	// Now is empty if none has.
	Now string
}

// followReplacedOwners lets an Owner option that names an object of the run
// mean that object, whatever its UID is by now. An earlier run may have recreated it,
// and under the old UID the garbage collector would delete all that this run applies.
func followReplacedOwners(d *Draft) {
	for _, owner := range d.Declaring.Owners {
		s := d.applied[goal.Owner(owner).ID()]
		if s != nil && s.WasRead && d.Server.IsReal && tree.UID(s.Live) != string(owner.UID) {
			d.plan.Successors = append(d.plan.Successors, Successor{s.ID, string(owner.UID), tree.UID(s.Live)})
		}
	}
}

// owners returns the Owner options, each with the UID that it has now.
func (d *Draft) owners() []goal.Owner {
	var owners []goal.Owner
	for _, owner := range d.Declaring.Owners {
		for _, successor := range d.plan.Successors {
			if successor.UID == string(owner.UID) && successor.Now != "" {
				owner.UID = types.UID(successor.Now)
			}
		}
		owners = append(owners, goal.Owner(owner))
	}
	return owners
}

// ownersOfRevision returns the owners that a rollback's revision names by UID. An Owner option that
// names one of the revision's own objects is left out, since a run follows that by its name.
func ownersOfRevision(d *Draft) []goal.Owner {
	if d.Replay == nil || !d.Server.IsReal {
		return nil
	}
	var owners []goal.Owner
	seen := map[goal.Owner]bool{}
	for _, s := range d.subjects {
		for _, reference := range (&unstructured.Unstructured{Object: s.Intent}).GetOwnerReferences() {
			owner := goal.Owner{APIVersion: reference.APIVersion, Kind: reference.Kind, Namespace: s.ID.Namespace, Name: reference.Name, UID: reference.UID}
			if !seen[owner] {
				owners, seen[owner] = append(owners, owner), true
			}
		}
	}
	for _, owner := range d.Declaring.Owners {
		if d.applied[goal.Owner(owner).ID()] == nil {
			owners = append(owners, goal.Owner(owner))
		}
	}
	return owners
}

func askForKindsOfOwners(d *Draft) Question {
	var kinds AskKinds
	for _, owner := range ownersOfRevision(d) {
		kinds = append(kinds, owner.ID().GroupKind().WithVersion(""))
	}
	return unlessEmpty(kinds)
}

func refOfOwner(d *Draft, owner goal.Owner) (_ meta.Ref, isServed bool) {
	found := d.facts.Kinds[owner.ID().GroupKind().WithVersion("")]
	return found.Kind.Ref(owner.Namespace, owner.Name), found.Unserved == nil
}

func askForOwners(d *Draft) Question {
	var refs AskObjects
	for _, owner := range ownersOfRevision(d) {
		if ref, isServed := refOfOwner(d, owner); isServed {
			refs = append(refs, ref)
		}
	}
	return unlessEmpty(refs)
}

// checkOwnersOfRevision refuses a revision that names an owner which has gone since. The garbage collector would delete what the rollback applies.
func checkOwnersOfRevision(d *Draft) {
	for _, owner := range ownersOfRevision(d) {
		ref, _ := refOfOwner(d, owner)
		switch found := d.facts.Objects[ref]; {
		case apierrors.IsForbidden(found.Err): // An ordinary run does not look either.
		case found.Err != nil && found.Unserved == nil:
			d.refuse(nil, fmt.Errorf("reading its owner %s: %w", owner.ID(), found.Err))
		case tree.UID(found.Object) != string(owner.UID):
			d.refuse(nil, errkind.NotValid("its owner %s has been deleted or replaced, so the garbage collector would delete what it owns", owner.ID()))
		}
	}
}
