// Batch creates one object with a batch.
package main

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", "kubeconfig")
	if err != nil {
		log.Fatal(err)
	}
	client, err := resources.NewClient(config)
	if err != nil {
		log.Fatal(err)
	}
	batch := applier.New()
	batch.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}))
	if _, err := batch.Run(context.Background(), client); err != nil {
		log.Fatal(err)
	}
}
