package mocks_test

import (
	"context"
	"errors"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func TestAnErrorThatAMockBuildsIsLikeDavitsOwn(t *testing.T) {
	job := resources.ID{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate"}
	unfinished := func(report status.Report) []resources.Progress {
		return []resources.Progress{{ID: job, Report: report}}
	}
	failed := unfinished(status.Report{Status: status.Error, Message: "it exits with code 1"})
	kinds := []error{resources.ErrStuck, jujuerrors.Timeout, context.Canceled, resources.ErrConflict}
	for _, test := range []struct {
		err, kind error
		text      string
	}{
		{&resources.WaitError{Unfinished: failed}, resources.ErrStuck, "Job shop/migrate: error: it exits with code 1"},
		{&resources.WaitError{Err: jujuerrors.Timeout, Unfinished: failed}, jujuerrors.Timeout, "timed out waiting for Job shop/migrate: error: it exits with code 1"},
		{&resources.WaitError{Err: context.Canceled, Unfinished: unfinished(status.Report{})}, context.Canceled, "cancelled while waiting for Job shop/migrate: unknown: it is not ready"},
		{
			&resources.WaitError{Unfinished: unfinished(status.Report{Status: status.Error, Causes: []status.Cause{{Reason: "OOMKilled"}}})},
			resources.ErrStuck, "Job shop/migrate: error: OOMKilled",
		},
		{&resources.WaitError{}, resources.ErrStuck, "the wait has failed: stuck"},
		{
			&resources.ConflictError{ID: job, Fields: []string{"spec.suspend"}, Managers: []string{"kubectl-edit"}},
			resources.ErrConflict, "Job shop/migrate: conflict: kubectl-edit changed spec.suspend since it was read",
		},
		{&resources.ConflictError{ID: job}, resources.ErrConflict, "Job shop/migrate: conflict: another writer changed it since it was read"},
	} {
		if got := test.err.Error(); got != test.text {
			t.Errorf("got %q, want %q", got, test.text)
		}
		for _, kind := range kinds {
			if want := errors.Is(kind, test.kind); errors.Is(test.err, kind) != want {
				t.Errorf("%q being %v: want %t", test.text, kind, want)
			}
		}
	}
}
