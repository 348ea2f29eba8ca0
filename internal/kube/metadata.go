package kube

import (
	"errors"
	"net/http"

	"github.com/davit-k8s/davit/internal/errkind"
)

// OnlyMetadata returns an API for lists whose caller needs only the metadata of each object, which is all that a server then sends.
func (a *API) OnlyMetadata() *API {
	brief := *a
	if a.Real() {
		brief.backend = restBackend{client: a.rest, decoder: &a.session.decoder, onlyMetadata: true}
	}
	return &brief
}

// mayRefuseMetadata reports whether a list of metadata may have failed for its form alone. A proxy that
// filters lists has to decode them, and no one status code says that it cannot.
func mayRefuseMetadata(err error) bool {
	switch StatusOf(err).Code {
	case 0:
		return errors.Is(err, errNotKubernetes)
	case http.StatusUnauthorized, http.StatusNotFound, http.StatusGone, http.StatusTooManyRequests:
		return false
	}
	return RefuserOf(err) != errkind.ByAuthorizer
}
