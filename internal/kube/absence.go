package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
)

// The API server answers a path that it does not have with the same plain 404 as a proxy that has lost its route.
// So a 404 that names no object proves nothing. A kind is absent only if a discovery document leaves it out.

// groupsPath is the list of API groups, which every API server has.
const groupsPath = "/apis"

// errStrayNotFound is a broken link. It carries no status, so nothing can take it for an absence.
var errStrayNotFound = errors.New("the answer 404 does not come from Kubernetes; a proxy may have lost its way to the API server")

// explainUnserved returns what a 404 that names no object means for a request about a kind.
func (a *API) explainUnserved(ctx context.Context, kind meta.Kind) error {
	if a.session.serving.servedWithin(kind, servingLag, a.clock.Now()) {
		return errChanging(kind.GroupVersionKind) // This request has reached another API server.
	}
	a.served.forget(kind.GroupVersion())
	if a.Real() {
		isListed, err := a.listsGroup(ctx, schema.GroupVersion{Group: kind.Group})
		if err != nil {
			return err
		}
		if !isListed {
			return &UnservedError{GroupVersionKind: kind.GroupVersionKind}
		}
	}
	return a.unserved(ctx, kind.GroupVersionKind)
}

// confirmUnlisted returns nil if the server does not have the group or the version whose document was answered with a 404.
func (a *API) confirmUnlisted(ctx context.Context, gv schema.GroupVersion) error {
	if gv.Group == "" && gv.Version == "v1" {
		return errStrayNotFound
	}
	isListed, err := a.listsGroup(ctx, gv)
	if isListed { // The list and the document disagree for a moment when a CRD comes or goes.
		return apierrors.NewServiceUnavailable("the server lists the API group " + gv.Group + ", and does not describe it")
	}
	return err
}

// listsGroup asks once whether the server has a group, in the version if one is given. Its caller retries.
func (a *API) listsGroup(ctx context.Context, gv schema.GroupVersion) (bool, error) {
	var list metav1.APIGroupList
	body, _, err := exchange(ctx, newRequest(a.rest, http.MethodGet, groupsPath))
	switch {
	case apierrors.IsNotFound(err):
		return false, errStrayNotFound
	case err != nil:
		return false, Classify(err)
	case json.Unmarshal(body, &list) != nil || list.Kind != "APIGroupList":
		return false, errNotKubernetes
	}
	list.Groups = append(list.Groups, metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}) // The core group is not in the list.
	return slices.ContainsFunc(list.Groups, func(group metav1.APIGroup) bool {
		return group.Name == gv.Group && (gv.Version == "" || slices.Contains(versionsOf(group), gv.Version))
	}), nil
}
