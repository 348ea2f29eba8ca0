package applier

import (
	"cmp"
	"time"

	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// This file turns the options of a run into those that its journal stores, and back.

func (o Options) settings() openrun.Settings {
	s := openrun.Settings{
		Identity: openrun.Identity{Declaring: o.declaring(), SkipsHooks: o.SkipsHelmHooks, DeleteSet: o.DeleteSet, NoPrune: o.NoPrune},
		InOrder:  o.InOrder, AllowEmpty: o.AllowEmpty, CreateNamespace: o.CreateNamespace, Recreate: o.Recreate, AllowDataLoss: o.AllowDataLoss,
		TakeOver: o.TakeOver, TakeFrom: o.TakeFrom, Teardown: o.Teardown, Adopt: string(o.Adopt), Conflicts: string(o.Conflicts), Propagation: string(o.Propagation),
		HelmHooks: o.HelmHooks, History: o.History, Author: o.Author, Message: o.Message, Timeout: o.Timeout, HasPlan: o.Expects,
	}
	for _, opt := range o.WaitOptions {
		switch opt := opt.(type) {
		case resources.Steady:
			s.Waits.Steady = new(time.Duration(opt))
		case resources.Grace:
			s.Waits.Graces = append(s.Waits.Graces, openrun.Grace{Class: string(opt.Class), Duration: opt.Duration})
		case resources.Logs:
			s.Waits.Logs = new(int(opt))
		case resources.BasicRules:
			s.Waits.BasicRules = bool(opt)
		case resources.SkipNotReadyNodes:
			s.Waits.SkipNotReadyNodes = bool(opt)
		case resources.Health:
			s.Waits.Health = append(s.Waits.Health, openrun.Health{ID: revision.ObjectID(opt.ID), Ready: opt.Ready, Failed: opt.Failed})
		case resources.StatusRule:
			s.Waits.HasRules = true
		}
	}
	return s
}

// withSettings returns the options of a resumed run. Those that the caller has given win, or add to the journal's.
func (o Options) withSettings(s openrun.Settings) Options {
	o = o.withDeclaring(s.Declaring)
	o.HelmHooks, o.DeleteSet, o.InOrder, o.AllowEmpty, o.CreateNamespace = s.HelmHooks, s.DeleteSet, s.InOrder, s.AllowEmpty, s.CreateNamespace
	o.SkipsHelmHooks = s.SkipsHooks
	o.TakeOver, o.Adopt, o.History = s.TakeOver, resources.Adoption(s.Adopt), s.History
	o.TakeFrom, o.Teardown, o.NoPrune = s.TakeFrom, s.Teardown, s.NoPrune
	o.Recreate, o.AllowDataLoss = o.Recreate || s.Recreate, o.AllowDataLoss || s.AllowDataLoss
	o.Conflicts, o.Propagation = cmp.Or(o.Conflicts, resources.ConflictPolicy(s.Conflicts)), cmp.Or(o.Propagation, resources.Propagation(s.Propagation))
	o.Author, o.Message, o.Timeout = cmp.Or(o.Author, s.Author), cmp.Or(o.Message, s.Message), cmp.Or(o.Timeout, s.Timeout)
	o.WaitOptions = append(waitOptionsOf(s.Waits), o.WaitOptions...)
	return o
}

func waitOptionsOf(w openrun.Waits) []resources.WaitOption {
	opts := []resources.WaitOption{resources.BasicRules(w.BasicRules), resources.SkipNotReadyNodes(w.SkipNotReadyNodes)}
	if w.Steady != nil {
		opts = append(opts, resources.Steady(*w.Steady))
	}
	if w.Logs != nil {
		opts = append(opts, resources.Logs(*w.Logs))
	}
	for _, grace := range w.Graces {
		opts = append(opts, resources.Grace{Class: status.Class(grace.Class), Duration: grace.Duration})
	}
	for _, health := range w.Health {
		opts = append(opts, resources.Health{ID: resources.ID(health.ID), Ready: health.Ready, Failed: health.Failed})
	}
	return opts
}
