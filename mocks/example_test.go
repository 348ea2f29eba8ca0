package mocks_test

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/mock/gomock"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// t stands for a test's *testing.T.
var t reporter

func ExampleHasID() {
	queue := mocks.NewMockApplier(gomock.NewController(t))
	queue.EXPECT().Delete(mocks.HasID(resources.ID{Group: "apps", Kind: "DaemonSet", Namespace: "shop", Name: "agent"})).
		Do(func(rs ...resources.Resource) { fmt.Println("deleting", rs) })

	queue.Delete(resources.NewDaemonSet("agent", "shop", nil))
	// Output: deleting [DaemonSet shop/agent]
}

func ExampleHasIDs() {
	logs, metrics := resources.NewDaemonSet("logs", "shop", nil), resources.NewDaemonSet("metrics", "shop", nil)
	queue := mocks.NewMockApplier(gomock.NewController(t))
	queue.EXPECT().Apply(mocks.HasIDs(logs.ID(), metrics.ID())).
		Do(func(rs ...resources.Resource) { fmt.Println("applying", rs) })

	queue.Apply(metrics, logs)
	// Output: applying [DaemonSet shop/metrics DaemonSet shop/logs]
}

func ExampleHasOptions() {
	queue := mocks.NewMockApplier(gomock.NewController(t))
	queue.EXPECT().Run(gomock.Any(), gomock.Any(), mocks.HasOptions(applier.Wait(true))).
		Return(applier.Result{}, resources.ErrStuck)

	_, err := queue.Run(context.Background(), nil, applier.Set("shop"), applier.Wait(true))
	fmt.Println(err)
	// Output: stuck
}

func ExampleNewMockResourceWithID() {
	record := mocks.NewMockResourceWithID(gomock.NewController(t), resources.ID{Group: "dns.example", Kind: "Record", Name: "www"})
	record.EXPECT().Apply(gomock.Any(), gomock.Any()).Return(resources.Change{Action: resources.Created}, nil)

	queue := applier.New()
	queue.Apply(record)
	result, err := queue.Run(context.Background(), fake.NewClientset())
	fmt.Println(result.Items[0].ID, result.Items[0].Action, err)
	// Output: Record www created <nil>
}

func ExampleNewMockApplier() {
	queue := mocks.NewMockApplier(gomock.NewController(t))
	queue.EXPECT().Run(gomock.Any(), gomock.Any()).Return(applier.Result{}, applier.ErrPartial)

	_, err := queue.Run(context.Background(), nil) // in the code under test
	fmt.Println(err)
	// Output: the batch is partly applied
}

func ExampleNewMockResource() {
	agent := mocks.NewMockResource(gomock.NewController(t))
	agent.EXPECT().ComputeStatus(gomock.Any(), gomock.Any(), gomock.Any()).Return(status.Report{Status: status.Blocked}, nil)

	report, err := agent.ComputeStatus(context.Background(), nil, time.Now()) // in the code under test
	fmt.Println(report.Status, err)
	// Output: blocked <nil>
}
