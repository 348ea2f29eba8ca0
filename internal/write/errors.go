package write

import (
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// sanitized returns the server's refusal of a write without the values of those objects that are Secrets.
func sanitized(err error, objects ...tree.Object) error {
	return kube.Scrubbed(err, secret.Scrubber(objects...))
}
