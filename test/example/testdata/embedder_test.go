package embedder

import (
	"context"
	"errors"
	"log"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

var cluster *davittest.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = davittest.Boot(context.Background(), davittest.Nodes(1)); err != nil {
		log.Fatal(err)
	}
	defer cluster.Stop()
	m.Run()
}

func TestOnTheFake(t *testing.T) {
	fake := davittest.NewFake()
	fake.FailImage("migrate:v2", davittest.Crash)
	expectOnlyTheSecondToFail(t, fake, "default")
}

func TestOnTheControlPlane(t *testing.T) {
	cluster.FailImage("migrate:v2", davittest.Crash)
	expectOnlyTheSecondToFail(t, cluster.Client(), cluster.Namespace(t))
}

const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate-VERSION}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: app, image: "migrate:VERSION"}]}}}}`

func expectOnlyTheSecondToFail(t *testing.T, client kubernetes.Interface, namespace string) {
	for version, want := range map[string]error{"v1": nil, "v2": resources.ErrStuck} {
		objects, err := manifest.Read("job.yaml", strings.NewReader(strings.ReplaceAll(job, "VERSION", version)))
		if err != nil {
			t.Fatal(err)
		}
		queue := applier.New(applier.Namespace(namespace), applier.Wait(true))
		queue.Apply(objects...)
		if _, err := queue.Run(t.Context(), client); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", version, err, want)
		}
	}
}
