package resources

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
)

// Edit changes a part of an object that others write too. It calls r's Get, then edit, which changes r's value, and
// then r's Apply. If anyone has changed more than the object's status since that Get, it starts again, even if edit
// has changed nothing. So edit must decide from the value alone, and may be called several times.
//
// An error from edit ends the call, with nothing written, and is returned as it is. An absent object is NotFound.
// After 40 further tries, which take about 12 seconds on the clock of [WithClock], the error is [ErrConflict].
// Edit never reads from a client's cache, and leaves r an observation.
//
// It takes the options of Apply, except for [Live] and any [ConflictPolicy] but [FailOnConflict].
func Edit(ctx context.Context, client kubernetes.Interface, r Resource, edit func() error, opts ...ApplyOption) (Change, error) {
	o := ResolveApply(opts...)
	if err := checkEdit(r, edit, o); err != nil {
		return Change{}, err
	}
	ctx = context.WithValue(run.Begin(ctx, kube.ServerOf(client)), editKey{}, true)
	reads, writes := optionsOfGet(opts), append([]ApplyOption{FailOnConflict}, opts...)
	backoff := run.API(ctx, client, o.Clock).Backoff()
	for {
		if err := r.Get(ctx, client, reads...); err != nil {
			return Change{}, err
		}
		if err := edit(); err != nil {
			return Change{}, err
		}
		if c, isOwn := coreBehind(r); isOwn && c.last != nil && c.renamed() {
			return Change{}, named(r.ID(), nil, notValid("the edit has changed its name or namespace"))
		}
		change, err := r.Apply(ctx, client, writes...)
		if !errors.Is(err, ErrConflict) && !apierrors.IsConflict(err) {
			return change, err
		}
		if change.Undo != nil { // Another try might make the same edit twice.
			return change, fmt.Errorf("%w; the edit may have been written before that", err)
		}
		if err := backoff.Contend(ctx, err); err != nil {
			return Change{}, err
		}
	}
}

func checkEdit(r Resource, edit func() error, o ApplyOptions) error {
	switch {
	case run.IsNil(r):
		return notValid("the resource to edit is nil")
	case edit == nil:
		return named(r.ID(), nil, notValid("the function that edits it is nil"))
	case o.Live != nil:
		return named(r.ID(), nil, notValid("the option Live does not apply, since Edit reads the object itself"))
	case o.Conflicts != "" && o.Conflicts != FailOnConflict:
		return named(r.ID(), nil, notValid("the conflict policy %q does not apply, since Edit starts again on any conflict", o.Conflicts))
	}
	return nil
}

// optionsOfGet returns those of the options that Get takes too.
func optionsOfGet(opts []ApplyOption) []GetOption {
	var found []GetOption
	for _, opt := range opts {
		if opt, ok := opt.(GetOption); ok {
			found = append(found, opt)
		}
	}
	return found
}

// editKey marks the context of an Edit, so that a wrapper which drops the options cannot hide a conflict.
type editKey struct{}

func isInEdit(ctx context.Context) bool { return ctx.Value(editKey{}) != nil }
