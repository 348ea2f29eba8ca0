package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/juju/clock"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/resources"
)

// Option changes a call. Each names the calls that take it, and is NotValid in any other.
// Options are comparable, and a later one wins.
type Option struct {
	name   string
	values values
}

// values has a field for each option. An Option fills in one.
type values struct {
	namespace   string
	clock       clock.Clock
	manager     string
	timeout     time.Duration
	steady      time.Duration
	applyWith   resources.ApplyOption
	atLeast     intstr.IntOrString
	skip        bool
	nodes       intstr.IntOrString
	selector    string
	spread      string
	soak        time.Duration
	manual      bool
	maxRestarts int32
	applyOthers bool
	force       bool
	check       *func(context.Context, *Snapshot) error
	progress    *func(Canary)
	last        string
	beforeUnit  *unitHook
	afterUnit   *unitHook
	skipHooks   bool
}

// unitHook is the function of [BeforeUnit] or [AfterUnit].
type unitHook = func(context.Context, Unit) error

const (
	defaultTimeout     = 5 * time.Minute
	defaultSoak        = time.Minute
	defaultMaxRestarts = 1
)

// Namespace is the namespace of an object that names none. Without it that is "default".
//
// Every call takes it.
func Namespace(name string) Option { return Option{"Namespace", values{namespace: name}} }

// WithClock sets the clock of retries, soaks and timeouts, in place of the wall clock.
//
// Every call takes it.
func WithClock(c clock.Clock) Option { return Option{"WithClock", values{clock: c}} }

// FieldManager names the writer, as [resources.FieldManager] does.
//
// Every call takes it.
func FieldManager(name string) Option { return Option{"FieldManager", values{manager: name}} }

// Timeout bounds a wait. Without it, or at zero, that is five minutes. A soak
// does not count, and in a promotion or an abort each node or unit that is done starts it anew.
//
// Every call takes it.
func Timeout(d time.Duration) Option { return Option{"Timeout", values{timeout: d}} }

// Steady sets how long a container with no probe must stay up before a wait counts
// its pod, as [resources.Steady] does. The default is five seconds, and zero turns the rule off.
//
// Every call takes it.
func Steady(d time.Duration) Option { return Option{"Steady", values{steady: d}} }

// WithApplyOption passes one more option to the apply of the workload.
// With [resources.DryRun] the call changes nothing and does not wait.
//
// [Apply] and [StartCanary] take it.
func WithApplyOption(opt resources.ApplyOption) Option {
	return Option{"WithApplyOption", values{applyWith: opt}}
}

// AtLeast makes a [Gate] content with a number of each
// workload's nodes or units, or a percentage such as "90%", rounded up. The default is all.
//
// [Ready] and [WaitReady] take it.
func AtLeast(nodes intstr.IntOrString) Option { return Option{"AtLeast", values{atLeast: nodes}} }

// SkipNotReadyNodes leaves out a DaemonSet's nodes that are NotReady.
//
// [Ready], [WaitReady] and [Apply] take it.
func SkipNotReadyNodes(skip bool) Option { return Option{"SkipNotReadyNodes", values{skip: skip}} }

// Nodes sets how many nodes a DaemonSet's canary gets: a number, or a percentage
// such as "10%", rounded up. The default is one, or with [NodeSelector] all that it picks.
//
// [StartCanary] takes it.
func Nodes(n intstr.IntOrString) Option { return Option{"Nodes", values{nodes: n}} }

// NodeSelector makes a DaemonSet's canary choose among the nodes that match a label selector.
//
// [StartCanary] takes it.
func NodeSelector(selector string) Option { return Option{"NodeSelector", values{selector: selector}} }

// SpreadOver makes a DaemonSet's canary choose evenly among the values of a node
// label, such as topology.kubernetes.io/zone.
//
// [StartCanary] takes it.
func SpreadOver(label string) Option { return Option{"SpreadOver", values{spread: label}} }

// Soak sets for how long the pods of a canary must be ready without a
// break or a restart. The default is one minute, and zero means no soak.
//
// [StartCanary] takes it.
func Soak(d time.Duration) Option { return Option{"Soak", values{soak: d}} }

// Manual makes a canary stop after the soak, and leave the rest to [Promote].
//
// [StartCanary] takes it.
func Manual(manual bool) Option { return Option{"Manual", values{manual: manual}} }

