package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	servedTimeout = time.Minute
	// namingLag is how long a refusal of a CRD's names may be about those that it had before.
	namingLag = time.Second
	// createHold is how long after it has established a CRD the server holds back each create of its kind.
	createHold = 2 * time.Second
	// servingLag is how long one API server may go on without a kind that another already serves.
	servingLag = 5 * time.Second
)

// serving is what the requests of a session know of the CRDs that it has written. Its zero value is ready.
type serving struct {
	mu sync.Mutex
	// progressAt is when one of them was last written or found served.
	progressAt time.Time
	// servedAt holds when each of their kinds was found served, until the session writes its CRD again.
	servedAt  map[meta.Kind]time.Time
	documents map[schema.GroupVersion]*sharedDocument
}

// sharedDocument is the discovery document of one group and version, which the waits for all its CRDs read in turns.
type sharedDocument struct {
	mu    sync.Mutex
	reads int
	kinds []Resource
}

// AwaitServed waits until the server serves a CRD as its write answered it.
//
// It asks discovery, which is cheap. Only the CRD's status tells that its names are refused, but reading a large
// CRD slows the server that is establishing it. So that is read only while none of the session's CRDs makes progress.
func (a *API) AwaitServed(ctx context.Context, crd tree.Object) error {
	s, start := &a.session.serving, a.clock.Now()
	s.noteProgress(start)
	w := &servedWait{api: a, crd: crd, start: start, patience: namingLag, seen: map[schema.GroupVersion]int{}}
	served, err := a.poll(ctx, servedTimeout, w.nextDelay, func() (bool, error) { return w.isServed(ctx) })
	switch {
	case err != nil:
		return err
	case !served:
		return jujuerrors.WithType(fmt.Errorf("its kind is not served after %s", servedTimeout), jujuerrors.Timeout)
	}
	s.noteServed(meta.ServedKinds(w.crd), a.clock.Now())
	return nil
}

// servedWait is one call of AwaitServed.
type servedWait struct {
	api   *API
	crd   tree.Object
	start time.Time
	// patience is how long there may be no progress before the CRD is read again.
	patience time.Duration
	// seen holds which read of each document this wait has looked at last.
	seen map[schema.GroupVersion]int
}

// nextDelay keeps the time that is lost to polling to a small share of the wait.
func (w *servedWait) nextDelay() time.Duration {
	return min(max(w.api.clock.Now().Sub(w.start)/32, 3*time.Millisecond), longestPollDelay)
}

func (w *servedWait) isServed(ctx context.Context) (bool, error) {
	stalled := w.api.clock.Now().Sub(w.api.session.serving.lastProgress())
	if stalled >= w.patience || isRenaming(w.crd) {
		if err := w.checkNames(ctx); err != nil || isRenaming(w.crd) {
			return false, err
		}
		w.patience = max(w.patience, 2*stalled)
	}
	return !slices.ContainsFunc(meta.ServedKinds(w.crd), func(kind meta.Kind) bool { return !w.isDiscovered(ctx, kind) }), nil
}

func (w *servedWait) checkNames(ctx context.Context) (err error) {
	if w.crd, err = w.api.Get(ctx, meta.CRDs().Ref("", tree.Name(w.crd))); err != nil {
		return err
	}
	if names := tree.Condition(w.crd, "NamesAccepted"); names["status"] == "False" && w.api.clock.Now().Sub(w.start) >= namingLag {
		return errkind.NotValid("its names are not accepted: %s", tree.String(names, "message"))
	}
	return nil
}

// isDiscovered reports whether discovery has a kind under that resource name. It is false if the server does not say.
// Its first answer comes from a read of its own, since an earlier one may be about the CRD as it was before the write.
func (w *servedWait) isDiscovered(ctx context.Context, kind meta.Kind) bool {
	gv := kind.GroupVersion()
	document := w.api.session.serving.document(gv)
	document.mu.Lock()
	defer document.mu.Unlock()
	if seen, hasLooked := w.seen[gv]; !hasLooked || seen == document.reads {
		document.kinds = w.api.resourcesAtOnce(ctx, gv)
		document.reads++
	}
	w.seen[gv] = document.reads
	return slices.ContainsFunc(document.kinds, func(r Resource) bool { return r.Kind == kind })
}

// isRenaming reports whether a CRD is still served under its earlier names.
func isRenaming(crd tree.Object) bool {
	return meta.IsEstablished(crd) && !tree.Equal(tree.Map(crd, "spec", "names"), tree.Map(crd, "status", "acceptedNames"))
}

// HoldsCreates reports whether a kind has been served for so short a time that the server may hold back a create of it.
func (a *API) HoldsCreates(kind meta.Kind) bool {
	return a.session.serving.servedWithin(kind, createHold, a.clock.Now())
}

func (s *serving) document(gv schema.GroupVersion) *sharedDocument {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.documents == nil {
		s.documents = map[schema.GroupVersion]*sharedDocument{}
	}
	if s.documents[gv] == nil {
		s.documents[gv] = &sharedDocument{}
	}
	return s.documents[gv]
}

func (s *serving) noteProgress(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progressAt = now
}

func (s *serving) lastProgress() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progressAt
}

func (s *serving) noteServed(kinds []meta.Kind, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progressAt = now; s.servedAt == nil {
		s.servedAt = map[meta.Kind]time.Time{}
	}
	for _, kind := range kinds {
		s.servedAt[kind] = now
	}
}

// noteWrite forgets that the kinds of a CRD were served, since a write of that CRD may have ended it.
func (s *serving) noteWrite(ref meta.Ref) {
	if ref.ID().Is(meta.CRDKind) {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.servedAt, func(kind meta.Kind, _ time.Time) bool { return kind.Ref("", "").Containers()[1] == ref.ID() })
	}
}

func (s *serving) servedWithin(kind meta.Kind, d time.Duration, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, isServed := s.servedAt[kind]
	return isServed && now.Sub(at) < d
}
