package canary

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Settings are the user's values for the fields that a canary takes over.
type Settings struct {
	Strategy tree.Object `json:"strategy"`
	// HistoryLimit is nil when the canary leaves revisionHistoryLimit alone.
	HistoryLimit *int64 `json:"historyLimit,omitempty"`
}

// OnDelete reports whether the user's own strategy is OnDelete.
func (s Settings) OnDelete() bool {
	return s.Strategy["type"] == string(appsv1.OnDeleteDaemonSetStrategyType)
}

// Partition returns how many of a StatefulSet's lowest units the user's strategy holds back.
func (s Settings) Partition() int {
	switch n := tree.At(s.Strategy, "rollingUpdate", "partition").(type) {
	case int64:
		return int(n)
	case float64: // as read from a stored state
		return int(n)
	}
	return 0
}

// Edit is a label, an annotation or a whole field that the canary changed.
type Edit struct {
	Path []string `json:"path"`
	// Was is the earlier value, or nil if there was none.
	Was any `json:"was,omitempty"`
	// Written is the [Digest] of the canary's value.
	Written string `json:"written"`
}

// editable reports whether an Edit may hold a path. The template and the Settings have their own way back.
func editable(path []string) bool {
	switch {
	case len(path) == 3 && path[0] == "metadata":
		return path[1] == "labels" || path[1] == "annotations" && path[2] != stored.CanaryAnnotation
	case len(path) == 2 && path[0] == "metadata":
		return path[1] == "ownerReferences" || path[1] == "finalizers"
	case len(path) == 2 && path[0] == "spec":
		return !slices.Contains([]string{"template", "updateStrategy", "revisionHistoryLimit"}, path[1])
	}
	return false
}

// Between returns what a state must remember of an apply that leads from
// before to after, both as the server stores them. inUse counts the revisions
// that pods run, with the one to return to.
//
// keep is the revisionHistoryLimit that saves that revision from being pruned,
// or 0 if the declared one does.
func Between(before, after tree.Object, inUse int) (s State, keep int64) {
	s = State{Template: TemplateOf(after), Old: SettingsOf(before), New: SettingsOf(after)}
	if declared := s.New.HistoryLimit; declared != nil && *declared < int64(inUse) {
		keep = int64(inUse)
	} else if tree.Int(before, "spec", "revisionHistoryLimit") == tree.Int(after, "spec", "revisionHistoryLimit") {
		s.Old.HistoryLimit, s.New.HistoryLimit = nil, nil
	}
	before, after = schema.Writable(before), schema.Writable(after)
	for _, parent := range [][]string{{"metadata"}, {"metadata", "annotations"}, {"metadata", "labels"}, {"spec"}} {
		was, now := tree.Map(before, parent...), tree.Map(after, parent...)
		names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if path := append(slices.Clone(parent), name); editable(path) && !tree.Equal(was[name], now[name]) {
				s.Edits = append(s.Edits, Edit{Path: path, Was: was[name], Written: Digest(now[name])})
			}
		}
	}
	return s, keep
}

// SettingsOf returns the settings that a workload has.
func SettingsOf(workload tree.Object) Settings {
	s := Settings{Strategy: tree.Map(workload, "spec", "updateStrategy")}
	if s.Strategy == nil { // only a server fills in the default
		s.Strategy = tree.Object{}
	}
	if tree.At(workload, "spec", "revisionHistoryLimit") != nil {
		s.HistoryLimit = new(tree.Int(workload, "spec", "revisionHistoryLimit"))
	}
	return s
}

// Store returns workload with the state, and with the strategy that goes with its phase. Only a DaemonSet is promoted by its controller.
func (s State) Store(workload tree.Object) tree.Object {
	strategy := tree.Object{"type": string(appsv1.OnDeleteDaemonSetStrategyType)}
	if s.Phase == Promoting && !s.HasUnits() {
		strategy = s.New.Strategy
	}
	return tree.With(tree.With(workload, strategy, "spec", "updateStrategy"), s.Encode(), "metadata", "annotations", stored.CanaryAnnotation)
}

// Release returns workload without the state, and with the user's settings.
func (s Settings) Release(workload tree.Object) tree.Object {
	if s.HistoryLimit != nil {
		workload = tree.With(workload, *s.HistoryLimit, "spec", "revisionHistoryLimit")
	}
	return tree.Without(tree.With(workload, s.Strategy, "spec", "updateStrategy"), "metadata", "annotations", stored.CanaryAnnotation)
}

// Revert returns workload without the Edits. A value that someone has changed since stays theirs.
func (s State) Revert(workload tree.Object) tree.Object {
	for _, e := range s.Edits {
		switch now := tree.At(workload, e.Path...); {
		case Digest(now) == e.Written && e.Was == nil:
			workload = tree.Without(workload, e.Path...)
		case Digest(now) == e.Written:
			workload = tree.With(workload, e.Was, e.Path...)
		case record.IsKey(e.Path[len(e.Path)-1]):
			workload = mergeRecords(workload, e)
		}
	}
	return workload
}

// mergeRecords mends a record that an Apply has written during the canary. That
// Apply's fields stay, while the template and the other Edits go back.
func mergeRecords(workload tree.Object, e Edit) tree.Object {
	text, _ := e.Was.(string)
	was, _ := record.Decode(text) // without one, nothing was declared
	now, err := record.Decode(tree.String(workload, e.Path...))
	if err != nil {
		return workload
	}
	return tree.With(workload, record.Encode(withTemplate(now.Union(was), was)), e.Path...)
}

// Rewind returns workload with the template of a revision. The controller gives a
// revision the annotations that the workload had then, so the records go back
// with the template, and the next Apply removes what only that template has.
func Rewind(workload, template tree.Object, annotations map[string]string) tree.Object {
	for key, text := range annotations {
		if !record.IsKey(key) {
			continue
		}
		then, errThen := record.Decode(text)
		now, errNow := record.Decode(tree.Annotation(workload, key))
		if cmp.Or(errThen, errNow) == nil && !then["spec"]["template"].Equal(now["spec"]["template"]) {
			workload = tree.With(workload, record.Encode(withTemplate(now, then)), "metadata", "annotations", key)
		}
	}
	return tree.With(workload, template, "spec", "template")
}

// withTemplate returns fields with the template's part of another record.
func withTemplate(fields, from record.Fields) record.Fields {
	spec, out := record.Fields{}, record.Fields{}
	maps.Copy(spec, fields["spec"])
	maps.Copy(out, fields)
	delete(spec, "template")
	if template, ok := from["spec"]["template"]; ok {
		spec["template"] = template
	}
	out["spec"] = spec
	return out
}
