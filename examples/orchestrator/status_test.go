package main

import (
	"context"
	"errors"
	"testing"

	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func withMembers(members ...resources.Resource) *orchestrator {
	o := onFake()
	o.members = func(context.Context, kubernetes.Interface, string, ...applier.Option) ([]resources.Resource, error) {
		return members, nil
	}
	return o
}

func reporting(t *testing.T, id resources.ID, report status.Report, err error) resources.Resource {
	member := mocks.NewMockResourceWithID(gomock.NewController(t), id)
	member.EXPECT().ComputeStatus(anything, anything, anything).Return(report, err)
	return member
}

func expectStatus(t *testing.T, o *orchestrator, want status.Status, message string) {
	t.Helper()
	report, err := o.status(t.Context())
	if err != nil || report.Status != want || report.Message != message {
		t.Errorf("got %s %q, %v; want %s %q", report.Status, report.Message, err, want, message)
	}
}

func TestTheGravestMemberGivesTheStatus(t *testing.T) {
	o := withMembers(
		reporting(t, serviceID, status.Report{Status: status.Waiting, Message: "no address"}, nil),
		reporting(t, statefulSetID, status.Report{Status: status.Error, Message: "it crashes"}, nil),
		reporting(t, settingsID, status.Report{Status: status.Active}, nil),
	)
	expectStatus(t, o, status.Error, "StatefulSet db: it crashes")
}

func TestAMissingStatefulSetIsNotActive(t *testing.T) {
	o := withMembers(mocks.NewMockResourceWithID(gomock.NewController(t), settingsID))
	expectStatus(t, o, status.Blocked, "the StatefulSet is gone; install puts it back")
}

func TestAMemberThatCannotBeReadIsAnError(t *testing.T) {
	o := withMembers(reporting(t, statefulSetID, status.Report{}, jujuerrors.Forbidden))
	if _, err := o.status(t.Context()); !errors.Is(err, jujuerrors.Forbidden) {
		t.Errorf("got %v, want Forbidden", err)
	}
}
