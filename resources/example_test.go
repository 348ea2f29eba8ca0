package resources_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/resources"
)

func ExampleNewDaemonSet() {
	ctx, client := context.Background(), fake.NewClientset()

	agent := resources.NewDaemonSet("agent", "monitoring", nil)
	agent.Spec.Template.Spec.Containers = []corev1.Container{{Name: "agent", Image: "agent:v1"}}
	for range 2 {
		change, err := agent.Apply(ctx, client)
		fmt.Println(agent.ID(), change.Action, err)
	}
	// Output:
	// DaemonSet monitoring/agent created <nil>
	// DaemonSet monitoring/agent unchanged <nil>
}

func ExampleNew() {
	ctx, client := context.Background(), fake.NewClientset()

	settings := resources.New(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: "shop"},
		Data:       map[string]string{"level": "info"},
	})
	if _, err := settings.Apply(ctx, client); err != nil {
		log.Fatal(err)
	}

	settings.Value.Data["level"] = "debug"
	change, err := settings.Apply(ctx, client, resources.DryRun(true))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(change.Diff())
	// Output:
	// --- ConfigMap shop/settings (live)
	// +++ ConfigMap shop/settings (result)
	// @@ -1,6 +1,6 @@
	//  apiVersion: v1
	//  data:
	// -  level: info
	// +  level: debug
	//  kind: ConfigMap
	//  metadata:
	//    name: settings
}

// After Get, Apply sends only the edits.
func ExampleDaemonSet_Get() {
	ctx := context.Background()
	client := fake.NewClientset(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent", Namespace: "monitoring"}})

	agent := resources.NewDaemonSet("agent", "monitoring", nil)
	if err := agent.Get(ctx, client); err != nil {
		log.Fatal(err)
	}
	agent.Spec.MinReadySeconds = 10
	change, err := agent.Apply(ctx, client, resources.FailOnConflict)
	fmt.Println(change.Action, err)
	// Output: configured <nil>
}

func ExampleLookup() {
	r, err := resources.Lookup(context.Background(), fake.NewClientset(), "daemonsets", "agent", resources.Namespace("monitoring"))
	fmt.Println(r, err)
	// Output: DaemonSet monitoring/agent <nil>
}

func ExampleNewClient() {
	config := &rest.Config{Host: "https://127.0.0.1:6443"} // from clientcmd or rest.InClusterConfig

	client, err := resources.NewClient(config, resources.UserAgent("my-orchestrator/1.0"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("throttled:", client.CoreV1().RESTClient().GetRateLimiter() != nil)
	// Output: throttled: false
}

func ExampleEdit() {
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "peers", Namespace: "shop"},
		Data:       map[string]string{"units": "db-0"},
	}
	ctx, client := context.Background(), fake.NewClientset(stored)

	peers := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "peers", Namespace: "shop"}})
	change, err := resources.Edit(ctx, client, peers, func() error {
		peers.Value.Data["units"] += ",db-1"
		return nil
	})
	fmt.Println(change.Action, peers.Value.Data["units"], err)
	// Output: configured db-0,db-1 <nil>
}

func ExampleScale() {
	db := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "shop"}}
	ctx, client := context.Background(), fake.NewClientset(db)

	change, err := resources.Scale(ctx, client, resources.New(db), 3)
	fmt.Println(change.Action, err)
	// Output: configured <nil>
}

func pod(name, app string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop", Labels: map[string]string{"app": app}}}
}

func ExampleList() {
	client := fake.NewClientset(pod("db-0", "db"), pod("db-1", "db"), pod("web", "web"))

	fmt.Println(resources.List(context.Background(), client, "pods", "app=db", resources.Namespace("shop")))
	// Output: [Pod shop/db-0 Pod shop/db-1] <nil>
}

func ExampleListOf() {
	client := fake.NewClientset(pod("db-0", "db"), pod("web", "web"))

	pods, err := resources.ListOf[*corev1.Pod](context.Background(), client, "app!=db", resources.AllNamespaces(true))
	if err != nil {
		log.Fatal(err)
	}
	for _, pod := range pods {
		fmt.Println(pod.Value.Namespace, pod.Value.Name)
	}
	// Output: shop web
}

func ExampleMetadataOf() {
	var r resources.Resource = resources.New(pod("db-0", "db")) // or one from List or applier.Members

	fmt.Println(resources.MetadataOf(r).Labels)
	// Output: map[app:db]
}

// Backup stands for the Go type of a custom resource.
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (b *Backup) DeepCopyObject() runtime.Object {
	return &Backup{TypeMeta: b.TypeMeta, ObjectMeta: *b.DeepCopy()}
}

func ExampleNewWithScheme() {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(schema.GroupVersion{Group: "shop.example", Version: "v1"}, &Backup{})

	nightly := resources.NewWithScheme(scheme, &Backup{ObjectMeta: metav1.ObjectMeta{Name: "nightly", Namespace: "shop"}})
	fmt.Println(nightly.ID().Group, nightly.ID())
	// Output: shop.example Backup shop/nightly
}

// A Resource of your own reads its options like this.
func ExampleResolveApply() {
	o := resources.ResolveApply(resources.Namespace("shop"), resources.DryRun(true))
	fmt.Println(o.Namespace, o.DryRun)
	// Output: shop true
}

// This needs a real API server, so it is only compiled.
func ExampleNewCachedClient() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background() // The client's watches last as long as this.
	client, err := resources.NewCachedClient(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	agent := resources.NewDaemonSet("agent", "monitoring", nil)
	for range 2 { // The second Get sends no request.
		fmt.Println(agent.Get(ctx, client))
	}
}
