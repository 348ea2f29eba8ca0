package proxy

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Hook decides what happens to a request, which waits meanwhile. So a hook can first act as another
// writer, through a client that does not use this proxy. Hooks run concurrently and not on the test's
// goroutine: use t.Error in them, not t.Fatal.
type Hook func(Request) Action

// Action is what the proxy does with a request. The zero value passes it on.
type Action struct {
	do func(w http.ResponseWriter, r *http.Request, forward http.Handler)
}

// Nth returns a hook that calls then for the n-th request that matches, counting from 1, and passes all others.
func Nth(n int, match func(Request) bool, then Hook) Hook {
	var seen atomic.Int64
	return func(r Request) Action {
		if match(r) && seen.Add(1) == int64(n) {
			return then(r)
		}
		return Pass()
	}
}

// Every returns a hook that calls then for each request that matches, and passes all others.
func Every(match func(Request) bool, then Hook) Hook {
	return func(r Request) Action {
		if match(r) {
			return then(r)
		}
		return Pass()
	}
}

// Do returns a hook that always takes the same action.
func Do(action Action) Hook {
	return func(Request) Action { return action }
}

// Pass forwards the request and its answer.
func Pass() Action {
	return Action{}
}

// Block holds the request until release is closed, then passes it. If the client gives up first, the
// server never sees the request. A nil channel holds it for good.
func Block(release <-chan struct{}) Action {
	return Action{func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		waitFor(r, release)
		forward.ServeHTTP(w, r)
	}}
}

// Answer replies with a status, such as apierrors.NewConflict(…).Status(), and does not forward the
// request. Details.RetryAfterSeconds becomes the Retry-After header, on which client-go retries by itself.
func Answer(status metav1.Status) Action {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return Action{func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
		}
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status) // It fails only if the client has gone.
	}}
}

// Reply answers with a body of its own, as another program in front of the server would.
func Reply(code int, contentType string, body []byte) Action {
	return Action{func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(code)
		_, _ = w.Write(body) // It fails only if the client has gone.
	}}
}

// Fail answers with an HTTP status code, such as 403 or 500, and the reason that goes with it.
func Fail(code int) Action {
	status := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).Status()
	status.Message = "the test proxy answered " + http.StatusText(code)
	return Answer(status)
}

// Throttle answers 429 with a Retry-After header, as priority and fairness does.
func Throttle(retryAfterSeconds int) Action {
	return Answer(apierrors.NewTooManyRequests("Too many requests, please try again later.", retryAfterSeconds).Status())
}

// Drop breaks off the request, which the server never sees. Other requests on the connection go on.
func Drop() Action {
	return Action{func(http.ResponseWriter, *http.Request, http.Handler) { abort() }}
}

// LoseAnswer lets the server carry out the request, even if the client gives up meanwhile, and then
// breaks it off as Drop does. It is not for watches, whose answer has no end.
func LoseAnswer() Action {
	return Action{func(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
		abort()
	}}
}

func (a Action) run(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	if a.do == nil {
		forward.ServeHTTP(w, r)
		return
	}
	a.do(w, r, forward)
}

// waitFor waits for a signal, and ends the request if its client gives up first.
func waitFor[T any](r *http.Request, signal <-chan T) {
	select {
	case <-signal:
	case <-r.Context().Done():
		abort()
	}
}

// abort ends the request with no answer: it resets an HTTP/2 stream, or closes an HTTP/1 connection.
func abort() {
	panic(http.ErrAbortHandler)
}
