package kube

// OnlyMetadata returns an API for lists whose caller needs only the metadata of each object, which is all that a server then sends.
func (a *API) OnlyMetadata() *API {
	brief := *a
	if a.Real() {
		brief.backend = restBackend{client: a.rest, decoder: &a.session.decoder, onlyMetadata: true}
	}
	return &brief
}
