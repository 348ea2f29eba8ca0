package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/printable"
)

// Served remembers which kinds the server has. It never remembers that one is
// missing, so a CRD that is installed later is found. Its zero value is ready.
type Served struct {
	kinds sync.Map // schema.GroupVersionKind to Kind
	lossy sync.Map // the Kinds that must be read as JSON
	// catalog is the latest read of all kinds, or nil if something has shown that it is out of date.
	catalog atomic.Pointer[catalog]
}

// CachedDiscovery carries a Served, and perhaps a Cache, inside a client, through any wrapper of it.
type CachedDiscovery struct {
	discovery.DiscoveryInterfaces
	Served *Served
	Cache  Cache
}

func (s *Served) forget(gv schema.GroupVersion) {
	s.catalog.Store(nil)
	s.kinds.Range(func(key, _ any) bool {
		if key.(schema.GroupVersionKind).Group == gv.Group {
			s.kinds.Delete(key)
		}
		return true
	})
}

// Resolve finds a kind's resource name and scope. It asks only about the
// kind's own group, and about nothing for a built-in kind with a version.
// An empty version means the server's preferred one.
func (a *API) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (meta.Kind, error) {
	if kind, ok := meta.Builtin(gvk); ok && (gvk.Version != "" || kind.Version == "v1" || !a.Real()) {
		return kind, nil
	}
	if !a.HasDiscovery() {
		return meta.Kind{}, errNeedsServer(gvk)
	}
	if kind, ok := a.served.kinds.Load(gvk); ok {
		return kind.(meta.Kind), nil
	}
	found, err := a.discover(ctx, gvk)
	if err != nil {
		return meta.Kind{}, err
	}
	if len(found) == 0 {
		return meta.Kind{}, a.unserved(ctx, gvk)
	}
	a.served.kinds.Store(gvk, found[0])
	return found[0], nil
}

// discover returns the kind in the version asked for or, without one, in each served version.
func (a *API) discover(ctx context.Context, gvk schema.GroupVersionKind) ([]meta.Kind, error) {
	if !a.Real() {
		return a.discoverInFake(gvk), nil
	}
	versions := []string{gvk.Version}
	if gvk.Version == "" {
		var err error
		if versions, err = a.versions(ctx, gvk.Group); err != nil {
			return nil, err
		}
	}
	var found []meta.Kind
	for _, version := range versions {
		resources, err := a.resources(ctx, schema.GroupVersion{Group: gvk.Group, Version: version})
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if r.Kind.Kind == gvk.Kind {
				found = append(found, r.Kind)
			}
		}
	}
	return found, nil
}

// versions lists the versions of a group, the preferred one first.
func (a *API) versions(ctx context.Context, group string) ([]string, error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	if err := meta.CheckName(group); err != nil {
		return nil, err
	}
	found, err := document[metav1.APIGroup](ctx, a, schema.GroupVersion{Group: group})
	return versionsOf(found), err
}

func versionsOf(group metav1.APIGroup) []string {
	var versions []string
	for _, v := range group.Versions {
		if v == group.PreferredVersion {
			versions = slices.Insert(versions, 0, v.Version)
		} else {
			versions = append(versions, v.Version)
		}
	}
	return versions
}

// Resource is a kind with the names and verbs that discovery gives for it.
type Resource struct {
	meta.Kind
	Singular string   // empty if it is the kind in lower case
	Aliases  []string // the short names, and the kind in lower case
	Verbs    []string
}

func (a *API) resources(ctx context.Context, gv schema.GroupVersion) ([]Resource, error) {
	if err := meta.CheckName(gv.Group, gv.Version); err != nil {
		return nil, err
	}
	list, err := document[metav1.APIResourceList](ctx, a, gv)
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", printable.Escape(gv.String()), err)
	}
	return a.served.note(gv, list.APIResources), nil
}

// resourcesAtOnce is resources for a caller that polls. It sends one request, and finds nothing if that fails.
func (a *API) resourcesAtOnce(ctx context.Context, gv schema.GroupVersion) []Resource {
	if meta.CheckName(gv.Group, gv.Version) != nil {
		return nil
	}
	body, err := send(ctx, a, meta.Ref{}, func() ([]byte, error) { return a.requestDocument(ctx, gv) })
	var list metav1.APIResourceList
	if err != nil || json.Unmarshal(body, &list) != nil {
		return nil
	}
	return a.served.note(gv, list.APIResources)
}

