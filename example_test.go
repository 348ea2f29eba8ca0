package davit_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/manifest"
)

func Example() {
	client := davittest.NewFake() // in production, resources.NewClient(config)
	objects, err := manifest.Read("web.yaml", strings.NewReader(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "shop:v1"}]}
`))
	if err != nil {
		log.Fatal(err)
	}

	batch := applier.New(applier.Set("shop"), applier.Wait(true))
	batch.Apply(objects...)
	result, err := batch.Run(context.Background(), client)
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range result.Items {
		fmt.Printf("%s %s: %s\n", item.ID, item.Action, item.Report.Message)
	}
	// Output: Deployment default/web created: 2 of 2 pods available
}
