package plan

import (
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
)

// askForWrappers asks the wrappers that have a dry run what they would apply, where the Lease or a hook depends on
// that. One may apply something other than it shows. Any other is taken at its word, and held to it by the executor.
func askForWrappers(d *Draft) Question {
	if !d.hasSet() && !d.RestsOnCache || d.ExpectsChanges {
		return nil
	}
	var question AskWrappers
	for _, s := range d.where(func(s *subject) bool { return s.isApply() && s.Origin == Wrapped && s.declared.CanDryRun }) {
		if s.Live != nil && s.WasRead && !s.RunsAnew() {
			o := s.Object
			o.Directive = d.directiveFor(s)
			question = append(question, o)
		}
	}
	return unlessEmpty(question)
}

// takeWrappersAnswers puts what each wrapper would apply in place of the prediction from its declaration.
func takeWrappersAnswers(d *Draft) {
	for _, s := range d.subjects {
		if target, hasAnswered := d.facts.Wrappers[s.Entry]; hasAnswered {
			s.prediction = &prediction{Target: target}
		}
	}
}

// checkForeignDeletes finds the contradiction that only the default namespace shows, since nobody knows a foreign resource's scope.
func checkForeignDeletes(d *Draft) {
	isApplied := map[meta.ID]*subject{}
	for _, s := range d.subjects {
		id := d.withoutDefaultNamespace(s.ID)
		if earlier := isApplied[id]; s.Verb == Delete && earlier != nil && earlier.ID != s.ID && !d.InOrder {
			d.refuse(s, errkind.NotValid(deletedAfterApply))
		} else if s.isApply() {
			isApplied[id] = s
		}
	}
}