// note remembers the kinds in a version's discovery document, and returns them.
func (s *Served) note(gv schema.GroupVersion, resources []metav1.APIResource) []Resource {
	var found []Resource
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			kind := meta.Kind{GroupVersionKind: gv.WithKind(r.Kind), Resource: r.Name, Namespaced: r.Namespaced}
			s.kinds.Store(kind.GroupVersionKind, kind)
			found = append(found, Resource{Kind: kind, Singular: r.SingularName, Aliases: append(r.ShortNames, strings.ToLower(r.Kind)), Verbs: r.Verbs})
		}
	}
	return found
}

// document reads the discovery document of a version, or of a group if gv has no version. One that does not exist is empty.
func document[T any](ctx context.Context, a *API, gv schema.GroupVersion) (T, error) {
	var doc T
	body, err := read(ctx, a, meta.Ref{}, func() ([]byte, error) {
		body, err := a.requestDocument(ctx, gv)
		if apierrors.IsNotFound(err) {
			return []byte("{}"), a.confirmUnlisted(ctx, gv)
		}
		return body, err
	})
	if err == nil && json.Unmarshal(body, &doc) != nil {
		return doc, errNotKubernetes
	}
	return doc, err
}

func (a *API) requestDocument(ctx context.Context, gv schema.GroupVersion) ([]byte, error) {
	body, _, err := exchange(ctx, newRequest(a.rest, http.MethodGet, documentPath(gv)))
	return body, err
}

func documentPath(gv schema.GroupVersion) string {
	if gv.Version == "" {
		return path.Join(groupsPath, gv.Group)
	}
	return groupPath(gv)
}

func builtinResources() []Resource {
	var all []Resource
	for kind := range meta.TypedKinds() {
		if kind.Group != "extensions" {
			all = append(all, Resource{Kind: kind, Aliases: []string{strings.ToLower(kind.Kind)}, Verbs: []string{"list", "delete"}})
		}
	}
	slices.SortFunc(all, func(a, b Resource) int { return strings.Compare(a.Group+" "+a.Resource, b.Group+" "+b.Resource) })
	return all
}

// UnservedError says that the server does not have a kind, or not in that version.
type UnservedError struct {
	schema.GroupVersionKind
	Served []meta.Kind // the versions in which it has the kind
}

func (e *UnservedError) Error() string {
	text := printable.Escape("the server has no kind " + e.Kind + " in " + strings.TrimSuffix(e.GroupVersion().String(), "/"))
	if len(e.Served) > 0 {
		return text + "; use apiVersion " + e.Served[0].GroupVersion().String()
	}
	for _, known := range builtinResources() {
		if strings.EqualFold(known.Kind.Kind, e.Kind) && known.GroupKind() != e.GroupKind() && !e.isCustom() {
			return text + "; did you mean " + known.Kind.Kind + " in " + known.GroupVersion().String() + "?"
		}
	}
	if e.isCustom() {
		return text + "; install its CRD (CustomResourceDefinition) first, or add it to the batch"
	}
	return text
}

// isCustom reports whether a CRD could define the kind: its group must hold a dot.
func (e *UnservedError) isCustom() bool {
	_, builtin := meta.Builtin(e.GroupKind().WithVersion(""))
	return strings.Contains(e.Group, ".") && !builtin
}

// Is makes the error NotSupported.
func (*UnservedError) Is(target error) bool { return target == jujuerrors.NotSupported }

// IsKindAbsent reports whether err says that no version of a kind is served.
// A CRD may still hold objects of it; see [API.ConfirmAbsent].
func IsKindAbsent(err error) bool {
	var unserved *UnservedError
	return errors.As(err, &unserved) && len(unserved.Served) == 0
}

func (a *API) unserved(ctx context.Context, gvk schema.GroupVersionKind) error {
	if gvk.Version == "" {
		return &UnservedError{GroupVersionKind: gvk}
	}
	served, err := a.discover(ctx, gvk.GroupKind().WithVersion(""))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(served, func(k meta.Kind) bool { return k.Version == gvk.Version }) {
		return errChanging(gvk) // Discovery and the handlers disagree for a moment when a CRD comes or goes.
	}
	return &UnservedError{GroupVersionKind: gvk, Served: served}
}

// errChanging is a fault that passes, so it is retried and never taken for an absence.
func errChanging(gvk schema.GroupVersionKind) error {
	return apierrors.NewServiceUnavailable("the definition of " + gvk.GroupKind().String() + " is changing")
}

func errNeedsServer(gvk schema.GroupVersionKind) error {
	return jujuerrors.WithType(fmt.Errorf("kind %s needs a client with a real server behind it", gvk.GroupKind()), jujuerrors.NotSupported)
}
