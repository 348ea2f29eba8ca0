package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps a CRD's new schema from destroying a stored value. The server drops a field at its object's next write, by anyone.

// narrowingsOf returns how the run makes the schemas of a CRD narrower.
func narrowingsOf(d *Draft, s *subject) []schema.Narrowing {
	if !s.ID.Is(meta.CRDKind) || !s.isApply() && s.Verb != RunHook || s.Intent == nil || !meta.IsEstablished(s.Live) {
		return nil
	}
	if !s.Directive.IsGuarded {
		crd := s.schemasToBe()
		if crd == nil {
			crd = d.predict(s).Object
		}
		s.narrowings, s.Directive.IsGuarded = schema.Narrowings(s.Live, crd), true
	}
	return s.narrowings
}

func listingOf(s *subject, n schema.Narrowing) Listing {
	return Listing{Collection: meta.DefinedKind(s.Live, n.Listed).Ref("", "")}
}

func askForObjectsOfNarrowedKinds(d *Draft) Question {
	var listings AskLists
	for _, s := range d.subjects {
		for _, n := range narrowingsOf(d, s) {
			if !slices.Contains(listings, listingOf(s, n)) {
				listings = append(listings, listingOf(s, n))
			}
		}
	}
	return unlessEmpty(listings)
}

// guardSchemas refuses a CRD that would cost an object a value, and warns of those that it makes invalid.
func guardSchemas(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return len(s.narrowings) > 0 }) {
		var dropped, broken []string
		for _, n := range s.narrowings {
			found := d.facts.Lists[listingOf(s, n)]
			if found.Err != nil && n.DropsFields {
				dropped = append(dropped, "values of objects that cannot be listed ("+found.Err.Error()+")")
			}
			for _, obj := range afterTheRun(d, found.Items) {
				dropped, broken = withFields(dropped, n.Dropped(obj), obj), withFields(broken, n.Broken(obj), obj)
			}
		}
		switch {
		case len(dropped) == 0:
		case d.AllowDataLoss:
			s.Warnings = append(s.Warnings, "its new schema destroys "+errkind.SomeOf(dropped))
		default:
			d.refuse(s, fmt.Errorf("%w: its new schema would destroy %s", errkind.ErrHoldsData, errkind.SomeOf(dropped)))
		}
		if len(broken) > 0 {
			s.Warnings = append(s.Warnings, "its new schema no longer allows "+errkind.SomeOf(broken))
		}
	}
}

func withFields(texts, fields []string, obj tree.Object) []string {
	if len(fields) == 0 {
		return texts
	}
	text := printable.Escape(errkind.SomeOf(fields)) + " of " + meta.IDOf(obj).String()
	if slices.Contains(texts[:min(len(texts), 10)], text) { // Several versions may drop the same field, and only the first few are shown.
		return texts
	}
	return append(texts, text)
}

// afterTheRun returns what is left of some custom resources by the run's own declarations. A field that one of those drops is no loss.
func afterTheRun(d *Draft, objects []tree.Object) (left []tree.Object) {
	going := uidsOf(d.where((*subject).IsDelete))
	for _, obj := range where(objects, func(obj tree.Object) bool { return !going.Has(tree.UID(obj)) && !tree.Terminating(obj) }) {
		if s := d.applied[meta.IDOf(obj)]; s != nil && s.Intent != nil {
			if target, err := s.predict(tree.With(obj, s.Intent["apiVersion"], "apiVersion"), d.goalOptions(s)); err == nil {
				obj = target.Object
			}
		}
		left = append(left, obj)
	}
	return left
}
