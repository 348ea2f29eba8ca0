package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"

	"github.com/davit-k8s/davit/resources"
)

// completeObjects completes arguments of the forms KIND/NAME and KIND NAME. It offers the given kinds or, without any, all that the cluster has.
func (a *app) completeObjects(kinds ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		kind, _, hasKind := strings.Cut(word, "/")
		list, directive := listKinds(kinds), cobra.ShellCompDirectiveNoFileComp
		switch {
		case len(args) > 0 && !strings.Contains(args[0], "/"):
			list = listNames(args[0], "")
		case hasKind:
			list = listNames(kind, kind+"/")
		default:
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		isUnwanted := func(value string) bool { return !strings.HasPrefix(value, word) || slices.Contains(args, value) }
		return slices.DeleteFunc(a.candidates(cmd, list), isUnwanted), directive
	}
}

func listNames(kind, prefix string) lister {
	return func(ctx context.Context, c cluster, _ *cobra.Command) (names []string) {
		objects, _ := c.list(ctx, kind, "")
		for _, obj := range objects {
			names = append(names, prefix+obj.ID().Name)
		}
		return names
	}
}

func listKinds(kinds []string) lister {
	return func(ctx context.Context, c cluster, _ *cobra.Command) (words []string) {
		if len(kinds) == 0 {
			kinds = servedKinds(ctx, c.Client)
		}
		for _, kind := range kinds {
			words = append(words, kind+"/")
		}
		return words
	}
}

// servedKinds adds the group to a name that an earlier group has too.
func servedKinds(ctx context.Context, client *resources.Client) (kinds []string) {
	lists, _ := discovery.ToDiscoveryInterfaceWithContext(client.Discovery()).ServerPreferredResourcesWithContext(ctx) // A group that is down leaves the others.
	for _, list := range lists {
		for _, resource := range list.APIResources {
			kind := strings.ToLower(resource.Kind)
			if group, _, hasGroup := strings.Cut(list.GroupVersion, "/"); hasGroup && slices.Contains(kinds, kind) {
				kind += "." + group
			}
			if slices.Contains(resource.Verbs, "list") {
				kinds = append(kinds, kind)
			}
		}
	}
	slices.Sort(kinds)
	return kinds
}
