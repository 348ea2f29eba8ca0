// Davitlib runs one step of the benchmark with davit's library and its default options. Making the
// client and the resources is part of the time.
package main

import (
	"context"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/bench/internal/child"
)

func main() {
	child.Main(func(job child.Job) (child.Operation, error) {
		return func(ctx context.Context) error { return run(ctx, job) }, nil
	})
}

func run(ctx context.Context, job child.Job) error {
	client, err := resources.NewClient(job.Config)
	if err != nil {
		return err
	}
	batch := applier.New()
	queue := batch.Apply
	if job.Delete {
		queue = batch.Delete
	}
	for _, object := range job.Objects {
		queue(resources.New(object))
	}
	_, err = batch.Run(ctx, client)
	return err
}
