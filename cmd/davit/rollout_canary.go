package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/status"
)

// canaryFlags is the flags of rollout canary.
type canaryFlags struct {
	files
	nodes, selector, spread, manager string
	soak                             time.Duration
	maxRestarts                      int32
	manual, applyOthers, dryRun      bool
}

func (f *canaryFlags) addFlags(cmd *cobra.Command) {
	f.files.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.nodes, "nodes", "", "how many nodes, as `N or N%` (default 1, or all that --node-selector picks)")
	flags.StringVar(&f.selector, "node-selector", "", "choose among the nodes that match a label `selector`")
	flags.StringVar(&f.spread, "spread-over", "", "choose evenly among the values of a node `label`")
	flags.DurationVar(&f.soak, "soak", time.Minute, "how long the new pods must stay ready")
	flags.Int32Var(&f.maxRestarts, "max-restarts", 1, "the most restarts of one container")
	flags.BoolVar(&f.manual, "manual", false, "stop after the soak, and leave the rest to promote")
	flags.BoolVar(&f.applyOthers, "apply-others", false, "first apply the other objects that differ; an abort does not take them back")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check, name the nodes or the unit, and change nothing")
	flags.StringVar(&f.manager, "field-manager", "davit", "`name` under which fields are declared")
	_ = cmd.MarkFlagRequired("filename")
}

func (f *canaryFlags) options(cmd *cobra.Command) ([]rollout.Option, error) {
	if f.selector == "" && cmd.Flags().Changed("node-selector") {
		return nil, usageError("the node selector is empty")
	}
	opts := []rollout.Option{
		rollout.NodeSelector(f.selector), rollout.SpreadOver(f.spread), rollout.Soak(f.soak), rollout.MaxRestarts(f.maxRestarts),
		rollout.Manual(f.manual), rollout.ApplyOthers(f.applyOthers), rollout.FieldManager(f.manager), rollout.WithApplyOption(resources.DryRun(f.dryRun)),
	}
	if cmd.Flags().Changed("nodes") {
		opts = append(opts, rollout.Nodes(intstr.Parse(f.nodes)))
	}
	return opts, nil
}

func (a *app) canaryCommand() *cobra.Command {
	var f canaryFlags
	cmd := &cobra.Command{
		Use:   "canary -f PATH",
		Short: "Try a new template on a few pods, then on all",
		Long: `Canary puts a DaemonSet's new template on a few healthy nodes, waits for their
pods, lets them soak, and then promotes it to all nodes.

Of a StatefulSet it tries the highest unit that does not match --last. The others
follow one at a time, and those that match --last at the end.

When a new pod fails, it pauses, prints the cause and exits with 3. Then abort
it, or resume it. If the command is cut off, the canary stays as it is.

A pod that is made during a canary gets the new template, wherever it runs.`,
		Example: `  davit rollout canary -f agent.yaml --nodes 2 --soak 5m

  # A tenth of the nodes, over all zones, and promote by hand
  davit rollout canary -f agent.yaml --nodes 10% --spread-over topology.kubernetes.io/zone --manual
  davit rollout promote ds/agent

  # A StatefulSet, with its leader at the end
  davit rollout canary -f db.yaml --last role=leader`,
		Args: cobra.NoArgs,
	}
	f.addFlags(cmd)
	driving := a.drivingOptions(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts, err := f.options(cmd)
		if err != nil {
			return err
		}
		if opts, err = driving(opts...); err != nil {
			return err
		}
		c, objects, err := a.selected(cmd.Context(), selection{files: f.files}, nil)
		if err != nil {
			return a.failedItems(err)
		}
		result, err := rollout.StartCanary(cmd.Context(), c.Client, objects, append(opts, rollout.Namespace(c.namespace))...)
		if errors.Is(err, rollout.ErrOthersDiffer) {
			err = fmt.Errorf("%w\nhint: --apply-others applies them first, and davit diff shows how they differ", err)
		}
		return a.printCanary(result, f.dryRun, leftChanged(result, err))
	}
	return cmd
}

// drivingOptions adds its flags to a command that drives a canary. The function that it
// returns adds those, and the display of progress, to other options, and checks them all.
func (a *app) drivingOptions(cmd *cobra.Command) func(...rollout.Option) ([]rollout.Option, error) {
	var w waitFlags
	cmd.Flags().DurationVar(&w.timeout, "timeout", 5*time.Minute, "how long the pods may go without progress")
	w.addSteadyFlag(cmd)
	last := cmd.Flags().String("last", "", "a StatefulSet's units whose pods match this label `selector` go at the end; the canary remembers it")
	skipHooks := cmd.Flags().Bool("skip-hooks", false, "go on without the hooks of the program that started a StatefulSet's canary")
	show := func(c rollout.Canary) {
		if c.Phase == rollout.Running || c.Phase == rollout.Promoting || c.Phase == rollout.Aborting {
			a.progress.show(c.ID, status.Report{Status: status.Status(c.Phase), Message: c.Message}, false)
		}
	}
	return func(opts ...rollout.Option) ([]rollout.Option, error) {
		if *last == "" && cmd.Flags().Changed("last") {
			return nil, usageError("the selector of --last is empty")
		}
		opts = append(opts, rollout.Last(*last), rollout.SkipHooks(*skipHooks))
		for _, opt := range opts {
			if err := opt.Validate(); err != nil {
				return nil, usageError("%s", err)
			}
		}
		return append(opts, rollout.Timeout(w.timeout), rollout.Steady(w.steady), rollout.OnProgress(show)), w.check()
	}
}

