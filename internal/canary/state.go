// Package canary is the stored format of a canary's state, and the edits of a
// DaemonSet or a StatefulSet that begin and end one. It is pure.
//
// The state is one JSON object in the annotation stored.CanaryAnnotation. A
// reader ignores fields that it does not know, so a change that an older
// release must not ignore raises the version.
package canary

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// The versions of the format. A state has the lowest that can hold it, so that
// a release that knows only DaemonSets still reads theirs.
const (
	nodesVersion = 1
	unitsVersion = 2
)

// Phase is how far a canary has come.
type Phase string

// The phases that are stored.
const (
	Running   Phase = "running"
	Paused    Phase = "paused"
	Passed    Phase = "passed"
	Promoting Phase = "promoting"
	Aborting  Phase = "aborting"
)

// State is all that a process needs to carry a canary on. It holds nothing of
// the pod template, where secrets tend to end up, but a digest.
type State struct {
	Version int       `json:"v"`
	Phase   Phase     `json:"phase"`
	Started time.Time `json:"started"`
	// A DaemonSet's state has Nodes, and a StatefulSet's has Units.
	Nodes []string `json:"nodes,omitempty"`
	Units Units    `json:"units,omitzero"`
	// Template is the [Digest] of the template on trial.
	Template string `json:"template"`
	// From is the ControllerRevision that an abort returns to.
	From Revision `json:"from"`

	SoakMillis  int64 `json:"soakMillis"`
	MaxRestarts int32 `json:"maxRestarts"`
	// Forgiven is added to MaxRestarts: the most restarts at the last resume.
	Forgiven int32 `json:"forgiven,omitempty"`
	Manual   bool  `json:"manual,omitempty"`
	// Checked says that the canary has an embedder's check, which only some processes can run.
	Checked bool `json:"checked,omitempty"`

	Soaking *Soaking `json:"soaking,omitempty"`
	Pause   *Pause   `json:"pause,omitempty"`

	// New is what a promotion leaves in place of the canary's settings, and Old what an abort does.
	New Settings `json:"new"`
	Old Settings `json:"old"`
	// Edits are the canary's other changes, for an abort to take back.
	Edits []Edit `json:"edits,omitempty"`
}

// Revision names a ControllerRevision, with the number that it had at the start.
type Revision struct {
	Name   string `json:"name"`
	Number int64  `json:"number"`
}

// Soaking says since when the canary's pods have been ready and undisturbed.
type Soaking struct {
	Since time.Time `json:"since"`
	// Pods is a digest that changes when a pod is replaced, restarts or turns unready.
	Pods string `json:"pods"`
}

// Pause says why a canary is paused.
type Pause struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Promoting says that a StatefulSet was past its trial, so that a resume goes on with the promotion.
	Promoting bool `json:"promoting,omitempty"`
}

// HasUnits reports whether the state is that of a StatefulSet.
func (s State) HasUnits() bool { return s.Units.Canary != "" }

// Chosen names the nodes, or the unit, on which the new revision is tried.
func (s State) Chosen() []string {
	if s.HasUnits() {
		return []string{s.Units.Canary}
	}
	return s.Nodes
}

func (s State) version() int {
	if s.HasUnits() {
		return unitsVersion
	}
	return nodesVersion
}

// Soak returns how long the pods must stay ready.
func (s State) Soak() time.Duration { return time.Duration(s.SoakMillis) * time.Millisecond }

// Same reports whether two states belong to one canary.
func (s State) Same(other State) bool {
	return s.Started.Equal(other.Started) && s.Template == other.Template
}

// Digest names a tree's value. States store it, so it never changes.
func Digest(value any) string {
	data, _ := json.Marshal(value) // a tree always encodes, with sorted keys
	return record.Digest(data)
}

// Encode returns the annotation's value.
func (s State) Encode() string {
	s.Version = s.version()
	data, _ := json.Marshal(s) // it holds only trees and plain values
	return string(data)
}

// Text returns the annotation's value on a workload, or "".
func Text(workload tree.Object) string { return tree.Annotation(workload, stored.CanaryAnnotation) }

// Decode reads the annotation's value. A damaged state is NotValid and a newer
// one NotSupported. The errors never quote the text.
func Decode(text string) (State, error) {
	var head struct {
		Version int `json:"v"`
	}
	if json.Unmarshal([]byte(text), &head) == nil && head.Version > unitsVersion {
		return State{}, jujuerrors.WithType(fmt.Errorf(
			"its canary was started by a newer davit (state version %d, and this release reads %d); use that release",
			head.Version, unitsVersion), jujuerrors.NotSupported)
	}
	var s State
	err := errors.New("it is not JSON of the expected shape")
	if json.Unmarshal([]byte(text), &s) == nil {
		err = s.check()
	}
	if err != nil {
		return State{}, Damaged(err)
	}
	return s, nil
}

// Damaged returns the error for a state that cannot be trusted, with the way past it.
func Damaged(why error) error {
	return jujuerrors.WithType(fmt.Errorf(
		"the state of its canary is damaged: %w; remove the annotation %s and apply the release that you want, with its update strategy",
		why, stored.CanaryAnnotation), jujuerrors.NotValid)
}

func (s State) check() error {
	for _, rule := range []struct {
		field string
		valid bool
	}{
		{"v", s.Version == s.version()},
		{"phase", slices.Contains([]Phase{Running, Paused, Passed, Promoting, Aborting}, s.Phase)},
		{"nodes", len(s.Nodes) > 0 != s.HasUnits()},
		{"units", !s.HasUnits() || s.Units.isValid()},
		{"template", s.Template != ""},
		{"from", s.From.Name != "" && s.From.Number > 0},
		{"soakMillis", s.SoakMillis >= 0 && s.Soak().Milliseconds() == s.SoakMillis},
		{"maxRestarts", s.MaxRestarts >= 0 && s.Forgiven >= 0},
		{"pause", s.Phase != Paused || s.Pause != nil},
		{"soaking", s.Soaking == nil || !s.Soaking.Since.IsZero()},
		{"new", s.New.Strategy != nil},
		{"old", s.Old.Strategy != nil},
		{"edits", !slices.ContainsFunc(s.Edits, func(e Edit) bool { return !editable(e.Path) })},
	} {
		if !rule.valid {
			return fmt.Errorf("%q is missing or wrong", rule.field)
		}
	}
	return nil
}
