package write

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
)

const deniedWarning = "not checked by the server, since the user may not make this write; " +
	"validation, immutable fields, defaults, admission and quotas may still refuse or alter it"

// goesOnUnchecked reports whether a dry run takes its own target for the server's answer, and notes that it does.
//
// The server authorizes a dry run like the write itself. Admission, quotas and RBAC's own check of
// escalation answer 403 too, and their verdicts stand, so the authorizer has to confirm that the right is lacking.
func (w *writer) goesOnUnchecked(ctx context.Context, verb string, refusal error) bool {
	if !w.dryRun || !w.run.MayLackRights || kube.RefuserOf(refusal) != errkind.ByAuthorizer {
		return false
	}
	request := authorizationv1.ResourceAttributes{Verb: verb, Group: w.ref.Group, Resource: w.ref.Resource, Namespace: w.ref.Namespace}
	if verb != "create" {
		request.Name = w.ref.Name
	}
	if !w.api.IsDenied(ctx, request) {
		return false
	}
	w.isUnchecked = true
	w.warn(deniedWarning)
	return true
}
