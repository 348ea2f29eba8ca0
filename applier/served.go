package applier

import (
	"context"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	servedTimeout = time.Minute
	// namingLag is how long a refusal of a CRD's names may be about those that it had before.
	namingLag = time.Second
)

// awaitServed waits until the server serves a CRD as its write answered it. It asks discovery,
// and reads the CRD ever more rarely: reading a large one slows the server that is establishing it.
func (b *batch) awaitServed(ctx context.Context, o *op, crd tree.Object) error {
	start, nextRead := b.api.Clock().Now(), namingLag
	served, err := b.api.Poll(ctx, servedTimeout, func() (_ bool, err error) {
		if waited := b.api.Clock().Now().Sub(start); waited >= nextRead || isRenaming(crd) {
			if crd, err = b.api.Get(ctx, o.ref()); err != nil {
				return false, err
			}
			if names := tree.Condition(crd, "NamesAccepted"); names["status"] == "False" && waited >= namingLag {
				return false, notValid("its names are not accepted: %s", tree.String(names, "message"))
			}
			nextRead = 2 * waited
		}
		for _, kind := range servedKinds(crd) {
			if isRenaming(crd) || !b.api.Serves(ctx, kind) {
				return false, interruption(ctx)
			}
		}
		return true, nil
	})
	if err == nil && !served {
		err = jujuerrors.WithType(fmt.Errorf("its kind is not served after %s", servedTimeout), jujuerrors.Timeout)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.ID, err)
	}
	return nil
}

func isEstablished(crd tree.Object) bool {
	return tree.Condition(crd, "Established")["status"] == "True"
}

// isRenaming reports whether a CRD is still served under its earlier names.
func isRenaming(crd tree.Object) bool {
	return isEstablished(crd) && !tree.Equal(tree.Map(crd, "spec", "names"), tree.Map(crd, "status", "acceptedNames"))
}

func servedKinds(crd tree.Object) []kube.Kind {
	var kinds []kube.Kind
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if version["served"] == true {
			kinds = append(kinds, kube.Kind{
				GroupVersionKind: kube.Defines(crd).WithVersion(tree.String(version, "name")),
				Resource:         tree.String(crd, "spec", "names", "plural"),
				Namespaced:       tree.String(crd, "spec", "scope") == "Namespaced",
			})
		}
	}
	return kinds
}
