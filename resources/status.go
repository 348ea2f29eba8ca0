package resources

import (
	"context"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/status"
)

// StatusOption is an option of ComputeStatus.
type StatusOption interface{ toStatus(*StatusOptions) }

// StatusOptions is what a list of [StatusOption] resolves into.
type StatusOptions struct{ CommonOptions }

// ResolveStatus gathers options, for another implementation of [Resource].
func ResolveStatus(opts ...StatusOption) StatusOptions { return resolve(opts, StatusOption.toStatus) }

func (n Namespace) toStatus(o *StatusOptions)   { o.Namespace = string(n) }
func (c ClockOption) toStatus(o *StatusOptions) { o.Clock = c.clock }

func (c core) computeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, o StatusOptions) (status.Report, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return status.Report{}, c.named(ref, err)
	}
	live, err := api.Get(ctx, ref)
	if err != nil {
		return status.Report{}, c.named(ref, err)
	}
	return status.Compute(wrap(live), status.Related{}, now), nil
}
