package goal

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// Sharing says how an Apply treats what other tools own. Package resources describes each field.
type Sharing struct {
	TakeOver      []string
	Adopt         Adoption
	RespectOwners bool
}

// Adoption says which existing objects an Apply may adopt. Its zero value is AdoptUnowned.
type Adoption string

// The adoption policies.
const (
	AdoptAlways  Adoption = "always"
	AdoptUnowned Adoption = "unowned"
	AdoptNever   Adoption = "never"
)

// Check refuses an unknown policy.
func (a Adoption) Check() error {
	if !slices.Contains([]Adoption{"", AdoptAlways, AdoptUnowned, AdoptNever}, a) {
		return errkind.NotValid("the adoption policy %q is not always, unowned or never", a)
	}
	return nil
}

// MergeOptions returns what a merge has to know of this.
func (s Sharing) MergeOptions() merge.Options {
	return merge.Options{TakeOver: s.TakeOver, RespectOwners: s.RespectOwners}
}

// CheckAdoption returns the warnings or the refusal for declaring live, which may be nil.
func (o Options) CheckAdoption(id meta.ID, live, intent tree.Object) (warnings []string, err error) {
	if live == nil || tree.At(live, "metadata", "annotations", record.Key(cmp.Or(o.Manager, DefaultManager))) != nil {
		return nil, nil
	}
	for _, owner := range o.Owners {
		intent = owner.addTo(intent)
	}
	refuse := func(reason string) ([]string, error) { return nil, &errkind.ConflictError{ID: id, Reason: reason} }
	switch owner, isOwned := marks.OwnerOf(live, intent); {
	case o.Adopt == AdoptNever && isOwned:
		return refuse("it exists and belongs to " + owner.Name + ", and no object may be adopted")
	case o.Adopt == AdoptNever:
		return refuse("it exists, and no object may be adopted")
	case !isOwned || owner.IsAmong(o.TakeOver):
		return nil, nil
	case o.Adopt != AdoptAlways:
		return refuse("it belongs to " + owner.Name + ", and only unowned objects may be adopted; " + howToAdopt(owner))
	default:
		return []string{"it belongs to " + owner.Name + ", which may overwrite or delete it"}, nil
	}
}

func howToAdopt(owner marks.Owner) string {
	const anyway = "--adopt always (AdoptAlways) adopts it all the same"
	if owner.IsController {
		return anyway
	}
	return "--take-over " + owner.Managers[0] + " (the option TakeOver) takes that owner's place, and " + anyway
}
