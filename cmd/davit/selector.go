package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// workloadKinds is what a selector looks among when no kind is given.
const workloadKinds = "deployments.apps,statefulsets.apps,daemonsets.apps,jobs.batch,cronjobs.batch"

// named returns the objects that files or arguments name, or the members of a set.
func (a *app) named(ctx context.Context, s selection, args []string) (cluster, []resources.Resource, error) {
	c, objects, err := a.selected(ctx, s, args)
	if err == nil && s.set != "" {
		objects, err = applier.Members(ctx, c.Client, s.set, applier.Namespace(c.namespace))
	}
	return c, objects, err
}

// matching returns the objects that match a label selector, among those of the
// files, the set or the given kinds. To find none is an error, since a mistyped
// label would otherwise pass for an application that is all active.
func (a *app) matching(ctx context.Context, s selection, args []string, selector string) (cluster, []resources.Resource, error) {
	parsed, err := labels.Parse(selector)
	switch {
	case err != nil:
		return cluster{}, nil, usageError("the selector %q: %v", selector, err)
	case parsed.Empty():
		return cluster{}, nil, usageError("the selector is empty")
	case len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "/"):
		return cluster{}, nil, usageError("with a selector, give kinds such as deploy,ds and no names")
	}
	var c cluster
	var found []resources.Resource
	if len(s.paths) > 0 || s.set != "" {
		c, found, err = a.named(ctx, s, args)
		found = slices.DeleteFunc(found, func(r resources.Resource) bool { return !parsed.Matches(labels.Set(valueOf(r).GetLabels())) })
	} else if c, err = a.connect(); err == nil {
		found, err = c.list(ctx, append(args, workloadKinds)[0], selector)
	}
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("no object matches the selector %q", selector)
	}
	return c, found, err
}

// list reads the objects of some kinds, which commas separate.
func (c cluster) list(ctx context.Context, kinds, selector string) ([]resources.Resource, error) {
	var found []resources.Resource
	for kind := range strings.SplitSeq(kinds, ",") {
		listed, err := resources.List(ctx, c.Client, kind, selector, resources.Namespace(c.namespace))
		if err != nil {
			return nil, err
		}
		found = append(found, listed...)
	}
	return found, nil
}