// MaxRestarts sets how many restarts of one container a canary puts up
// with. The default is one. CrashLoopBackOff pauses once the next restart would pass the limit.
//
// [StartCanary] takes it.
func MaxRestarts(n int32) Option { return Option{"MaxRestarts", values{maxRestarts: n}} }

// ApplyOthers lets a canary change the application's other objects first.
// Such a change reaches all pods at once, and [Abort] does not take it back.
//
// [StartCanary] takes it.
func ApplyOthers(apply bool) Option { return Option{"ApplyOthers", values{applyOthers: apply}} }

// Force makes a promotion end the canary at once, whatever its pods do.
//
// [Promote] takes it.
func Force(force bool) Option { return Option{"Force", values{force: force}} }

// Check gives a canary a check of the embedder's own, whose
// error pauses the canary. It is called every two seconds of the soak, and once
// more at its end, on the caller's goroutine. It must not change the snapshot.
//
// A canary that was started with a check is never promoted unchecked: a Resume
// without one stops after the soak, as with [Manual].
//
// [StartCanary] and [Resume] take it.
func Check(check func(context.Context, *Snapshot) error) Option {
	if check == nil {
		return Option{}
	}
	return Option{"Check", values{check: &check}}
}

// OnProgress reports each
// change of the canary's phase or message, on the caller's goroutine.
//
// [StartCanary], [Resume], [Promote] and [Abort] take it.
func OnProgress(report func(Canary)) Option {
	if report == nil {
		return Option{}
	}
	return Option{"OnProgress", values{progress: &report}}
}

// Last makes the units of a StatefulSet whose pods match a label selector go after
// all others, as a leader should. The labels are read again before each pod is deleted.
//
// The selector is stored with the canary, and a call that is given none keeps the stored one.
//
// [StartCanary], [Resume], [Promote] and [Abort] take it.
func Last(selector string) Option { return Option{"Last", values{last: selector}} }

// BeforeUnit gives a canary a hook that is called
// before davit deletes the pod of a StatefulSet's unit, for example to drain it.
// Its error pauses the canary, or stops an abort, and the pod stays.
//
// Hooks run on the caller's goroutine, outside the [Timeout]. They may be called
// again for the same unit, so they must be idempotent. The text of an error is
// stored on the StatefulSet. Once a canary has had a hook, a call without it is [ErrNeedsHooks].
//
// [StartCanary], [Resume], [Promote] and [Abort] take it.
func BeforeUnit(hook func(context.Context, Unit) error) Option {
	if hook == nil {
		return Option{}
	}
	return Option{"BeforeUnit", values{beforeUnit: &hook}}
}

// AfterUnit is as [BeforeUnit], for a hook that is called once the unit's new pod is
// available and before the next unit goes, for example to check a quorum.
//
// It is also called for a unit that [BeforeUnit] may have drained and that keeps its
// pod after all, because the canary is aborted or the unit has come to match [Last].
//
// [StartCanary], [Resume], [Promote] and [Abort] take it.
func AfterUnit(hook func(context.Context, Unit) error) Option {
	if hook == nil {
		return Option{}
	}
	return Option{"AfterUnit", values{afterUnit: &hook}}
}

// SkipHooks lets a call carry a canary
// on without the [BeforeUnit] or [AfterUnit] that it has had. The order stays.
//
// [StartCanary], [Resume], [Promote] and [Abort] take it.
func SkipHooks(skip bool) Option { return Option{"SkipHooks", values{skipHooks: skip}} }

// driving returns the options that each call takes which drives a canary, and some more.
func driving(more ...string) []string {
	return append(more, "OnProgress", "Last", "BeforeUnit", "AfterUnit", "SkipHooks")
}

// checkKind refuses the options that are for the other kind of workload.
func (o options) checkKind(kind string) error {
	switch {
	case kind != daemonSetKind && o.choosesNodes():
		return notValid("a number of nodes, a node selector and a spread are for a DaemonSet; a StatefulSet's canary is one unit")
	case kind != statefulSetKind && o.ordersUnits():
		return notValid("Last, BeforeUnit and AfterUnit are for a StatefulSet; a DaemonSet has no units")
	}
	return nil
}

func (o options) choosesNodes() bool {
	return o.nodes != intstr.IntOrString{} || o.selector != "" || o.spread != ""
}

func (o options) ordersUnits() bool { return o.last != "" || o.beforeUnit != nil || o.afterUnit != nil }

// options is what a list of Option resolves into.
type options struct {
	values
	apply []resources.ApplyOption
}

