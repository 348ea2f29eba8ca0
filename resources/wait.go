package resources

import (
	"context"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/status"
)

// WaitOption is an option of [WaitActive] and [WaitGone].
type WaitOption interface{ toWait(*waitOptions) }

type waitOptions struct {
	CommonOptions
	timeout time.Duration
}

func (n Namespace) toWait(o *waitOptions)   { o.Namespace = string(n) }
func (c ClockOption) toWait(o *waitOptions) { o.Clock = c.clock }

// Timeout bounds a wait, on the injected clock. Without it that is five minutes.
type Timeout time.Duration

func (t Timeout) toWait(o *waitOptions) { o.timeout = time.Duration(t) }

// WaitActive waits until every resource is active.
func WaitActive(_ context.Context, _ kubernetes.Interface, rs []Resource, _ ...WaitOption) ([]status.Report, error) {
	return make([]status.Report, len(rs)), jujuerrors.NotImplemented
}

// WaitGone waits until every resource is gone.
func WaitGone(_ context.Context, _ kubernetes.Interface, rs []Resource, _ ...WaitOption) ([]status.Report, error) {
	return make([]status.Report, len(rs)), jujuerrors.NotImplemented
}
