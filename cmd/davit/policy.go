package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/resources"
)

const annotationPrefix = "davit-k8s.github.io/"

var policyKeys = []string{"after", "failed", "forward-only", "ignore", "keep", "ready", "restart", "shared", "step", "update", "wait"}

// policyFlags is the flag that annotates objects whose manifests one cannot edit.
type policyFlags struct {
	policies []string
	// areReused is true if they are those of an earlier run, whose objects may have left the chart.
	areReused bool
}

// noPolicy is the value of the flag that ends the policies which a set has stored.
const noPolicy = "none"

// reusePolicies takes the stored ones if the run gives none, and returns those that hold.
func (p *policyFlags) reusePolicies(stored []string) []string {
	if p.areReused = len(p.policies) == 0; p.areReused {
		p.policies = stored
	}
	return p.patterns()
}

func (p *policyFlags) patterns() []string {
	return slices.DeleteFunc(slices.Clone(p.policies), func(text string) bool { return text == noPolicy })
}

func (p *policyFlags) addPolicyFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&p.policies, "policy", nil, "give objects an annotation of davit's, as `KIND[/NAME]:KEY=VALUE` where * matches any text; may be repeated")
}

// policyPattern is one value of that flag.
type policyPattern struct{ kind, name, key, value string }

func parsePolicy(text string) (p policyPattern, err error) {
	pair, value, hasValue := strings.Cut(text, "=")
	colon := strings.LastIndex(pair, ":") // The name of a role may hold one.
	if !hasValue || colon < 1 {
		return p, usageError("the policy %q is not KIND[/NAME]:KEY=VALUE", text)
	}
	kind, name, hasName := strings.Cut(pair[:colon], "/")
	if p = (policyPattern{kind, name, pair[colon+1:], value}); !hasName {
		p.name = "*"
	}
	if _, err := path.Match(p.name, ""); err != nil {
		return p, usageError("the policy %q: its name is no pattern", text)
	}
	if !slices.Contains(policyKeys, p.key) {
		return p, usageError("the policy %q: %q is not one of %s", text, p.key, strings.Join(policyKeys, ", "))
	}
	return p, nil
}

func (p *policyFlags) checkPolicies() error {
	for _, text := range p.patterns() {
		if _, err := parsePolicy(text); err != nil {
			return err
		}
	}
	return nil
}

// applyPolicies annotates the objects that each pattern matches. One that matches none would protect nothing, so it is an error.
func (p *policyFlags) applyPolicies(ctx context.Context, c cluster, objects []resources.Resource) error {
	for _, text := range p.patterns() {
		pattern, err := parsePolicy(text)
		if err != nil {
			return err
		}
		matching := pattern.among(objects)
		if len(matching) == 0 { // Only the server knows plurals and short names.
			if named, err := resources.Lookup(ctx, c.Client, pattern.kind, "any"); err == nil {
				pattern.kind = named.ID().Kind + "." + named.ID().Group
			}
			matching = pattern.among(objects)
		}
		if len(matching) == 0 && !p.areReused {
			return fmt.Errorf("the policy %q matches no object", text)
		}
		for _, r := range matching {
			annotate(r, pattern.key, pattern.value)
		}
	}
	return nil
}

func (p policyPattern) among(objects []resources.Resource) []resources.Resource {
	return slices.DeleteFunc(slices.Clone(objects), func(r resources.Resource) bool {
		id := r.ID()
		hasName, _ := path.Match(p.name, id.Name)
		return !hasName || p.kind != "*" && !strings.EqualFold(p.kind, id.Kind) && !strings.EqualFold(p.kind, id.Kind+"."+id.Group)
	})
}

// annotate sets one of davit's annotations, or adds to it if it is a list.
func annotate(r resources.Resource, key, value string) {
	metadata, _ := valueOf(r).Object["metadata"].(map[string]any) // A manifest without it is refused as it is read.
	annotations, _ := metadata["annotations"].(map[string]any)
	if annotations == nil {
		annotations = map[string]any{}
	}
	if earlier, _ := annotations[annotationPrefix+key].(string); earlier != "" && (key == "ignore" || key == "after") {
		value = earlier + ", " + value
	}
	annotations[annotationPrefix+key], metadata["annotations"] = value, annotations
}
