package resources

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/status"
)

// StatusOption is an option of ComputeStatus and [ComputeStatuses]: [Namespace], [WithClock], [StatusRule],
// [Health], [BasicRules], [SkipNotReadyNodes], [PodReports] or [Logs].
type StatusOption interface{ toStatus(*StatusOptions) }

// StatusOptions is what a list of [StatusOption] resolves into.
type StatusOptions struct {
	CommonOptions
	Judge status.Judge // see [StatusRule] and [SkipNotReadyNodes]
	Logs  int          // see [Logs]
}

// ResolveStatus gathers options, for another implementation of [Resource].
func ResolveStatus(opts ...StatusOption) StatusOptions { return resolve(opts, StatusOption.toStatus) }

func (n Namespace) toStatus(o *StatusOptions)   { o.Namespace = string(n) }
func (c ClockOption) toStatus(o *StatusOptions) { o.Clock = c.clock }

// StatusRule makes a status or a wait judge one kind by the caller's rule.
// Like any option with a callback, it is not comparable.
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type StatusRule struct {
	Group, Kind string
	Rule        status.Rule
}

func (r StatusRule) toStatus(o *StatusOptions) {
	if o.Judge.Rules == nil {
		o.Judge.Rules = map[schema.GroupKind]status.Rule{}
	}
	o.Judge.Rules[schema.GroupKind{Group: r.Group, Kind: r.Kind}] = r.Rule
}

// SkipNotReadyNodes makes a status or a wait call a DaemonSet active once it is
// available on every node that is ready. The report names the nodes left out.
// It needs permission to read nodes.
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type SkipNotReadyNodes bool

func (s SkipNotReadyNodes) toStatus(o *StatusOptions) { o.Judge.SkipNotReadyNodes = bool(s) }

// Logs is the number of log lines that a status, or a wait that fails, puts in [status.Cause.Log]. They are the
// last lines of a crashed container or a failed Job, from one pod for each cause. Without the option no log is
// read.
//
// It needs permission to get pods/log. A log that cannot be read within ten seconds is left out, and that is no
// error. Long lines are cut, control characters are escaped, and the values of the Secrets among the resources, or
// in their batch, are masked. So are those of the Secrets that the pod reads, as far as the client may get them.
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type Logs int

func (l Logs) toStatus(o *StatusOptions) { o.Logs = int(l) }
func (l Logs) toWait(o *waitOptions)     { o.status = append(o.status, l) }

// logReader is nil if no log is wanted.
func (o StatusOptions) logReader(client kubernetes.Interface, mask *observe.Mask) *observe.LogReader {
	if o.Logs <= 0 {
		return nil
	}
	return &observe.LogReader{Client: client, Lines: o.Logs, Mask: mask}
}

func (c core) computeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, o StatusOptions) (status.Report, error) {
	ctx = run.BeginCached(ctx, client, kube.CacheOf(client))
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return status.Report{}, c.named(ref, err)
	}
	if seen, isLent := borrowObservation(ctx, api, ref); isLent {
		return c.reportOf(ref, seen)
	}
	return c.reportOf(ref, o.observe(ctx, client, api, []meta.Ref{ref}, now)[0])
}

func (o StatusOptions) observe(ctx context.Context, client kubernetes.Interface, api *kube.API, refs []meta.Ref, now time.Time) []observe.Observation {
	seen := observe.Observer{API: api, Judge: o.Judge}.Read(ctx, refs, now)
	mask := &observe.Mask{Scrub: secret.Scrubber(run.From(ctx).Secrets...), ReadSecret: observe.SecretsThrough(ctx, client)}
	mask.Learn(seen...)
	for i := range seen {
		seen[i].Report = mask.Report(seen[i])
	}
	o.logReader(client, mask).Fill(ctx, seen)
	return seen
}

func (c core) reportOf(ref meta.Ref, seen observe.Observation) (status.Report, error) {
	if seen.Err == nil && seen.Object == nil {
		seen.Err = observe.Absent(ref)
	}
	return seen.Report, c.named(ref, seen.Err)
}

// StatusResult is what ComputeStatus returns for one resource.
type StatusResult struct {
	// ID has the namespace that the object is in.
	ID     ID
	Report status.Report
	// Err is NotFound for an absent object.
	Err error
}

// ComputeStatuses is ComputeStatus for many resources, with one result for each
// in order. Those of this package share their reads, so the number of requests
// follows the kinds and namespaces, not the objects. Any other [Resource], one
// that embeds a type of this package included, is asked through its own method.
func ComputeStatuses(ctx context.Context, client kubernetes.Interface, rs []Resource, now time.Time, opts ...StatusOption) []StatusResult {
	ctx, o := run.BeginCached(ctx, client, kube.CacheOf(client)), ResolveStatus(opts...)
	results := make([]StatusResult, len(rs))
	var refs []meta.Ref
	var places []int
	var others []int
	for i, r := range rs {
		if run.IsNil(r) {
			results[i].Err = notValid("resource %d is nil", i)
			continue
		}
		results[i].ID = r.ID()
		if c, own := coreOf(r); !own {
			others = append(others, i)
		} else if _, ref, err := c.locate(ctx, client, o.CommonOptions); err != nil {
			results[i].Err = c.named(ref, err)
		} else {
			results[i].ID = idOf(ref)
			refs, places = append(refs, ref), append(places, i)
		}
	}
	if len(refs) > 0 {
		for n, seen := range o.observe(ctx, client, run.API(ctx, client, o.Clock), refs, now) {
			c, _ := coreOf(rs[places[n]])
			results[places[n]].Report, results[places[n]].Err = c.reportOf(refs[n], seen)
		}
	}
	parallel.Each(others, wait.AskedAtOnce, func(_, i int) {
		results[i].Report, results[i].Err = rs[i].ComputeStatus(ctx, client, now, opts...)
	})
	return results
}
