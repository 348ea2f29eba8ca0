package plan

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

type prediction struct {
	goal.Target
	err error
}

// goalOptions returns all that shapes the write of an object, by what has been decided so far.
func (d *Draft) goalOptions(s *subject) goal.Options {
	o := d.shape()
	o.TakeOver, o.Directive = s.TakeOver, d.directiveFor(s)
	return o
}

func (d *Draft) shape() goal.Options {
	return goal.Options{
		Manager: d.manager(), Labels: d.Declaring.Labels, Owners: d.owners(),
		Sharing: goal.Sharing{Adopt: d.Adopt, RespectOwners: d.Declaring.RespectOwners},
	}
}

// Predict returns what the apply of one of the plan's objects would send for live, going by its declaration.
func (p Plan) Predict(o Object, live tree.Object) (goal.Target, error) {
	options := p.Shape
	options.TakeOver, options.Directive = o.TakeOver, o.Directive
	return o.predict(live, options)
}

func (o Object) predict(live tree.Object, options goal.Options) (goal.Target, error) {
	if o.Intent == nil || o.Observation && o.Base == nil {
		return goal.Target{}, errUnpredictable
	}
	return goal.Predict(o.ID, o.Intent, o.Base, live, options)
}

var errUnpredictable = errors.New("its resource does not show what it applies")

// predict returns what an apply would send. Only rules that follow runOnce may call it, since it remembers the answer.
func (d *Draft) predict(s *subject) *prediction {
	if s.prediction == nil {
		target, err := s.predict(s.Live, d.goalOptions(s))
		s.prediction = &prediction{target, err}
	}
	return s.prediction
}

// isUnchanged reports whether an object needs no write, going by its declaration and by what was read.
func (d *Draft) isUnchanged(s *subject) bool {
	switch {
	case s.IsSuperseded:
		return false
	case s.Verb == Restart:
		return s.Directive.RestartMark == ""
	case s.IsLeftAlone() || s.HasRunBefore():
		return true
	case !s.WasRead || s.isForeign():
		return false
	case s.IsDelete():
		return s.Live == nil
	case !s.isApply() || s.Live == nil || s.runsOnce() && !s.HasSucceeded:
		return false
	}
	p := d.predict(s)
	return p.err == nil && !p.Changed
}

var errEnough = errors.New("enough objects are written")

// hasChanges reports whether at least n of some objects are written. It predicts no more of them than it has to.
func hasChanges(d *Draft, subjects []*subject, n int) bool {
	var found atomic.Int64
	return nil != parallel.EachErr(subjects, runtime.GOMAXPROCS(0), func(_ int, s *subject) error {
		if !d.isUnchanged(s) && found.Add(1) >= int64(n) {
			return errEnough
		}
		return nil
	})
}

// changesNoObject reports whether every object is unchanged, and no earlier run has left anything to be finished.
func (d *Draft) changesNoObject() bool {
	hasToInstall := d.installed == set.IsNotInstalled && (len(d.applied) > 0 || d.has(isEverRun))
	return !d.ExpectsChanges && !hasOpenRun(d) && !hasToInstall && !hasChanges(d, d.subjects, 1)
}

// findIdleness decides whether the run can do without the Lease, or with a cache.
func findIdleness(d *Draft) {
	if !d.hasSet() {
		d.plan.IsIdle = d.RestsOnCache && d.changesNoObject()
		return
	}
	d.plan.IsIdle = d.open.isLooking || !d.DryRun && d.plan.Release.LeavesHistoryAlone() && isParentCurrent(d) && d.changesNoObject()
}
