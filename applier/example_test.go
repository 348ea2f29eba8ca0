package applier_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

func configMap(name string) resources.Resource {
	return resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func show(result applier.Result, err error) {
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range result.Items {
		fmt.Println(item.ID, item.Action)
	}
}

func ExampleNew() {
	batch := applier.New(applier.Namespace("shop"))
	batch.Apply(configMap("settings"), resources.NewDaemonSet("agent", "", nil))
	batch.Delete(configMap("legacy"))
	show(batch.Run(context.Background(), fake.NewClientset()))
	// Output:
	// ConfigMap shop/settings created
	// DaemonSet shop/agent created
	// ConfigMap shop/legacy unchanged
}

func ExampleSync() {
	client := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "old", Namespace: "default"}})

	batch := applier.New()
	applier.Sync(batch, []resources.Resource{configMap("old")}, []resources.Resource{configMap("new")})
	show(batch.Run(context.Background(), client))
	// Output:
	// ConfigMap default/new created
	// ConfigMap default/old deleted
}

// A set remembers its members, so a later run deletes those that have left.
func ExampleMembers() {
	ctx, client := context.Background(), fake.NewClientset()
	for _, name := range []string{"first", "second"} {
		batch := applier.New(applier.Set("shop"))
		batch.Apply(configMap(name))
		show(batch.Run(ctx, client))
	}
	fmt.Println(applier.Members(ctx, client, "shop"))
	// Output:
	// ConfigMap default/first created
	// ConfigMap default/second created
	// ConfigMap default/first deleted
	// [ConfigMap default/second] <nil>
}

// A run that does not block stays open where it would wait. Any process can go on with it, or undo it.
func ExampleAbort() {
	ctx, client := context.Background(), fake.NewClientset()
	batch := applier.New(applier.Set("shop"), applier.Wait(true), applier.NoBlock(true))
	batch.Apply(resources.NewDaemonSet("agent", "", nil))
	_, err := batch.Run(ctx, client)
	fmt.Println(errors.Is(err, applier.ErrInProgress))

	_, err = applier.Resume(ctx, client, "shop", applier.NoBlock(true))
	fmt.Println(errors.Is(err, applier.ErrInProgress))
	show(applier.Abort(ctx, client, "shop"))
	// Output:
	// true
	// true
	// DaemonSet default/agent undone
}

// A run that would do more than its approved plan writes nothing.
func ExampleExpect() {
	ctx, client := context.Background(), fake.NewClientset()
	release := applier.New(applier.Set("shop"))
	release.Apply(configMap("settings"))
	reviewed, err := release.Run(ctx, client, applier.DryRun(true))
	show(reviewed, err)

	meanwhile := applier.New(applier.Set("shop"))
	meanwhile.Apply(configMap("hotfix"))
	show(meanwhile.Run(ctx, client))

	_, err = release.Run(ctx, client, applier.Expect(reviewed.Plan))
	fmt.Println(err)
	// Output:
	// ConfigMap default/settings created
	// ConfigMap default/hotfix created
	// ConfigMap default/hotfix: the plan is stale: it would be deleted, and the plan does not have it
}
