package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apidiscovery "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/printable"
)

// acceptAggregated asks for aggregated discovery. Kubernetes 1.29 has it only as v2beta1, which has the same fields.
const acceptAggregated = discovery.AcceptV2 + ",application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList," + discovery.AcceptV1

// catalog is every kind of the server, as one read found them. It is never changed.
type catalog struct {
	// resources has each kind in every version, in the server's order of groups and with the preferred version first.
	resources []Resource
	// unread holds the error of each version of a group whose kinds are not known.
	unread map[schema.GroupVersion]error
	readAt time.Time
}

func (c *catalog) unreadVersions() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(c.unread), func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) })
}

func (c *catalog) err() error {
	var errs []error
	for _, gv := range c.unreadVersions() {
		errs = append(errs, c.unread[gv])
	}
	return errors.Join(errs...)
}

// Resources lists each kind that the server has now, once, in its preferred version and in the
// server's order of groups. When some groups cannot be read, it returns the rest together with the error.
func (a *API) Resources(ctx context.Context) ([]Resource, error) {
	c, err := a.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	// The server's word that a group is down may be a minute old, and the caller needs every kind.
	late := a.readVersions(ctx, c.unreadVersions())
	seen := map[schema.GroupKind]bool{}
	return slices.DeleteFunc(slices.Concat(c.resources, late.resources), func(r Resource) bool {
		defer func() { seen[r.GroupKind()] = true }()
		return seen[r.GroupKind()]
	}), late.err()
}

// readCatalog takes two requests, and does not wait for a group that is down.
func (a *API) readCatalog(ctx context.Context) (*catalog, error) {
	if !a.Real() {
		return &catalog{resources: a.resourcesOfFake()}, nil
	}
	paths := []string{"/api", groupsPath}
	parts, errs := make([]*catalog, len(paths)), make([]error, len(paths))
	c := &catalog{unread: map[schema.GroupVersion]error{}, readAt: a.clock.Now()}
	parallel.Each(paths, len(paths), func(i int, path string) { parts[i], errs[i] = a.readGroups(ctx, path) })
	for i, part := range parts {
		if errs[i] != nil {
			return nil, errs[i]
		}
		c.resources = append(c.resources, part.resources...)
		maps.Copy(c.unread, part.unread)
	}
	a.served.catalog.Store(c)
	return c, nil
}

// groupsDocument is any answer to /api or /apis. Its kind tells which of the lists it has.
type groupsDocument struct {
	apidiscovery.APIGroupDiscoveryList
	Groups []metav1.APIGroup `json:"groups"`
}

// readGroups reads the groups under a path. A proxy may answer without aggregated discovery, and then each version takes a request.
func (a *API) readGroups(ctx context.Context, path string) (*catalog, error) {
	body, err := read(ctx, a, meta.Ref{}, func() ([]byte, error) {
		body, _, err := exchange(ctx, newRequest(a.rest, http.MethodGet, path).SetHeader("Accept", acceptAggregated))
		if apierrors.IsNotFound(err) {
			return nil, errStrayNotFound
		}
		return body, err
	})
	if err != nil {
		return nil, err
	}
	var doc groupsDocument
	if json.Unmarshal(body, &doc) != nil {
		return nil, errNotKubernetes
	}
	switch doc.Kind {
	case "APIGroupDiscoveryList":
		return a.catalogOf(doc.APIGroupDiscoveryList), nil
	case "APIGroupList":
		return a.readVersions(ctx, groupVersions(doc.Groups)), nil
	case "APIVersions":
		return a.readVersions(ctx, []schema.GroupVersion{{Version: "v1"}}), nil
	}
	return nil, errNotKubernetes
}

func (a *API) catalogOf(aggregated apidiscovery.APIGroupDiscoveryList) *catalog {
	groups, lists, stale := discovery.SplitGroupsAndResources(aggregated)
	c := &catalog{unread: map[schema.GroupVersion]error{}}
	for _, gv := range groupVersions(groups.Groups) {
		c.resources = append(c.resources, a.served.note(gv, lists[gv].APIResources)...)
	}
	for gv := range stale {
		down := apierrors.NewServiceUnavailable("the API server cannot reach the service of that group")
		c.unread[gv] = fmt.Errorf("discovering %s: %w", printable.Escape(gv.String()), Classify(down))
	}
	return c
}

func (a *API) readVersions(ctx context.Context, versions []schema.GroupVersion) *catalog {
	found, errs := make([][]Resource, len(versions)), make([]error, len(versions))
	parallel.Each(versions, 16, func(i int, gv schema.GroupVersion) { found[i], errs[i] = a.resources(ctx, gv) })
	c := &catalog{resources: slices.Concat(found...), unread: map[schema.GroupVersion]error{}}
	for i, err := range errs {
		if err != nil {
			c.unread[versions[i]] = err
		}
	}
	return c
}

func groupVersions(groups []metav1.APIGroup) []schema.GroupVersion {
	var versions []schema.GroupVersion
	for _, group := range groups {
		for _, version := range versionsOf(group) {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version})
		}
	}
	return versions
}
