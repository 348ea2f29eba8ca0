package marks

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

const reloader = "reloader.stakater.com/"

// IsTendedByReloader reports whether Stakater's Reloader restarts a workload when a ConfigMap or a Secret changes that it uses.
func IsTendedByReloader(workload, settings tree.Object) bool {
	kind, name := strings.ToLower(tree.GVK(settings).Kind), tree.Name(settings)
	valueOf := func(key string) string {
		return cmp.Or(tree.Annotation(workload, key), tree.String(workload, "spec", "template", "metadata", "annotations", key))
	}
	isTrue := func(value string) bool {
		is, _ := strconv.ParseBool(value)
		return is
	}
	lists := func(key string) bool {
		return slices.ContainsFunc(strings.Split(valueOf(key), ","), func(pattern string) bool {
			matches, _ := regexp.MatchString("^"+strings.TrimSpace(pattern)+"$", name)
			return matches
		})
	}
	isExcluded := tree.Annotation(settings, reloader+"ignore") == "true" || lists(kind+"s.exclude."+reloader+"reload")
	isMatched := valueOf(reloader+"search") == "true" && tree.Annotation(settings, reloader+"match") == "true"
	isAutomatic := isTrue(valueOf(reloader+"auto")) || isTrue(valueOf(kind+"."+reloader+"auto"))
	return !isExcluded && (isAutomatic || isMatched || lists(kind+"."+reloader+"reload"))
}
