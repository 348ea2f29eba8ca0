package resources

import "github.com/davit-k8s/davit/status"

// BasicRules makes a status or a wait judge a custom resource only by its observed generation and the conditions
// Ready, Available, Reconciling and Stalled. By default other conditions, phases and counters count too, so use it
// where those misjudge an operator. See [status.Judge].
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type BasicRules bool

func (b BasicRules) toStatus(o *StatusOptions) { o.Judge.BasicRules = bool(b) }
func (b BasicRules) toWait(o *waitOptions)     { o.status = append(o.status, b) }

// PodReports makes a status or a wait fill in [status.Report.Pods], which judges each pod of a workload and gives
// its UID, node, ordinal, addresses and claims. Without the option that list is empty.
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type PodReports bool

func (p PodReports) toStatus(o *StatusOptions) { o.Judge.PodReports = bool(p) }
func (p PodReports) toWait(o *waitOptions)     { o.status = append(o.status, p) }

// Health tells a status or a wait when one object is ready and when it has
// failed. It is the Go form of the annotations davit-k8s.github.io/ready and
// davit-k8s.github.io/failed, wins over them, and leaves the object alone.
// See [status.Health] for the syntax.
//
// An ID without a namespace stands for every namespace, and one without a name
// for every object of its kind. Another implementation of [Resource] finds the
// option in the Judge that [ResolveStatus] returns.
//
// [Resource.ComputeStatus], [ComputeStatuses] and [WaitActive] take it.
type Health struct {
	ID            ID
	Ready, Failed string
}

func (h Health) toStatus(o *StatusOptions) {
	if o.Judge.Health == nil {
		o.Judge.Health = map[status.ObjectID]status.Health{}
	}
	o.Judge.Health[status.ObjectID(h.ID)] = status.Health{Ready: h.Ready, Failed: h.Failed}
}

func (h Health) toWait(o *waitOptions) { o.status = append(o.status, h) }
