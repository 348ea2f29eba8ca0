package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// Gate says whether some DaemonSets or StatefulSets are ready.
type Gate struct {
	// Ready is true when each of them is.
	Ready bool
	// Message has a line for each that is not, with the reason.
	Message string
	// DaemonSets is in the order asked for, and has the StatefulSets too.
	DaemonSets []Readiness
}

// Readiness is one workload's part in a [Gate].
type Readiness struct {
	ID    resources.ID
	Ready bool
	// Nodes counts those that should run a pod, less any that were left out, or a StatefulSet's units.
	// Available of them run the current revision well, and Required must.
	Nodes, Available, Required int
	// Message is one line for a person.
	Message string
	// Causes says what is wrong with the other nodes, gravest first.
	Causes []status.Cause
}

// Ready asks once whether each workload is available at its current revision,
// on all its nodes or units, or on [AtLeast] some. "Not yet" is no error, and neither is
// an absent workload, which is not ready.
//
// A NotReady node that has a pod counts as not ready, unless [SkipNotReadyNodes]
// leaves it out. A DaemonSet for which no node is eligible is ready, unless
// AtLeast asks for a number; one whose nodes were all left out is not.
func Ready(ctx context.Context, client kubernetes.Interface, ids []resources.ID, opts ...Option) (Gate, error) {
	c, ids, err := gateCall(ctx, client, ids, opts)
	if err != nil {
		return Gate{}, err
	}
	snapshots, err := c.snapshots(observe.NewServer(ctx, c.api), ids)
	if err != nil {
		return Gate{}, err
	}
	return c.gate(ids, snapshots, c.withEvents(ctx)), nil
}

// WaitReady waits until [Ready] is true. It follows the cluster through watches,
// wants a container with no probe to be [Steady], and outlasts any failure of a pod.
// After the [Timeout] the error is juju's
// Timeout, with the reasons. It returns the last Gate with an error too.
func WaitReady(ctx context.Context, client kubernetes.Interface, ids []resources.ID, opts ...Option) (Gate, error) {
	c, ids, err := gateCall(ctx, client, ids, opts)
	if err != nil {
		return Gate{}, err
	}
	var gate Gate
	began := c.now()
	err = c.follow(ctx, ids, func(snapshots []*Snapshot) step {
		if gate = c.gate(ids, snapshots, withoutEvents); gate.Ready {
			return finish(nil)
		}
		if c.now().Sub(began) < c.timeout {
			return nil
		}
		return func(ctx context.Context) (bool, error) {
			gate = c.gate(ids, snapshots, c.withEvents(ctx))
			return true, ofKind(jujuerrors.Timeout, "not ready after %s: %s", c.timeout, gate.Message)
		}
	})
	if err != nil && errors.Is(err, ctx.Err()) && gate.Message != "" {
		err = fmt.Errorf("%w while waiting for %s", err, gate.Message)
	}
	return gate, err
}

func gateCall(ctx context.Context, client kubernetes.Interface, ids []resources.ID, opts []Option) (*call, []resources.ID, error) {
	c, err := newCall(ctx, client, opts, "AtLeast", "SkipNotReadyNodes")
	errs, complete := []error{err}, make([]resources.ID, len(ids))
	for i, id := range ids {
		complete[i], err = c.complete(id)
		errs = append(errs, err)
	}
	return c, complete, errors.Join(errs...)
}

func (c *call) gate(ids []resources.ID, snapshots []*Snapshot, explain explainer) Gate {
	var gate Gate
	var lines []string
	for i, s := range snapshots {
		r := Readiness{ID: ids[i], Message: "it does not exist"}
		if s != nil {
			r = c.readiness(s, explain)
		}
		if gate.DaemonSets = append(gate.DaemonSets, r); !r.Ready {
			lines = append(lines, r.ID.String()+": "+r.Message)
		}
	}
	gate.Ready, gate.Message = len(lines) == 0, strings.Join(lines, "\n")
	return gate
}

func (c *call) readiness(s *Snapshot, explain explainer) Readiness {
	eligible := s.slotsWhere(func(sl slot) bool { return sl.wanted })
	counted := filter(eligible, func(sl slot) bool { return !c.skip || sl.isUp() })
	behind, skipped := filter(counted, func(sl slot) bool { return !sl.isUpToDate() }), len(eligible)-len(counted)
	// The controller's own count covers nodes that could not be read.
	total := max(len(eligible), s.facts.desired) - skipped
	r := Readiness{ID: s.ID, Nodes: total, Available: len(counted) - len(behind), Required: share(c.atLeast, total)}
	r.Message = fmt.Sprintf("available on %d of %s", r.Available, s.count(total))
	if skipped > 0 {
		r.Message += fmt.Sprintf(" (%s left out)", plural(skipped, "NotReady node"))
	}
	switch {
	case s.facts.object.GetDeletionTimestamp() != nil:
		r.Message = "it is being deleted"
	case !s.facts.isObserved:
		r.Message = notObserved
	case r.Available >= r.Required && (total > 0 || skipped == 0):
		r.Ready, r.Causes = true, s.whyNot(behind, s.causes)
	default:
		r.Causes = s.whyNot(behind, explain(s))
		r.Message = s.because(fmt.Sprintf("%s, and %d must be", r.Message, max(r.Required, 1)), r.Causes)
	}
	return r
}

// Apply applies a DaemonSet or a StatefulSet and waits for its rollout. The wait is that of
// [resources.WaitActive]: it ends early, with the cause, on a failure that time
// will not mend, and without an error when only OnDelete holds the rest back,
// which the report then says. A failed rollout is not taken back; the Change can do that.
func Apply(ctx context.Context, client kubernetes.Interface, subject resources.Resource, opts ...Option) (resources.Change, status.Report, error) {
	if subject == nil {
		return resources.Change{}, status.Report{}, notValid("there is no DaemonSet or StatefulSet to apply")
	}
	c, id, err := callOn(ctx, client, subject.ID(), opts, "WithApplyOption", "SkipNotReadyNodes")
	if err != nil {
		return resources.Change{}, status.Report{}, err
	}
	change, err := subject.Apply(ctx, client, c.applyOptions()...)
	applied := resources.ResolveApply(c.applyOptions()...)
	if err != nil || applied.DryRun {
		return change, status.Report{}, err
	}
	report, err := c.waitActive(ctx, subject, cmp.Or(applied.Namespace, id.Namespace), c.skip)
	return change, report, err
}

func (c *call) waitActive(ctx context.Context, subject resources.Resource, namespace string, skipNotReady bool) (status.Report, error) {
	reports, err := resources.WaitActive(run.With(ctx, run.Run{Began: c.began}), c.client, []resources.Resource{subject}, resources.Namespace(namespace),
		resources.WithClock(c.clock), resources.Timeout(c.timeout), resources.Steady(c.steady), resources.SkipNotReadyNodes(skipNotReady))
	if len(reports) == 0 {
		return status.Report{}, err
	}
	return reports[0], err
}
