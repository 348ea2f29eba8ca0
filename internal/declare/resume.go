package declare

import (
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
)

var whyNotResumed = map[revision.Origin]string{
	revision.Wrapped:  "is in a wrapper, which only its program can call",
	revision.Observed: "is an observation, whose edits only its program can make",
	revision.Foreign:  "is a resource that only its program can call",
}

// Resume returns the queue that a journal was written for.
func Resume(j *openrun.Journal) ([]Entry, error) {
	entries := make([]Entry, len(j.Declarations))
	for i, d := range j.Declarations {
		switch {
		case d.IsElsewhere:
			return nil, errkind.NotValid("the values of %s are kept in its own namespace, and are not there", d.Object())
		case d.Origin != revision.Declared:
			return nil, errkind.NotValid("%s %s", d.Object(), whyNotResumed[d.Origin])
		case d.IsSynced:
			entries[i] = Entry{plan.Delete, Prune(Resource(d.Intent))}
		case d.IsDelete:
			entries[i] = Entry{plan.Delete, Resource(d.Intent)}
		default:
			entries[i] = Entry{plan.Apply, Resource(d.Intent)}
		}
	}
	return entries, nil
}

// Hooks returns the queue for the delete of a set that has stored some hooks. It leaves out a Secret whose own namespace has lost its values.
func Hooks(stored *openrun.Journal) (entries []Entry) {
	for _, d := range stored.Declarations {
		if d.Intent != nil {
			entries = append(entries, Entry{plan.Delete, Resource(d.Intent)})
		}
	}
	return entries
}
