package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/tree"
)

const (
	servedTimeout = time.Minute
	// namingLag is how long a refusal of a CRD's names may be about those that it had before.
	namingLag = time.Second
)

// AwaitServed waits until the server serves a CRD as its write answered it. It asks discovery,
// and reads the CRD ever more rarely: reading a large one slows the server that is establishing it.
func (a *API) AwaitServed(ctx context.Context, crd tree.Object) error {
	start, nextRead, ref := a.clock.Now(), namingLag, CRDs().Ref("", tree.Name(crd))
	served, err := a.Poll(ctx, servedTimeout, func() (_ bool, err error) {
		if waited := a.clock.Now().Sub(start); waited >= nextRead || isRenaming(crd) {
			if crd, err = a.Get(ctx, ref); err != nil {
				return false, err
			}
			if names := tree.Condition(crd, "NamesAccepted"); names["status"] == "False" && waited >= namingLag {
				return false, NotValid("its names are not accepted: %s", tree.String(names, "message"))
			}
			nextRead = 2 * waited
		}
		isPending := func(kind Kind) bool { return isRenaming(crd) || !a.Serves(ctx, kind) }
		return !slices.ContainsFunc(ServedKinds(crd), isPending), nil
	})
	if err == nil && !served {
		return jujuerrors.WithType(fmt.Errorf("its kind is not served after %s", servedTimeout), jujuerrors.Timeout)
	}
	return err
}

// isRenaming reports whether a CRD is still served under its earlier names.
func isRenaming(crd tree.Object) bool {
	return IsEstablished(crd) && !tree.Equal(tree.Map(crd, "spec", "names"), tree.Map(crd, "status", "acceptedNames"))
}
