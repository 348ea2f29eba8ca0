package marks

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// keepMark is a label or an annotation by which a tool is told never to delete an object.
type keepMark struct {
	key string
	// keeps is given the value in lower case, with no space around it.
	keeps func(value string) bool
}

var keepMarks = []keepMark{
	{stored.KeepAnnotation, isNotFalse},
	{"helm.sh/resource-policy", oneOf("keep")},
	{"argocd.argoproj.io/sync-options", oneOf("prune=false", "prune=confirm", "delete=false", "delete=confirm")},
	{fluxKustomizePrefix + "prune", oneOf("disabled")},
	{fluxKustomizePrefix + "reconcile", oneOf("disabled")},
	{"kapp.k14s.io/delete-strategy", oneOf("orphan")},
	{"cli-utils.sigs.k8s.io/on-remove", oneOf("keep")},
	{"client.lifecycle.config.k8s.io/deletion", oneOf("detach")},
}

// isNotFalse takes a value that it does not know for a wish to keep, since that guess loses nothing.
func isNotFalse(value string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, value)
}

// oneOf matches a list with commas that holds one of the words.
func oneOf(words ...string) func(string) bool {
	return func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return slices.Contains(words, strings.TrimSpace(item)) })
	}
}

// WhyKept names the mark by which obj asks to be kept, as in "it has the annotation helm.sh/resource-policy". It is "" if there is none.
func WhyKept(obj tree.Object) string {
	for _, section := range [...]string{"annotation", "label"} {
		entries := tree.Map(obj, "metadata", section+"s")
		for _, mark := range keepMarks {
			if value, isSet := entries[mark.key].(string); isSet && mark.keeps(strings.ToLower(strings.TrimSpace(value))) {
				return "it has the " + section + " " + mark.key
			}
		}
	}
	return ""
}
