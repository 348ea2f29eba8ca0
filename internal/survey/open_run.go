package survey

import (
	"context"

	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func (v *surveyor) readSeals(ctx context.Context, addresses plan.AskSeals) (err error) {
	v.facts.Seals = map[string]string{}
	for _, address := range addresses {
		if v.facts.Seals[address.Name], err = v.Set.ReadSeal(ctx, address); err != nil {
			return err
		}
	}
	return nil
}

// ReadJournals returns some journals of a set by their names.
func ReadJournals(ctx context.Context, store *release.Store, addresses []parcel.Address) (map[string]plan.StoredJournal, error) {
	journals := map[string]plan.StoredJournal{}
	for _, address := range addresses {
		j, why, err := store.ReadJournal(ctx, address)
		if err != nil {
			return nil, err
		}
		journals[address.Name] = plan.StoredJournal{Journal: j, Why: why}
	}
	return journals, nil
}
