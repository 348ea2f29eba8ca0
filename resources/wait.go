package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/status"
)

// WaitActive waits until all the resources are active. It returns the last
// report of each, in order, also with an error.
//
// It ends early, with [ErrStuck], once a cause that time will not mend has
// lasted its [Grace]. An absent object is such a cause, and NotFound as well.
// After the [Timeout] the error is juju's Timeout. Both come as a [*WaitError].
// An object that may not be read ends the wait at once. No ending rests on a
// watch alone, and a container with no probe must first be [Steady].
//
// Success does not always mean active. What can never finish but is not at
// fault, such as outdated pods under OnDelete or a partition, ends its wait with
// a report that says so and has a cause of [status.ClassHeld]. For a value
// that has been applied, only a hold that it declares counts, and the wait goes
// on until any other is lifted.
//
// The resources of this package share one watch per kind and namespace. So does a type that embeds one, and
// a [Wrapper], whose ComputeStatus has the last word on each report. Any other [Resource] is asked through its
// ComputeStatus once a second.
func WaitActive(ctx context.Context, client kubernetes.Interface, rs []Resource, opts ...WaitOption) ([]status.Report, error) {
	return newWaitCall(client, false, opts).run(ctx, rs)
}

// WaitGone waits until all the resources are gone, and is otherwise like
// [WaitActive]. It does not delete them, and never ends early. A report names
// the finalizers and dependents that hold its object.
//
// A name that has come back under a new UID counts as gone. The object awaited
// is the one that the value's Delete deleted, or else the one whose UID the
// value holds, or else the one first seen.
func WaitGone(ctx context.Context, client kubernetes.Interface, rs []Resource, opts ...WaitOption) ([]status.Report, error) {
	return newWaitCall(client, true, opts).run(ctx, rs)
}

// ErrStuck is a wait that ended early, on a cause that time will not mend. See [WaitError].
const ErrStuck = jujuerrors.ConstError("stuck")

// WaitError is the error of a wait that was stuck, timed out or was cancelled. A mock may build one from the
// exported fields, and it then reads like a real one.
type WaitError struct {
	// Err is why the wait ended: [ErrStuck], juju's Timeout or context.Canceled. Nil stands for ErrStuck.
	// errors.Is finds it in the WaitError.
	Err error
	// Unfinished holds the last report of each resource that was still awaited.
	Unfinished []Progress

	text   string
	causes []error
}

// Error has a line for each resource that was stuck or, if none was, unfinished.
func (e *WaitError) Error() string {
	var heading string
	switch {
	case e.text != "":
		return e.text
	case len(e.Unfinished) == 0:
		return "the wait has failed: " + e.kind().Error()
	case errors.Is(e.Err, jujuerrors.Timeout):
		heading = "timed out waiting"
	case errors.Is(e.Err, context.Canceled):
		heading = "cancelled while waiting"
	}
	return describeProgress(heading, e.Unfinished)
}

func (e *WaitError) kind() error {
	if e.Err == nil {
		return ErrStuck
	}
	return e.Err
}

// Unwrap returns the error's kinds.
func (e *WaitError) Unwrap() []error { return append([]error{e.kind()}, e.causes...) }

func describeProgress(heading string, all []Progress) string {
	lines := make([]string, len(all))
	for i, p := range all {
		message := p.Report.Message
		if message == "" && len(p.Report.Causes) > 0 {
			message = cmp.Or(p.Report.Causes[0].Message, p.Report.Causes[0].Reason)
		}
		lines[i] = fmt.Sprintf("%s: %s: %s", p.ID, cmp.Or(p.Report.Status, status.Unknown), cmp.Or(message, "it is not ready"))
	}
	switch {
	case heading == "":
		return strings.Join(lines, "\n")
	case len(lines) == 1:
		return heading + " for " + lines[0]
	}
	return fmt.Sprintf("%s for %d objects:\n%s", heading, len(lines), strings.Join(lines, "\n"))
}

// Progress is the state of one resource in a wait.
type Progress struct {
	// Index is the resource's place in the list that the wait was given.
	Index int
	// ID has the namespace that the object is in.
	ID     ID
	Report status.Report
	// Done is true if the wait needs nothing more of this resource. A workload
	// can stop being done while the wait lasts.
	Done bool
}

// WaitOption is an option of [WaitActive] and [WaitGone]: [Timeout], [Grace], [Steady], [OnProgress], or any of
// those that [StatusOption] lists.
type WaitOption interface{ toWait(*waitOptions) }

type waitOptions struct {
	status     []StatusOption
	timeout    time.Duration
	steady     time.Duration
	graces     wait.Graces
	onProgress []OnProgress
}

func (n Namespace) toWait(o *waitOptions)         { o.status = append(o.status, n) }
func (c ClockOption) toWait(o *waitOptions)       { o.status = append(o.status, c) }
func (r StatusRule) toWait(o *waitOptions)        { o.status = append(o.status, r) }
func (s SkipNotReadyNodes) toWait(o *waitOptions) { o.status = append(o.status, s) }

// Forever is a [Timeout] or a [Grace] that never runs out.
const Forever time.Duration = 1<<63 - 1

// Timeout bounds a wait, on the injected clock. Without it, or at zero, that is five minutes.
//
// [WaitActive] and [WaitGone] take it.
type Timeout time.Duration

const defaultWaitTimeout = 5 * time.Minute

func (t Timeout) toWait(o *waitOptions) { o.timeout = time.Duration(t) }

// OnProgress is called with each resource's first report, and whenever its
// status or message changes. Calls come one at a time, on the goroutine that
// waits, so a slow callback slows the wait.
//
// [WaitActive] and [WaitGone] take it.
type OnProgress func(Progress)

func (f OnProgress) toWait(o *waitOptions) {
	if f != nil {
		o.onProgress = append(o.onProgress, f)
	}
}
