package applier

import (
	"bytes"
	"encoding/json"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/resources"
)

// ErrStale means that a run with [Expect] would do something that its plan does not show. The error names the object and the field.
const ErrStale = jujuerrors.ConstError("the plan is stale")

// Expect holds a run to the plan of an earlier dry run, with the same queue and options. The run plans again, under the
// Lease if it has a [Set], and fails with [ErrStale] before it writes any object if it would do more than the plan shows.
// It may do less, where someone has done a part already. A new status, or a field that the run leaves alone, makes no plan stale.
//
// Each write is held to the plan too. So if an object changes later, as while a step is awaited, the run fails in the same way and is undone.
//
// [Applier.Run], [Rollback], [Resume] and [Disown] take it. [Abort] refuses it.
func Expect(plan *Plan) Option { return expectOption{plan} }

type expectOption struct{ plan *Plan }

func (v expectOption) to(o *Options) { o.Expect, o.Expects = v.plan, true }

// planVersion is the version of the format. A change that an earlier release would misread needs a new one.
const planVersion = 1

// Plan is what a run would do, as a dry run has found. Save it as JSON to have it reviewed, and give it to [Expect].
//
// It holds no value of a Secret. Those, and all digests, are keyed by something that only the cluster has.
type Plan struct {
	// Version is that of the format.
	Version int `json:"version"`
	// Cluster is zero if the dry run could not read what identifies the cluster. No run on a real one accepts such a plan.
	Cluster PlannedCluster `json:"cluster,omitzero"`
	// Set is NAMESPACE/NAME, or empty.
	Set          string `json:"set,omitempty"`
	FieldManager string `json:"fieldManager"`
	// Options is a digest of the labels, owners, policies and take-overs that the run was given.
	Options string `json:"options,omitempty"`
	// Objects has those that are written first, in their order.
	Objects []PlannedObject `json:"objects"`
}

// PlannedCluster identifies a cluster by the UID of an object that Kubernetes itself has made.
type PlannedCluster struct {
	// Namespace is where that is the ConfigMap kube-root-ca.crt. If it is empty, the object is the Namespace kube-public.
	Namespace string `json:"namespace,omitempty"`
	// Digest is made from the UID, and does not show it.
	Digest string `json:"digest"`
}

// PlannedObject is what a run would do to one object.
type PlannedObject struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`

	// Action is as in an [Item]. For a resource that shows no declaration and has no dry run it is "unknown", and [Expect] refuses the plan.
	Action resources.Action `json:"action"`
	Reason string           `json:"reason"`
	// Order counts from 1, and is 0 for an object that is not written. Objects with the same number may be written side by side.
	Order int `json:"order,omitempty"`
	// Cascade is what a delete or a recreate does to the object's dependants.
	Cascade resources.Propagation `json:"cascade,omitempty"`
	// TakesOver names the field managers whose ownership ends.
	TakesOver []string `json:"takesOver,omitempty"`
	// Fields are those that the write changes.
	Fields []PlannedField `json:"fields,omitempty"`

	// Declaration is a digest of what is declared, and UID one of the identity of what is deleted or recreated.
	Declaration string `json:"declaration,omitempty"`
	UID         string `json:"uid,omitempty"`
}

// unknownAction is the action of an object whose write no dry run can show.
const unknownAction resources.Action = "unknown"

// ID identifies the object.
func (o PlannedObject) ID() resources.ID {
	return resources.ID{Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// PlannedField is one value that a write changes.
type PlannedField struct {
	// Path is such as spec.containers[name=app].image. The order of a list, which ends in [order], and a reference to an owner that the run deletes have no values.
	Path string `json:"path"`
	// Old and New are JSON, and each is nil where the field is absent. For a Secret's data and annotations they are digests.
	Old json.RawMessage `json:"old,omitempty"`
	New json.RawMessage `json:"new,omitempty"`
}

// UnmarshalJSON refuses a plan of another version, or with a field that this release does not know, as NotValid.
func (p *Plan) UnmarshalJSON(data []byte) error {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return notValid("it is no plan: %w", err)
	}
	if err := checkPlanVersion(header.Version); err != nil {
		return err
	}
	type fields Plan
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*fields)(p)); err != nil {
		return notValid("the plan is damaged: %w", err)
	}
	return nil
}

func checkPlanVersion(version int) error {
	switch {
	case version > planVersion:
		return notValid("the plan was made by a newer davit (format %d; this one reads %d)", version, planVersion)
	case version != planVersion:
		return notValid("it is no plan, since it has no version")
	}
	return nil
}
