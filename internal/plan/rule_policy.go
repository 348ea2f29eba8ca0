package plan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
)

// applyPolicyOptions adds what the Policy options say to each queued object's annotations.
func applyPolicyOptions(d *Draft) {
	options, isUsed := d.policyOptions(), map[revision.Policy]bool{}
	for _, s := range d.subjects {
		for _, option := range d.addPolicyOptions(s, options) {
			isUsed[option] = true
		}
		checkUpdate(d, s)
		s.Update = s.policy.Update
	}
	// The options of an Applier may outlast its queue, as when it deletes its set. They then hold for the prunes.
	unused := slices.IndexFunc(d.Declaring.Policies, func(option revision.Policy) bool { return !isUsed[option] })
	if unused >= 0 && d.Replay == nil && !d.isPart && d.has((*subject).isApply) {
		d.refuse(nil, errkind.NotValid("a Policy names %s, which is not queued", meta.ID(d.Declaring.Policies[unused].ID)))
	}
}

// policyOptions returns the Policy options by the name of their object.
func (r *Request) policyOptions() map[string][]revision.Policy {
	byName := map[string][]revision.Policy{}
	for _, option := range r.Declaring.Policies {
		byName[option.ID.Name] = append(byName[option.ID.Name], option)
	}
	return byName
}

// addPolicyOptions adds to an object's policy those of the options that name it, and returns them.
func (d *Draft) addPolicyOptions(s *subject, byName map[string][]revision.Policy) []revision.Policy {
	options := where(byName[s.ID.Name], func(option revision.Policy) bool {
		id := meta.ID(option.ID)
		if id.Namespace == "" && s.ID.Namespace == d.Namespace || s.ID.Namespace == "" {
			id.Namespace = s.ID.Namespace
		}
		return id == s.ID
	})
	for _, option := range options {
		var err error
		if s.policy, err = withOption(s.policy, option, s.ID); err != nil {
			d.refuse(s, errkind.NotValid("its Policy: %w", err))
		}
	}
	return options
}

func withOption(p policy.Policy, option revision.Policy, id meta.ID) (policy.Policy, error) {
	if option.Step != 0 {
		p.Step, p.HasStep = option.Step, true
	}
	if after := meta.ID(option.After); after != (meta.ID{}) {
		if after.Kind == "" || after.Name == "" {
			return p, errors.New("After needs a kind and a name") //nolint:staticcheck // the name of a field
		}
		p.After = append(slices.Clone(p.After), policy.Reference{Kind: after.GroupKind().String(), Namespace: after.Namespace, Name: after.Name})
	}
	p.NoWait, p.Shared, p.Update = p.NoWait || option.NoWait, p.Shared || option.Shared, cmp.Or(policy.Update(option.Update), p.Update)
	p.Keep, p.ForwardOnly, p.Restart = p.Keep || option.Keep, p.ForwardOnly || option.ForwardOnly, cmp.Or(policy.Restart(option.Restart), p.Restart)
	if option.Ignore != "" {
		paths, err := policy.ParsePaths(option.Ignore, id)
		if err != nil {
			return p, err
		}
		p.Ignore = slices.Concat(p.Ignore, paths)
	}
	return p, cmp.Or(p.Update.Check(id), p.Restart.Check(id))
}

func checkUpdate(d *Draft, s *subject) {
	switch update := s.policy.Update; {
	case !s.isApply() || !update.RunsToSuccess():
	case !s.isDeclaration():
		d.refuse(s, errkind.NotValid("only a declaration of package resources, or a resources.Wrapper of one, can run %s", update))
	case update == policy.Once && !d.hasSet():
		d.refuse(s, errkind.NotValid("it can run once only in a set, which remembers that it has"))
	}
}
