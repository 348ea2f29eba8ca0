package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// fault is a kind of failure, as far as retrying goes.
type fault int

const (
	permanent   fault = iota
	unreachable       // a broken link to a server that has never answered
	brokenLink
	starting // a server that has answered before, and now accepts connections and does not serve them
	serverError
	throttled
	notReady // something that the write depends on is still starting
	contended
	unanswered
	lagging // a cache of the server that has yet to see an earlier write
	faults
)

// budget bounds the retries of one kind of fault. The delay doubles from first to longest.
type budget struct {
	retries        int
	first, longest time.Duration
}

func (f fault) budget() budget {
	const ms = time.Millisecond
	return [faults]budget{
		unreachable: {3, 100 * ms, 400 * ms},
		brokenLink:  {14, 100 * ms, 4000 * ms}, // outlasts a restart of the server
		starting:    {3, 100 * ms, 100 * ms},   // each try takes ten seconds
		serverError: {6, 100 * ms, 2000 * ms},
		throttled:   {10, 100 * ms, 4000 * ms},
		notReady:    {14, 100 * ms, 4000 * ms},
		contended:   {40, 5 * ms, 500 * ms},
		unanswered:  {1, 100 * ms, 100 * ms},
		lagging:     {100, 20 * ms, 1000 * ms}, // the caller bounds the time
	}[f]
}

func isBrokenLink(err error) bool {
	var op *net.OpError
	var dns *net.DNSError
	if timedOut(err) || errors.Is(err, context.Canceled) || errors.As(err, &dns) && dns.IsNotFound {
		return false
	}
	if errors.Is(err, errStrayNotFound) {
		return true
	}
	if errors.As(err, &op) {
		return op.Op != "remote error" // a TLS alert
	}
	// net/http keeps its HTTP/2 error types to itself.
	text := err.Error()
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) ||
		utilnet.IsConnectionReset(err) || utilnet.IsConnectionRefused(err) ||
		strings.Contains(text, "http2: ") || strings.Contains(text, "stream error") || strings.Contains(text, "closed idle connection")
}

// Backoff paces the retries of one operation.
type Backoff struct {
	api       *API
	used      [faults]int
	succeeded int64
}

// Backoff starts with the full budget for each kind of fault.
func (a *API) Backoff() *Backoff { return &Backoff{api: a} }

// Try sends a request that is safe to repeat, until it succeeds or fails for good.
func (a *API) Try(ctx context.Context, request func() error) error {
	backoff := a.Backoff()
	for {
		err := request()
		if err == nil {
			return nil
		}
		if err := backoff.Retry(ctx, err); err != nil {
			return err
		}
	}
}

// Retry waits and returns nil when err is transient and has budget left.
// Otherwise it returns err, or the context's error if that ended the wait.
func (b *Backoff) Retry(ctx context.Context, err error) error {
	f := faultOf(err)
	if f == notReady && b.api.isTrial || f == starting && !b.api.session.reached.Load() {
		return err
	}
	if f == brokenLink && !b.api.session.reached.Load() {
		f = unreachable
	}
	// A server that sheds load and still serves the rest of the run is slow, not down.
	if n := b.api.session.succeeded.Load(); f == throttled && n > b.succeeded {
		b.succeeded, b.used[f] = n, min(b.used[f], 1)
	}
	asked := min(time.Duration(StatusOf(err).Details.RetryAfterSeconds)*time.Second, time.Minute)
	return b.wait(ctx, f, asked, err)
}

// RetryWrite is Retry, except that a write that timed out gets one more try,
// so that its sender reads whether it has landed.
func (b *Backoff) RetryWrite(ctx context.Context, err error) error {
	if timedOut(err) && faultOf(err) != starting && ctx.Err() == nil {
		return b.wait(ctx, unanswered, 0, err)
	}
	return b.Retry(ctx, err)
}

// Contend is Retry after a lost race. The first retries go at once.
func (b *Backoff) Contend(ctx context.Context, err error) error {
	if b.used[contended] < 2 {
		b.used[contended]++
		return nil
	}
	return b.wait(ctx, contended, 0, err)
}

// AwaitCache is Retry for a refusal that the caller puts down to a cache that lags.
func (b *Backoff) AwaitCache(ctx context.Context, err error) error {
	return b.wait(ctx, lagging, 0, err)
}

func (b *Backoff) wait(ctx context.Context, f fault, atLeast time.Duration, err error) error {
	budget := f.budget()
	if b.used[f] >= budget.retries {
		return err
	}
	delay := min(budget.first<<min(b.used[f], 16), budget.longest)
	b.used[f]++
	timer := b.api.clock.NewTimer(atLeast + delay/2 + rand.N(delay/2))
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return nil
	case <-b.api.giveUp:
		return err
	case <-ctx.Done():
		return &interrupted{cause: Classify(ctx.Err()), last: err}
	}
}

// interrupted is a context that ended between two tries.
type interrupted struct{ cause, last error }

func (e *interrupted) Error() string   { return e.cause.Error() + " while retrying: " + e.last.Error() }
func (e *interrupted) Unwrap() []error { return []error{e.cause, e.last} }

// CancelGrace is how long a write that is under way may take after its context ends.
const CancelGrace = 5 * time.Second

// Uninterrupted runs one write. Cutting a write off leaves open whether it
// landed, so one that is under way when ctx ends gets a moment to finish.
func (a *API) Uninterrupted(ctx context.Context, write func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return &notSent{Classify(err)}
	}
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = a.Sleep(detached, CancelGrace)
		cancel()
	})()
	err := write(detached)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return Classify(fmt.Errorf("no answer: %w", ctx.Err()))
	}
	return err
}

// notSent is the error of a write whose context had ended before it began.
type notSent struct{ error }

func (e *notSent) Unwrap() error { return e.error }

// Sleep waits on the API's clock, or until ctx ends.
func (a *API) Sleep(ctx context.Context, d time.Duration) error {
	timer := a.clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return nil
	case <-ctx.Done():
		return Classify(ctx.Err())
	}
}

const longestPollDelay = 500 * time.Millisecond

// Poll asks done at growing intervals until it is true or fails. It returns
// false when limit has passed on the API's clock.
func (a *API) Poll(ctx context.Context, limit time.Duration, done func() (bool, error)) (bool, error) {
	var delay time.Duration
	grow := func() time.Duration {
		delay = min(max(delay*3/2, 10*time.Millisecond), longestPollDelay)
		return delay
	}
	return a.poll(ctx, limit, grow, done)
}

// poll is Poll with each delay given by nextDelay.
func (a *API) poll(ctx context.Context, limit time.Duration, nextDelay func() time.Duration, done func() (bool, error)) (bool, error) {
	deadline := a.clock.Now().Add(limit)
	for {
		if ok, err := done(); ok || err != nil || !a.clock.Now().Before(deadline) {
			return ok, err
		}
		if err := a.Sleep(ctx, nextDelay()); err != nil {
			return false, err
		}
	}
}
