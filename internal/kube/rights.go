package kube

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reviewOptions make a review a dry run. It stores nothing either way, and so no audit takes it for a write.
func reviewOptions() metav1.CreateOptions {
	return metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
}

// Rules returns what the client may do in a namespace, which includes what it may do everywhere.
func (a *API) Rules(ctx context.Context, namespace string) (authorizationv1.SubjectRulesReviewStatus, error) {
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	answer, err := a.client.AuthorizationV1().SelfSubjectRulesReviews().Create(Quiet(ctx), question, reviewOptions())
	if err != nil {
		return authorizationv1.SubjectRulesReviewStatus{}, err
	}
	return answer.Status, nil
}

// IsDenied reports whether the authorizer is sure that the client may not make a request.
func (a *API) IsDenied(ctx context.Context, request authorizationv1.ResourceAttributes) bool {
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request}}
	answer, err := a.client.AuthorizationV1().SelfSubjectAccessReviews().Create(Quiet(ctx), question, reviewOptions())
	return err == nil && !answer.Status.Allowed && answer.Status.EvaluationError == ""
}
