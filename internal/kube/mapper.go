package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
)

// catalogLife is how long the names of kinds are answered from memory. It bounds how late a client
// learns that another has deleted a CRD, or has given its name a second meaning.
const catalogLife = time.Minute

// KindNamed finds a kind by any name that kubectl takes for it, with the mappers that
// kubectl uses. An unknown kind is NotSupported, which is never answered from memory.
func (a *API) KindNamed(ctx context.Context, name string) (meta.Kind, error) {
	if known := a.served.catalog.Load(); known != nil && a.clock.Now().Sub(known.readAt).Abs() < catalogLife {
		if kind, err := known.kindNamed(ctx, name); err == nil {
			return kind, nil
		}
	}
	fresh, err := a.readCatalog(ctx)
	if err != nil {
		return meta.Kind{}, err
	}
	return fresh.kindNamed(ctx, name)
}

func (c *catalog) kindNamed(ctx context.Context, name string) (meta.Kind, error) {
	served := c.resources
	// A kind's exact name is never taken for the short name of another.
	if i := slices.IndexFunc(served, func(r Resource) bool { return r.Kind.Kind == name }); i >= 0 {
		return served[i].Kind, nil
	}
	groups, lists := describe(served)
	mapper := restmapper.NewShortcutExpanderWithContext(
		restmapper.NewDiscoveryRESTMapperWithContext(groups), discovered{lists: lists}, nil)
	mapping, err := mappingFor(Quiet(ctx), mapper, name)
	if _, ambiguous := errors.AsType[*apimeta.AmbiguousResourceError](err); ambiguous {
		return meta.Kind{}, errkind.NotValid("the kind %q is ambiguous; add its group: %w", name, err)
	}
	if err != nil {
		// A group that is down matters only when the kind is found in no other.
		return meta.Kind{}, cmp.Or(c.err(), jujuerrors.WithType(fmt.Errorf("the server has no kind %q", name), jujuerrors.NotSupported))
	}
	namespaced := mapping.Scope.Name() == apimeta.RESTScopeNameNamespace
	return meta.Kind{GroupVersionKind: mapping.GroupVersionKind, Resource: mapping.Resource.Resource, Namespaced: namespaced}, nil
}

// mappingFor reads a name first as "resource.version.group", then as "resource.group".
func mappingFor(ctx context.Context, mapper apimeta.RESTMapperWithContext, name string) (*apimeta.RESTMapping, error) {
	versioned, unversioned := schema.ParseResourceArg(strings.ToLower(name))
	if versioned != nil {
		// The expander of short names drops the version, so it is given again.
		if kind, err := mapper.KindForWithContext(ctx, *versioned); err == nil {
			if mapping, err := mapper.RESTMappingWithContext(ctx, kind.GroupKind(), versioned.Version); err == nil {
				return mapping, nil
			}
		}
	}
	kind, err := mapper.KindForWithContext(ctx, unversioned.WithVersion(""))
	if err != nil {
		return nil, err
	}
	return mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
}

// describe puts resources, in which each group's preferred version comes first,
// in the two forms that client-go's mappers read.
func describe(served []Resource) ([]*restmapper.APIGroupResources, []*metav1.APIResourceList) {
	var groups []*restmapper.APIGroupResources
	var lists []*metav1.APIResourceList
	byName := map[string]*restmapper.APIGroupResources{}
	for _, r := range served {
		version := metav1.GroupVersionForDiscovery{GroupVersion: r.GroupVersion().String(), Version: r.Version}
		group := byName[r.Group]
		if group == nil {
			group = &restmapper.APIGroupResources{
				Group:              metav1.APIGroup{Name: r.Group, PreferredVersion: version},
				VersionedResources: map[string][]metav1.APIResource{},
			}
			byName[r.Group], groups = group, append(groups, group)
		}
		if group.VersionedResources[r.Version] == nil {
			group.Group.Versions = append(group.Group.Versions, version)
		}
		resource := metav1.APIResource{
			Name: r.Resource, Kind: r.Kind.Kind, Namespaced: r.Namespaced,
			SingularName: cmp.Or(r.Singular, strings.ToLower(r.Kind.Kind)), ShortNames: r.Aliases,
		}
		group.VersionedResources[r.Version] = append(group.VersionedResources[r.Version], resource)
		lists = append(lists, &metav1.APIResourceList{GroupVersion: version.GroupVersion, APIResources: []metav1.APIResource{resource}})
	}
	return groups, lists
}

// discovered answers the one question that client-go's expander of short names
// asks of discovery, from what was read with this package's retries.
type discovered struct {
	discovery.DiscoveryInterfaceWithContext
	lists []*metav1.APIResourceList
}

func (d discovered) ServerGroupsAndResourcesWithContext(context.Context) ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	return nil, d.lists, nil
}
