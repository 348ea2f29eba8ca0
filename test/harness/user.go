package harness

import (
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// accountNamespace holds the users' service accounts, so that they do not show in a test's namespace.
const accountNamespace = metav1.NamespacePublic

// Rights is what a user may do, beyond the discovery that every user may.
type Rights struct {
	// Namespace holds in the test's namespace only. It puts a RoleBinding there.
	Namespace []rbacv1.PolicyRule
	// Cluster holds everywhere.
	Cluster []rbacv1.PolicyRule
}

// Rule allows verbs on one resource, such as Rule("apps", "daemonsets", "get", "patch").
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// User returns access as a new user with exactly the given rights, once the server honours them.
// The user is a service account, so priority and fairness applies to it.
func (e *Env) User(rights Rights) Access {
	e.t.Helper()
	ctx, accounts := e.t.Context(), e.Client.CoreV1().ServiceAccounts(accountNamespace)
	account, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: e.generatedName()}, metav1.CreateOptions{})
	must(e.t, err)
	e.deleteAtEnd(accounts.Delete, account.Name)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	token, err := accounts.CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	must(e.t, err)

	config := e.Plane.Config()
	config.BearerToken = token.Status.Token
	user := e.access(config)
	e.grant(user, account.Name, e.Namespace, rights.Namespace)
	e.grant(user, account.Name, metav1.NamespaceAll, rights.Cluster)
	return user
}

func (e *Env) grant(user Access, account, namespace string, rules []rbacv1.PolicyRule) {
	e.t.Helper()
	if len(rules) == 0 {
		return
	}
	ctx, rbac := e.t.Context(), e.Client.RbacV1()
	role, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: e.generatedName(), Rules: rules}, metav1.CreateOptions{})
	must(e.t, err)
	e.deleteAtEnd(rbac.ClusterRoles().Delete, role.Name)

	meta := metav1.ObjectMeta{Name: role.Name}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: accountNamespace, Name: account}}
	if namespace == metav1.NamespaceAll {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}, metav1.CreateOptions{})
		e.deleteAtEnd(rbac.ClusterRoleBindings().Delete, role.Name)
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}, metav1.CreateOptions{})
	}
	must(e.t, err)
	for _, rule := range rules {
		Eventually(e.t, fmt.Sprintf("the user may %v %v", rule.Verbs, rule.Resources), func() error {
			return e.checkAllowed(user, namespace, rule)
		})
	}
}

// checkAllowed asks for one action of the rule, since the authorizer learns of a role as a whole.
func (e *Env) checkAllowed(user Access, namespace string, rule rbacv1.PolicyRule) error {
	review := &authorizationv1.SelfSubjectAccessReview{}
	if len(rule.NonResourceURLs) > 0 {
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
	} else {
		action := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0]}
		action.Resource, action.Subresource, _ = strings.Cut(rule.Resources[0], "/")
		if len(rule.ResourceNames) > 0 {
			action.Name = rule.ResourceNames[0]
		}
		review.Spec.ResourceAttributes = action
	}
	review, err := user.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(e.t.Context(), review, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return errors.New("it is forbidden")
	}
	return err
}
