package kube

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/wire"
)

// Session is what the requests of one run share. It travels in the context,
// so that each Resource gets the very client that the caller gave.
type Session struct {
	served    Served
	pace      pace
	decoder   wire.Decoder
	reached   atomic.Bool  // the server has answered at least once
	succeeded atomic.Int64 // requests that were served
}

type sessionKey struct{}

// WithSession returns a context whose requests share one discovery cache.
func WithSession(ctx context.Context) context.Context {
	if ctx.Value(sessionKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, sessionKey{}, &Session{})
}

func sessionOf(ctx context.Context) *Session {
	if s, ok := ctx.Value(sessionKey{}).(*Session); ok {
		return s
	}
	return &Session{}
}

func (s *Session) note(err error) {
	var status apierrors.APIStatus
	if err == nil {
		s.succeeded.Add(1)
	}
	if err == nil || errors.As(err, &status) {
		s.reached.Store(true)
	}
}
