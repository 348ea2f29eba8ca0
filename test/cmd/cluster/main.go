// Command cluster keeps a local control plane with simulated nodes up until it is interrupted.
// It prints the path of its kubeconfig, alone, on standard output.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
)

func main() {
	var options harness.Options
	flag.IntVar(&options.Nodes, "nodes", 3, "number of simulated nodes")
	flag.IntVar(&options.Volumes, "volumes", 10, "number of volumes for claims that name no class")
	flag.BoolVar(&options.Plane.NoControllers, "no-controllers", false, "run only etcd and the API server")
	installOnly := flag.Bool("install", false, "install the programs, print their folder and exit")
	flag.Parse()
	if flag.NArg() > 0 || options.Nodes < 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *installOnly {
		err = install(ctx)
	} else {
		err = serve(ctx, options)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func install(ctx context.Context) error {
	dir, err := controlplane.Install(ctx)
	if err == nil {
		fmt.Println(dir)
	}
	return err
}

func serve(ctx context.Context, options harness.Options) error {
	began := time.Now()
	cluster, err := harness.Start(ctx, options)
	if err != nil {
		return err
	}
	fmt.Println(cluster.Plane.Kubeconfig())
	fmt.Fprintf(os.Stderr, "\nUp after %.1fs with %d simulated nodes. Ctrl-C stops it and removes its data.\n\n  export KUBECONFIG=%s\n\n",
		time.Since(began).Seconds(), options.Nodes, cluster.Plane.Kubeconfig())
	<-ctx.Done()
	return cluster.Stop()
}