// leftChanged gives a failure in the course of a canary its exit code and the ways on.
func leftChanged(c rollout.Canary, err error) error {
	if errors.Is(err, rollout.ErrNeedsHooks) {
		err = fmt.Errorf("%w\nhint: let the program that started it go on, or pass --skip-hooks to replace the units without them", err)
	}
	refused := errors.Is(err, resources.ErrConflict) || errors.Is(err, jujuerrors.NotValid)
	if err == nil || (c.Phase == "" || refused) && !(applier.Result{Items: c.Others}).Changed() {
		return err
	}
	if errors.Is(err, rollout.ErrPaused) {
		target := fmt.Sprintf("-n %s %s/%s", c.ID.Namespace, strings.ToLower(c.ID.Kind), c.ID.Name)
		err = fmt.Errorf("%w\nhint: davit rollout abort %s takes it back, and resume carries on", err, target)
	}
	return &exitError{exitPartial, err}
}

func (a *app) pauseCommand() *cobra.Command {
	var reason string
	cmd := a.onRollout(&cobra.Command{
		Use:     "pause",
		Short:   "Stop a canary where it is",
		Example: `  davit rollout pause ds/agent --reason "latency is up"`,
	}, func(ctx context.Context, c cluster, id resources.ID) error {
		result, err := rollout.Pause(ctx, c.Client, id, reason)
		if paused, ok := errors.AsType[*rollout.PausedError](err); ok {
			err = fmt.Errorf("%s: the canary is already paused: %s", id, paused.Message)
		}
		return a.printCanary(result, false, err)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that tells others why")
	return cmd
}

// steering is Resume, Promote or Abort.
type steering func(context.Context, cluster, resources.ID, []rollout.Option) (rollout.Canary, error)

func (a *app) steeringCommand(cmd *cobra.Command, steer steering) *cobra.Command {
	driving := a.drivingOptions(cmd)
	cmd.Example = "  davit rollout " + cmd.Use + " ds/agent"
	return a.onRollout(cmd, func(ctx context.Context, c cluster, id resources.ID) error {
		opts, err := driving()
		if err != nil {
			return err
		}
		result, err := steer(ctx, c, id, opts)
		return a.printCanary(result, false, leftChanged(result, err))
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.steeringCommand(&cobra.Command{Use: "resume", Short: "Carry on a canary that was paused or cut off"},
		func(ctx context.Context, c cluster, id resources.ID, opts []rollout.Option) (rollout.Canary, error) {
			return rollout.Resume(ctx, c.Client, id, opts...)
		})
}

func (a *app) promoteCommand() *cobra.Command {
	var force bool
	cmd := a.steeringCommand(&cobra.Command{Use: "promote", Short: "Roll a canary's template out to all nodes or units"},
		func(ctx context.Context, c cluster, id resources.ID, opts []rollout.Option) (rollout.Canary, error) {
			return rollout.Promote(ctx, c.Client, id, append(opts, rollout.Force(force))...)
		})
	cmd.Flags().BoolVar(&force, "force", false, "end the canary at once, whatever its pods do, and do not wait")
	return cmd
}

func (a *app) abortCommand() *cobra.Command {
	return a.steeringCommand(&cobra.Command{Use: "abort", Short: "Return every pod to the revision from before the canary"},
		func(ctx context.Context, c cluster, id resources.ID, opts []rollout.Option) (rollout.Canary, error) {
			return rollout.Abort(ctx, c.Client, id, opts...)
		})
}

// canaryState is a canary in the JSON output.
type canaryState struct {
	Phase   rollout.Phase `json:"phase"`
	Reason  string        `json:"reason,omitempty"`
	Message string        `json:"message"`
	Nodes   []string      `json:"nodes,omitempty"`
	Unit    string        `json:"unit,omitempty"`
	Started time.Time     `json:"started,omitzero"`
}

func stateOf(c rollout.Canary) *canaryState {
	return &canaryState{Phase: c.Phase, Reason: c.Reason, Message: c.Message, Nodes: c.Nodes, Unit: c.Unit, Started: c.Started}
}

// printCanary prints what became of a canary and the other objects, and returns failure.
func (a *app) printCanary(c rollout.Canary, dryRun bool, failure error) error {
	a.progress.clear()
	others := applier.Result{Items: c.Others}
	a.printWarnings(others)
	for _, warning := range c.Warnings {
		a.warn(c.ID.String() + ": " + warning)
	}
	var err error
	if a.wantsJSON() {
		err = printItems(a, canaryItems(c, failure), failure)
	} else if err = a.printActions(others, dryRun); err == nil && c.Phase != "" && failure == nil {
		_, err = fmt.Fprintf(a.out, "%s: canary %s: %s\n", escape(c.ID.String()), c.Phase, escape(c.Message))
	}
	if err != nil {
		a.warn("writing the result: " + err.Error())
	}
	return failure
}

// canaryItem is the workload, whose action is its canary's phase, or another object of the application.
type canaryItem struct {
	item
	Canary *canaryState `json:"canary,omitempty"`
}

func canaryItems(c rollout.Canary, failure error) []canaryItem {
	var items []canaryItem
	if c.Phase != "" {
		subject := item{identity: identityOf(c.ID), Action: resources.Action(c.Phase), Message: c.Message, Warnings: c.Warnings}
		if paused, ok := errors.AsType[*rollout.PausedError](failure); ok {
			subject.Causes = paused.Causes
		}
		items = append(items, canaryItem{subject, stateOf(c)})
	}
	for _, other := range c.Others {
		items = append(items, canaryItem{item: resultItem(other)})
	}
	return items
}
