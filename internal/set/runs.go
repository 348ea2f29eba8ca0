package set

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/record"
)

const (
	runsKey     = "runs.json"
	runsVersion = 1

	// mostRuns bounds the open runs whose journals a set keeps, since each new release may leave one more.
	mostRuns = 8
)

// Runs is what a parent says of the runs that have not succeeded. Nothing in it depends on a Secret's value.
type Runs struct {
	// Open holds the runs that are neither committed nor undone, oldest first.
	Open []Run `json:"open,omitempty"`
	// Failure is nil unless the latest run did not block, and has failed.
	Failure *Failure `json:"failure,omitempty"`
}

// RunState says why a run is open.
type RunState string

const (
	// Running is a run that a process drives, or has died driving.
	Running RunState = "running"
	// Suspended is a run whose process has let go of it on purpose.
	Suspended RunState = "suspended"
	// Failed is a run whose undo was off, or incomplete.
	Failed RunState = "failed"
)

// Run is one open run.
type Run struct {
	// Digest is the same for two runs that declare the same, but for the values of Secrets.
	Digest string    `json:"digest"`
	State  RunState  `json:"state"`
	Began  time.Time `json:"began"`
	// Revision is the number of the one that it has added, and RollbackTo that of its target. Each may be 0.
	Revision   int  `json:"revision,omitempty"`
	RollbackTo int  `json:"rollbackTo,omitempty"`
	Wait       bool `json:"wait,omitempty"`
	NoBlock    bool `json:"noBlock,omitempty"`
	// Failures counts how often the same declarations have failed before it.
	Failures int `json:"failures,omitempty"`

	// Journals are oldest first. A later one has what the run has come to change since it opened.
	Journals []parcel.Address `json:"journals,omitempty"`
	// IsUnrecorded is true if a journal could not be stored, so that only the process which wrote can undo the run.
	IsUnrecorded bool `json:"unrecorded,omitempty"`

	// Outdated holds the UIDs of the objects that it is to make anew. One with another UID is its own work.
	Outdated []string `json:"outdated,omitempty"`
	// Passed holds the keys of the hooks and Jobs that it has seen succeed.
	Passed []string `json:"passed,omitempty"`
	// Adopted holds the keys of the objects that existed, and become members through it.
	Adopted []string `json:"adopted,omitempty"`
	// Stopping holds the keys of the workloads that it deletes, and whose pods it waits for.
	Stopping []string `json:"stopping,omitempty"`
	// Failing holds the keys of the workloads that were failing before it, and that it leaves as they are, or whose outdated pods it does.
	Failing []string `json:"failing,omitempty"`
	// Templates holds the keys of the workloads whose pod templates it had changed when it was last suspended.
	Templates []string `json:"templates,omitempty"`
	// Replicas holds, by key, those of the workloads that it may recreate around their pods.
	Replicas map[string]int64 `json:"replicas,omitempty"`

	// Restarts holds, by key, the workloads that it is to restart for their settings.
	Restarts map[string]Restart `json:"restarts,omitempty"`
	// Waits holds what the waits of a run that does not block have seen, by their keys.
	Waits map[string]Wait `json:"waits,omitempty"`
	// Awaiting names what it was last waiting for, and Cause is why it has failed.
	Awaiting string `json:"awaiting,omitempty"`
	Cause    string `json:"cause,omitempty"`
}

// Restart lets a later run tell whether a workload still has to be restarted.
type Restart struct {
	Cause string `json:"cause"`
	// Mark is the one that the workload had, and Versions holds the resource versions that its settings had, by their keys.
	Mark     string            `json:"mark,omitempty"`
	Versions map[string]string `json:"versions,omitempty"`
}

// Wait is one wait that lasts for several calls.
type Wait struct {
	Began  time.Time `json:"began,omitzero"`
	IsOver bool      `json:"over,omitempty"`
	// Troubles holds since when each cause with a grace has lasted.
	Troubles map[string]time.Time `json:"troubles,omitempty"`
	// Attempts holds how often each pod had been tried that was failing before the run.
	Attempts map[string]Attempts `json:"attempts,omitempty"`
}

