package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/davit-k8s/davit/resources"
)

// connection is the flags that choose a cluster, a user and a namespace.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// wrap is for the transport of each client. It may be nil.
	wrap transport.WrapperFunc
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file`, in place of $KUBECONFIG or ~/.kube/config")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "`name` of the kubeconfig's context")
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "`namespace` of objects that name none")
	flags.StringVar(&c.overrides.AuthInfo.Impersonate, "as", "", "`user` to act as")
	flags.StringArrayVar(&c.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "`group` to act as; may be repeated")
}

func (c *connection) loader() (clientcmd.ClientConfig, *clientcmd.ClientConfigLoadingRules) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = c.kubeconfig, nil, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides), rules
}

// connect returns a client, and the namespace of objects that name none. It sends no request.
func (c *connection) connect() (*resources.Client, string, error) {
	config, namespace, err := c.config()
	if err != nil {
		return nil, "", err
	}
	client, err := resources.NewClient(config, userAgent())
	return client, namespace, err
}

// connectCached returns a client that reads from watches until ctx ends.
func (c *connection) connectCached(ctx context.Context) (*resources.Client, error) {
	config, _, err := c.config()
	if err != nil {
		return nil, err
	}
	return resources.NewCachedClient(ctx, config, userAgent())
}

func userAgent() resources.UserAgent { return resources.UserAgent("davit/" + version()) }

func (c *connection) config() (*rest.Config, string, error) {
	loader, rules := c.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("no cluster is configured in %s; give a kubeconfig with --kubeconfig or KUBECONFIG",
			strings.Join(rules.GetLoadingPrecedence(), " or "))
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// The loader leaves these out of an in-cluster configuration. Each replaces
	// only its own setting in a kubeconfig.
	if user := c.overrides.AuthInfo.Impersonate; user != "" {
		config.Impersonate.UserName = user
	}
	if groups := c.overrides.AuthInfo.ImpersonateGroups; len(groups) > 0 {
		config.Impersonate.Groups = groups
	}
	config.Wrap(c.wrap)
	return config, namespace, nil
}

func (c *connection) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	loader, _ := c.loader()
	config, _ := loader.RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