// resolve gathers options. takes names those that the call takes beyond the common ones.
func resolve(opts []Option, takes ...string) (options, error) {
	o := options{values: values{steady: wait.DefaultSteady, soak: defaultSoak, maxRestarts: defaultMaxRestarts}}
	takes = append(takes, "", "Namespace", "WithClock", "FieldManager", "Timeout", "Steady")
	var errs []error
	for _, opt := range opts {
		if !slices.Contains(takes, opt.name) {
			errs = append(errs, notValid("this call does not take the option %s", opt.name))
		}
		errs = append(errs, opt.Validate())
		o.set(opt)
	}
	o.timeout = cmp.Or(o.timeout, defaultTimeout)
	return o, errors.Join(errs...)
}

func (o *options) set(opt Option) {
	switch v := opt.values; opt.name {
	case "Namespace":
		o.namespace = v.namespace
	case "WithClock":
		o.clock = v.clock
	case "FieldManager":
		o.manager = v.manager
	case "Timeout":
		o.timeout = v.timeout
	case "Steady":
		o.steady = v.steady
	case "WithApplyOption":
		o.apply = append(o.apply, v.applyWith)
	case "AtLeast":
		o.atLeast = v.atLeast
	case "SkipNotReadyNodes":
		o.skip = v.skip
	case "Nodes":
		o.nodes = v.nodes
	case "NodeSelector":
		o.selector = v.selector
	case "SpreadOver":
		o.spread = v.spread
	case "Soak":
		o.soak = v.soak
	case "Manual":
		o.manual = v.manual
	case "MaxRestarts":
		o.maxRestarts = v.maxRestarts
	case "ApplyOthers":
		o.applyOthers = v.applyOthers
	case "Force":
		o.force = v.force
	case "Check":
		o.check = v.check
	case "OnProgress":
		o.progress = v.progress
	case "Last":
		o.last = v.last
	case "BeforeUnit":
		o.beforeUnit = v.beforeUnit
	case "AfterUnit":
		o.afterUnit = v.afterUnit
	case "SkipHooks":
		o.skipHooks = v.skipHooks
	}
}

// Validate reports a value that no call would take, as NotValid, so that input
// can be refused before there is a cluster. Every call does this itself.
func (opt Option) Validate() error {
	switch v := opt.values; {
	case opt.name == "Nodes":
		return checkAmount(v.nodes)
	case opt.name == "AtLeast":
		return checkAmount(v.atLeast)
	case opt.name == "Last":
		return checkLast(v.last)
	case opt.name == "WithApplyOption" && v.applyWith == nil:
		return notValid("WithApplyOption needs an option")
	case v.timeout < 0 || v.steady < 0 || v.soak < 0 || v.maxRestarts < 0:
		return notValid("%s must not be negative", opt.name)
	}
	_, err := parseSelector(opt.values.selector)
	return err
}

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, notValid("the node selector %q: %s", text, oneLine(err.Error()))
	}
	return selector, nil
}

func checkLast(text string) error {
	switch selector, err := labels.Parse(text); {
	case err != nil:
		return notValid("the selector %q for the last units: %s", text, oneLine(err.Error()))
	case text != "" && selector.Empty():
		return notValid("the selector %q for the last units is blank", text)
	}
	return nil
}

func checkAmount(n intstr.IntOrString) error {
	digits, isPercent := strings.CutSuffix(n.StrVal, "%")
	percent, err := strconv.Atoi(digits)
	isCount := n.Type == intstr.Int && n.IntVal > 0
	isShare := n.Type == intstr.String && isPercent && err == nil && percent > 0 && percent <= 100
	if isCount || isShare {
		return nil
	}
	return notValid("%q is neither a number of nodes above 0 nor a whole percentage from 1%% to 100%%", n.String())
}

// share returns an amount of total, rounded up. An amount that was not given is all.
func share(n intstr.IntOrString, total int) int {
	if n == (intstr.IntOrString{}) {
		return total
	}
	count, _ := intstr.GetScaledValueFromIntOrPercent(&n, total, true) // it has been checked
	return count
}

// applyOptions returns the options for the Apply of a user's resource.
func (o options) applyOptions() []resources.ApplyOption {
	common := []resources.ApplyOption{resources.Namespace(o.namespace), resources.WithClock(o.clock), resources.FieldManager(o.manager)}
	return append(common, o.apply...)
}
