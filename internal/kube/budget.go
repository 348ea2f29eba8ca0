package kube

import (
	"context"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/meta"
)

// ErrOverBudget is a list that was broken off, because its answer is larger than the caller allows.
var ErrOverBudget = errors.New("the answer is over its budget")

// ListPageWithin is ListPage that hangs up once the answer has more than budget bytes. What the
// connection has buffered by then is lost too, so a session tries that only until it has failed for a kind.
func (a *API) ListPageWithin(ctx context.Context, collection meta.Ref, opts metav1.ListOptions, budget int64) (Page, error) {
	if _, failed := a.session.overBudget.Load(collection.GroupKind()); failed {
		return Page{}, ErrOverBudget
	}
	bounded := *a
	if backend, isREST := a.backend.(restBackend); isREST {
		backend.budget = budget
		bounded.backend = backend
	}
	page, err := bounded.ListPage(ctx, collection.Kind, collection.Namespace, opts)
	if errors.Is(err, ErrOverBudget) {
		a.session.overBudget.Store(collection.GroupKind(), true)
	}
	return page, err
}

func exchangeWithin(ctx context.Context, request *rest.Request, budget int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(Quiet(ctx), requestTimeout)
	defer cancel()
	stream, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	body, err := io.ReadAll(io.LimitReader(stream, budget+1))
	if int64(len(body)) > budget {
		return nil, ErrOverBudget
	}
	return body, err
}
