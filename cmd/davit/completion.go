package main

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 3 * time.Second

// lister returns the values of a flag or an argument, or none if it cannot read them.
type lister func(ctx context.Context, c cluster, cmd *cobra.Command) []string

// completeFromCluster registers the flags of a command that name something in the cluster.
func (a *app) completeFromCluster(cmd *cobra.Command) {
	for flag, list := range map[string]lister{"namespace": listNamespaces, "set": listSets, "take-from": listSets, "to": listRevisions, "show": listRevisions} {
		if own := cmd.LocalFlags().Lookup(flag); own == nil || flag == "to" && own.Value.Type() != "int" { // Disown's names a manager.
			continue
		}
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return a.candidates(cmd, list), cobra.ShellCompDirectiveNoFileComp
		})
	}
}

// candidates returns those of a lister's values that are safe to put on a terminal.
func (a *app) candidates(cmd *cobra.Command, list lister) []string {
	c, err := a.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	return slices.DeleteFunc(list(ctx, c, cmd), func(value string) bool { return escape(value) != value })
}

func listNamespaces(ctx context.Context, c cluster, _ *cobra.Command) (names []string) {
	namespaces, err := c.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, namespace := range namespaces.Items {
		names = append(names, namespace.Name)
	}
	return names
}

func listSets(ctx context.Context, c cluster, _ *cobra.Command) (names []string) {
	sets, _ := applier.Sets(ctx, c.Client, c.namespace)
	for _, set := range sets {
		names = append(names, set.Name)
	}
	return names
}

func listRevisions(ctx context.Context, c cluster, cmd *cobra.Command) (numbers []string) {
	set, _ := cmd.Flags().GetString("set")
	revisions, _ := applier.Revisions(ctx, c.Client, set, applier.Namespace(c.namespace))
	for _, r := range revisions {
		numbers = append(numbers, strconv.Itoa(r.Number))
	}
	return numbers
}
