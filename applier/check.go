package applier

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/health"
	"github.com/davit-k8s/davit/resources"
)

func notValid(format string, args ...any) error { return errkind.NotValid(format, args...) }

// checkWith is check for a call that needs a client.
func (o Options) checkWith(client kubernetes.Interface) error {
	if client == nil {
		return notValid("the client is nil")
	}
	return errors.Join(o.check()...)
}

// check lists what is wrong with options that have their defaults.
func (o Options) check() []error {
	problems := o.checkHistory()
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			problems = append(problems, notValid(format, args...))
		}
	}
	refuse(len(validation.IsDNS1123Label(o.Namespace)) > 0, "%q is not the name of a namespace", o.Namespace)
	refuse(!slices.Contains([]resources.ConflictPolicy{"", resources.MergeConflicts, resources.FailOnConflict, resources.ForceConflicts}, o.Conflicts),
		"the conflict policy %q is not merge, fail or force", o.Conflicts)
	refuse(!slices.Contains([]resources.Propagation{"", resources.Background, resources.Foreground, resources.Orphan}, o.Propagation),
		"the propagation %q is not background, foreground or orphan", o.Propagation)
	if err := goal.Adoption(o.Adopt).Check(); err != nil {
		problems = append(problems, err)
	}
	refuse(o.Concurrency < 0, "the concurrency %d is negative", o.Concurrency)
	refuse(o.Timeout < 0 || o.UndoTimeout < 0 || o.LeaseTimeout != nil && *o.LeaseTimeout < 0, "a timeout is negative")
	refuse(o.Expects && o.Expect == nil, "the option Expect has no plan; only a dry run that succeeds returns one")
	refuse(o.DeleteSet && o.Set == "", "there is no set to delete: none is named")
	refuse(o.DeleteSet && o.NoPrune, "the option NoPrune does not apply to a run that ends its set")
	refuse(len(o.TakeFrom) > 0 && o.Set == "", "TakeFrom needs a set for the members to move to")
	refuse((o.NoBlock || o.SuspendOnCancel) && o.Set == "", "NoBlock and SuspendOnCancel need a set, which keeps the run open")
	for _, label := range o.Labels {
		faults := append(validation.IsQualifiedName(label.Key), validation.IsValidLabelValue(label.Value)...)
		refuse(len(faults) > 0, "the label %q=%q: %s", label.Key, label.Value, strings.Join(faults, "; "))
	}
	for _, owner := range o.Owners {
		refuse(owner.APIVersion == "" || owner.Kind == "" || owner.Name == "" || owner.UID == "",
			"the owner %q needs an API version, a kind, a name and a UID", owner.Name)
	}
	for _, opt := range o.WaitOptions {
		if declared, ok := opt.(resources.Health); ok {
			_, _, err := health.Parse(declared.Ready, declared.Failed)
			refuse(err != nil, "the health of %s: %w", declared.ID, err)
			refuse(declared.ID.Kind == "", "an option Health names no kind")
		}
	}
	return problems
}

// refuseOptions refuses each of some options, by name, that is given and that a call cannot honour.
func refuseOptions(why string, isGiven map[string]bool) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(isGiven)) {
		if isGiven[name] {
			problems = append(problems, notValid("the option %s does not apply, since %s", name, why))
		}
	}
	return errors.Join(problems...)
}
