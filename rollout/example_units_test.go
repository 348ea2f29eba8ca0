package rollout_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

func database(image string) *appsv1.StatefulSet {
	labels := map[string]string{"app": "db"}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "default"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: image}}},
			},
		},
	}
}

func ExampleLast() {
	client := davittest.NewFake(database("db:v1"))
	report := func(what string) func(context.Context, rollout.Unit) error {
		return func(_ context.Context, unit rollout.Unit) error {
			fmt.Println(what, unit.Name)
			return nil
		}
	}

	canary, err := rollout.StartCanary(context.Background(), client, []resources.Resource{resources.New(database("db:v2"))},
		rollout.Soak(0), rollout.Steady(0),
		rollout.Last(appsv1.StatefulSetPodNameLabel+"=db-2"), rollout.BeforeUnit(report("drain")), rollout.AfterUnit(report("check")))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(canary.Message)
	// Output:
	// drain db-1
	// check db-1
	// drain db-0
	// check db-0
	// drain db-2
	// check db-2
	// the new revision is on 3 units
}
