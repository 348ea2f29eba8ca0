package applier_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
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

func web(image string) resources.Resource {
	labels := map[string]string{"app": "web"}
	return resources.New(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
			},
		},
	})
}

// A run whose wait fails is undone.
func ExampleWait() {
	client := davittest.NewFake()
	client.FailImage("shop:v2", davittest.Crash)

	batch := applier.New(applier.Wait(true), applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: 0}))
	batch.Apply(configMap("settings"), web("shop:v2"))
	result, err := batch.Run(context.Background(), client)
	fmt.Println("stuck:", errors.Is(err, resources.ErrStuck), "partial:", errors.Is(err, applier.ErrPartial))
	show(result, nil)
	// Output:
	// stuck: true partial: false
	// ConfigMap default/settings undone
	// Deployment default/web undone
}

// released returns a cluster whose set "shop" has had one revision for each name, with a ConfigMap of that name.
func released(names ...string) *davittest.Fake {
	client := davittest.NewFake()
	for _, name := range names {
		batch := applier.New(applier.Set("shop"), applier.History(10), applier.Message("release "+name))
		batch.Apply(configMap(name))
		if _, err := batch.Run(context.Background(), client); err != nil {
			log.Fatal(err)
		}
	}
	return client
}

func ExampleRollback() {
	result, err := applier.Rollback(context.Background(), released("first", "second"), "shop", 0)
	show(result, err)
	fmt.Println("revision", result.Revision, "is a copy of", result.RollbackTo.Revision)
	// Output:
	// ConfigMap default/first created
	// ConfigMap default/second deleted
	// revision 3 is a copy of 1
}

func ExampleRevisions() {
	revisions, err := applier.Revisions(context.Background(), released("first", "second"), "shop")
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range revisions {
		fmt.Println(r.Number, r.Outcome, r.Current, r.Message)
	}
	// Output:
	// 1 succeeded false release first
	// 2 succeeded true release second
}

func ExampleDeclarations() {
	fmt.Println(applier.Declarations(context.Background(), released("first", "second"), "shop", 1))
	// Output: [ConfigMap default/first] <nil>
}

func ExampleSets() {
	sets, err := applier.Sets(context.Background(), released("first", "second"), "")
	if err != nil {
		log.Fatal(err)
	}
	for _, set := range sets {
		fmt.Println(set.Namespace, set.Name, "is at revision", set.Current.Number)
	}
	// Output: default shop is at revision 2
}

func ExampleInventory() {
	ctx, client := context.Background(), released("settings")
	if _, err := configMap("settings").Delete(ctx, client); err != nil {
		log.Fatal(err)
	}

	members, missing, err := applier.Inventory(ctx, client, "shop")
	fmt.Println(members, missing, err)
	// Output: [] [ConfigMap default/settings] <nil>
}

func ExampleWatch() {
	ctx, client := context.Background(), released("settings")
	for event, err := range applier.Watch(ctx, client, "shop") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.ID, event.Type)
		if event.Type == applier.MemberMissing {
			break // A controller would run the set again.
		}
		if _, err := configMap("settings").Delete(ctx, client); err != nil { // as someone else might
			log.Fatal(err)
		}
	}
	// Output:
	// ConfigMap default/settings found
	// ConfigMap default/settings missing
}

func ExampleDisown() {
	show(applier.Disown(context.Background(), released("settings"), "shop", "kubectl"))
	// Output: ConfigMap default/settings disowned
}

// A program that renders a Helm chart sets .Release.IsUpgrade from this.
func ExampleIsUpgrade() {
	objects := []resources.Resource{configMap("settings")}
	fmt.Println(applier.IsUpgrade(context.Background(), released(), "shop", objects))
	fmt.Println(applier.IsUpgrade(context.Background(), released("settings"), "shop", objects))
	// Output:
	// false <nil>
	// true <nil>
}

// leftOpen returns a cluster whose set "shop" has a run that waits for the pods of the image shop:v1.
func leftOpen() *davittest.Fake {
	client := davittest.NewFake()
	client.FailImage("shop:v1", davittest.Hold)
	batch := applier.New(applier.Set("shop"), applier.Wait(true), applier.NoBlock(true))
	batch.Apply(web("shop:v1"))
	if _, err := batch.Run(context.Background(), client); !errors.Is(err, applier.ErrInProgress) {
		log.Fatal(err)
	}
	return client
}

func ExampleFindOpenRun() {
	open, err := applier.FindOpenRun(context.Background(), leftOpen(), "shop")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(open.Outcome, "and awaiting", open.Awaiting)
	// Output: running and awaiting Deployment default/web
}

// Resume needs only the name of the set, since the run's journal has its declarations.
func ExampleResume() {
	client := leftOpen()
	client.HealImage("shop:v1")

	result, err := applier.Resume(context.Background(), client, "shop", applier.Wait(true))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Items[0].ID, result.Items[0].Report.Status)
	// Output: Deployment default/web active
}

func ExampleResolve() {
	o := applier.Resolve(applier.Set("shop"), applier.Wait(true), applier.Wait(false))
	fmt.Println(o.Set, o.Wait)
	// Output: shop false
}
