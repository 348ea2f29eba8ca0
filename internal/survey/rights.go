package survey

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
)

// Rights remembers what the authorizer has said. Its zero value is ready.
type Rights struct {
	// rules holds the answer for each namespace. It is nil where there was none.
	rules map[string]*authorizationv1.SubjectRulesReviewStatus
}

// noNamespace is a name that no namespace can have, so its rules are those that hold in the whole cluster.
const noNamespace = "cluster.wide"

// findUnlistedRights costs one request if the rights are all in one namespace, or if the client has them everywhere.
func (v *surveyor) findUnlistedRights(ctx context.Context, rights plan.AskRights) {
	first := cmp.Or(rights[0].Namespace, noNamespace)
	if slices.ContainsFunc(rights, func(r plan.Right) bool { return r.Namespace != rights[0].Namespace }) {
		first = noNamespace
	}
	for _, right := range rights {
		if !v.isListed(ctx, first, right) && (right.Namespace == "" || !v.isListed(ctx, right.Namespace, right)) {
			v.facts.Unlisted = append(v.facts.Unlisted, right)
		}
	}
	for _, review := range v.Rights.rules {
		v.facts.MayGrant = v.facts.MayGrant || review != nil && slices.ContainsFunc(review.ResourceRules, mayGrant)
	}
}

// isListed is also true if the authorizer does not answer, since the run then goes ahead.
func (v *surveyor) isListed(ctx context.Context, namespace string, r plan.Right) bool {
	review, isKnown := v.Rights.rules[namespace]
	if !isKnown {
		if answer, err := v.API.Rules(ctx, namespace); err == nil {
			review = &answer
		}
		if v.Rights.rules == nil {
			v.Rights.rules = map[string]*authorizationv1.SubjectRulesReviewStatus{}
		}
		v.Rights.rules[namespace] = review
	}
	return review == nil || slices.ContainsFunc(review.ResourceRules, func(rule authorizationv1.ResourceRule) bool {
		isNamed := len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.Name)
		return isNamed && covers(rule.Verbs, r.Verb) && covers(rule.APIGroups, r.Group) && covers(rule.Resources, r.Resource)
	})
}

func covers(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func mayGrant(rule authorizationv1.ResourceRule) bool {
	isForRoles := covers(rule.APIGroups, rbacv1.GroupName) && (covers(rule.Resources, "roles") || covers(rule.Resources, "clusterroles"))
	return isForRoles && (covers(rule.Verbs, "bind") || covers(rule.Verbs, "escalate"))
}

// findDenials asks about one object of each collection for each verb. Other authorizers than RBAC list no rules, and may allow it.
func (v *surveyor) findDenials(ctx context.Context, rights plan.AskDenials) {
	var samples []plan.Right
	seen := map[plan.Right]bool{}
	for _, right := range rights {
		collection := right
		if collection.Name = ""; !seen[collection] {
			samples, seen[collection] = append(samples, right), true
		}
	}
	isDenied := make([]bool, len(samples))
	parallel.Each(samples, v.Concurrency, func(i int, r plan.Right) {
		isDenied[i] = v.API.IsDenied(ctx, authorizationv1.ResourceAttributes{Verb: r.Verb, Group: r.Group, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name})
	})
	for i, right := range samples {
		if isDenied[i] {
			v.facts.Denied = append(v.facts.Denied, right)
		}
	}
}
