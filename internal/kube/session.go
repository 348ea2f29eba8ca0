package kube

import (
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/wire"
)

// Session is what the requests of one run share. It is kept outside the client,
// so that each Resource gets the very client that the caller gave. Its zero value is ready.
type Session struct {
	served     Served
	serving    serving
	pace       pace
	decoder    wire.Decoder
	reached    atomic.Bool  // the server has answered at least once
	succeeded  atomic.Int64 // requests that were served
	overBudget sync.Map     // the kinds whose lists have been too large
	once       sync.Once
	token      string
}

// Token returns a random word that is the same for all requests of the session, and for no others.
func (a *API) Token() string {
	a.session.once.Do(func() { a.session.token = strings.ToLower(rand.Text()[:10]) })
	return a.session.token
}

func (s *Session) note(err error) {
	var status apierrors.APIStatus
	if err == nil {
		s.succeeded.Add(1)
	}
	if err == nil || errors.As(err, &status) && !isUnserved(err) {
		s.reached.Store(true)
	}
}