// Attempts is what shows that a pod has been tried again.
type Attempts struct {
	UID         string    `json:"uid"`
	Restarts    int32     `json:"restarts,omitempty"`
	LastPull    time.Time `json:"lastPull,omitzero"`
	LastWarning time.Time `json:"lastWarning,omitzero"`
}

// Failure keeps a controller from trying the same declarations again and again.
type Failure struct {
	Digest string `json:"digest"`
	// Seal is a parcel with nothing but the seal of the declarations. It is nil if they hold no Secret.
	Seal  *parcel.Address `json:"seal,omitempty"`
	Cause string          `json:"cause"`
	// Kinds holds the texts of the kinds of error that the cause was.
	Kinds []string  `json:"kinds,omitempty"`
	Count int       `json:"count"`
	Until time.Time `json:"until"`
}

// KeyOf returns the key of an object in a [Run]. event tells the runs of one hook apart, and is empty for any other object.
func KeyOf(id meta.ID, event string) string { return successKey(id, event) }

// Latest returns the newest open run.
func (r Runs) Latest() (_ Run, isOpen bool) {
	if len(r.Open) == 0 {
		return Run{}, false
	}
	return r.Open[len(r.Open)-1], true
}

// WithoutLatest returns the runs without the newest open one.
func (r Runs) WithoutLatest() Runs {
	r.Open = slices.Clone(r.Open[:max(len(r.Open)-1, 0)])
	return r
}

// With returns the runs with one more. Where that makes too many, the two oldest become one without a journal.
func (r Runs) With(run Run) Runs {
	r.Open = append(slices.Clone(r.Open), run)
	if len(r.Open) > mostRuns {
		merged := r.Open[1]
		merged.Began, merged.Journals, merged.IsUnrecorded = r.Open[0].Began, nil, true
		merged.Adopted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Open[0].Adopted, merged.Adopted))))
		if restarts := maps.Clone(r.Open[0].Restarts); restarts != nil {
			maps.Copy(restarts, merged.Restarts)
			merged.Restarts = restarts
		}
		r.Open = slices.Replace(r.Open, 0, 2, merged)
	}
	return r
}

// Parcels returns all that the runs refer to.
func (r Runs) Parcels() (addresses []parcel.Address) {
	for _, run := range r.Open {
		addresses = append(addresses, run.Journals...)
	}
	if r.Failure != nil && r.Failure.Seal != nil {
		addresses = append(addresses, *r.Failure.Seal)
	}
	return addresses
}

// IsEmpty reports whether there is nothing to remember.
func (r Runs) IsEmpty() bool { return len(r.Open) == 0 && r.Failure == nil }

// Equal reports whether two values are stored alike.
func (r Runs) Equal(other Runs) bool { return r.encode() == other.encode() }

// storedRuns is version 1 of the format.
type storedRuns struct {
	V int `json:"v"`
	Runs
}

func (r Runs) encode() string {
	if r.IsEmpty() {
		return ""
	}
	text, _ := json.Marshal(storedRuns{runsVersion, r}) // It holds nothing that can fail.
	return string(text)
}

// decodeRuns refuses the address of anything but one of the set's own parcels, since a run deletes what these name.
func (s Set) decodeRuns(text string) (Runs, error) {
	if text == "" {
		return Runs{}, nil
	}
	var in storedRuns
	err := json.Unmarshal([]byte(text), &in)
	isForeign := func(a parcel.Address) bool { return !s.HasParcel(a) }
	switch {
	case in.V > runsVersion:
		return Runs{}, fmt.Errorf("was %w (format %d; this one reads %d)", record.ErrNewer, in.V, runsVersion)
	case err != nil || in.V != runsVersion || slices.ContainsFunc(in.Parcels(), isForeign):
		return Runs{}, errors.New("is damaged; removing it closes the set's open run as it stands")
	}
	return in.Runs, nil
}

// ParcelPrefix is how the names of a set's parcels start. It tells the set from one of the same name in another namespace.
func (s Set) ParcelPrefix() string {
	const longestStem = 180
	return fmt.Sprintf("%s.%x.", strings.TrimRight(s.Parent[:min(len(s.Parent), longestStem)], ".-"), record.Digest([]byte(s.ID))[:5])
}

// HasParcel reports whether an address is one that the set would give.
func (s Set) HasParcel(a parcel.Address) bool { return strings.HasPrefix(a.Name, s.ParcelPrefix()) }
