package plan

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// isChecked is true for an object that the run applies, and whose kind is known before the first write.
func (s *subject) isChecked() bool {
	return (s.isApply() || s.Verb == RunHook) && s.Intent != nil && !s.AwaitsKind && !s.IsRepeat
}

func (r *Request) lacksKind(s *subject) bool {
	return s.IsUnserved && (s.Kind.Resource == "" || !r.Server.HasDiscovery)
}

// isHeldToItsCRD is false in a batch of one, whose refusal leaves nothing to undo.
func (r *Request) isHeldToItsCRD(s *subject) bool {
	return len(r.Declarations) > 1 && s.isChecked() && !s.Observation && !r.lacksKind(s) && !s.ID.IsBuiltin()
}

func (s *subject) crdRef() meta.Ref { return meta.CRDs().Ref("", s.containers()[1].Name) }

// askForDefinitions asks for the CRDs of the custom resources that will be written, beyond those that the run applies.
func askForDefinitions(d *Draft) Question {
	var crds AskObjects
	for _, s := range d.where(d.isHeldToItsCRD) {
		if d.definitions[s.ID.GroupKind()] == nil && !slices.Contains(crds, s.crdRef()) && !d.isUnchanged(s) {
			crds = append(crds, s.crdRef())
		}
	}
	return unlessEmpty(crds)
}

// checkCustomResources refuses an object of a kind that will not be served, and holds each custom resource to its CRD where that may be read.
func checkCustomResources(d *Draft) {
	for _, s := range d.where((*subject).isChecked) {
		if d.lacksKind(s) {
			d.refuse(s, s.unserved)
		}
		if !d.isHeldToItsCRD(s) {
			continue
		}
		crd := d.facts.Objects[s.crdRef()].Object
		if definition := d.definitions[s.ID.GroupKind()]; definition != nil {
			crd = definition.schemasToBe()
		} else if followsProgram(d, s) {
			continue
		}
		for _, p := range schema.CheckCustom(s.Intent, crd) {
			d.refuseField(s, p.Field, errkind.NotValid("%s", p.Message))
		}
	}
}

// followsProgram reports whether a hook or the pods of an earlier step run before an object is written. They may change its CRD.
func followsProgram(d *Draft, s *subject) bool {
	isEarlier := func(other *subject) bool {
		isPreHook := other.Verb == RunHook && strings.HasPrefix(other.event, "pre-")
		return other != s && uses.RunsPods(other.ID) && (isPreHook || other.isApply() && (other.Step < s.Step || slices.Contains(s.After, other.ID)))
	}
	return (len(d.hooks.pre) > 0 || s.Step > d.firstStep() || len(s.After) > 0) && d.has(isEarlier)
}

// schemasToBe returns a CRD with the schemas that the run will leave it with, or nil if only its write will show them.
func (s *subject) schemasToBe() tree.Object {
	switch {
	case s.Live == nil:
		return s.Intent
	case s.Update == policy.Never || s.IsLeftAlone():
		return s.Live
	case len(s.policy.Ignore) > 0:
		return nil
	}
	return s.Intent
}

func (r *Request) hasUnknownFields(s *subject) bool {
	return len(s.declared.UnknownFields) > 0 && s.isChecked() && !r.lacksKind(s)
}

// askForUnknownFields asks about the fields that the compiled types lack, since a newer server may have them.
func askForUnknownFields(d *Draft) Question {
	var trials AskUnknownFields
	for _, s := range d.where(d.hasUnknownFields) {
		if d.Server.IsReal && !d.isUnchanged(s) {
			trials = append(trials, TrialCreate{Ref: s.Ref(), Intent: s.Intent, Fields: s.declared.UnknownFields})
		}
	}
	return unlessEmpty(trials)
}

// checkUnknownFields refuses the fields that the server does not know either. If it has not said, the write will. A fake would drop them all.
func checkUnknownFields(d *Draft) {
	for _, s := range d.where(d.hasUnknownFields) {
		for _, p := range schema.Check(s.Intent) {
			if p.Unknown && (!d.Server.IsReal || slices.Contains(d.facts.UnknownFields[s.ID], p.Field)) {
				d.refuseField(s, p.Field, errkind.NotValid("%s", p.Message))
			}
		}
	}
}
