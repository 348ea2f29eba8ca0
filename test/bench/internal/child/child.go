// Package child is the frame of the programs that each run one step with one library.
//
// Each library has a program of its own, so that its peak memory holds no other library's code.
package child

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
	"github.com/davit-k8s/davit/test/bench/internal/usage"
)

// Job is one step, with its input already parsed.
type Job struct {
	// Config is as the kubeconfig gives it, so it has client-go's default throttle.
	Config     *rest.Config
	Kubeconfig string
	Objects    batch.Batch
	// Delete is true to delete the objects, and false to apply them.
	Delete bool
	// Previous is the file of the objects that are in the cluster, or "" if there are none.
	Previous string
}

// Operation is the part of a step that is timed.
type Operation func(context.Context) error

// Main reads a Job from the command line, prepares it, runs it and prints its [usage.Usage] as JSON.
// prepare is not timed, and must send no request.
func Main(prepare func(Job) (Operation, error)) {
	if err := run(prepare); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(prepare func(Job) (Operation, error)) error {
	runtime.MemProfileRate = 0 // Parsing the input stays out of the heap profile.
	var job Job
	flag.StringVar(&job.Kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `file`")
	flag.StringVar(&job.Previous, "previous", "", "`file` of the objects that are in the cluster")
	flag.BoolVar(&job.Delete, "delete", false, "delete the objects")
	objects := flag.String("objects", "", "`file` of the objects")
	profile := flag.String("profile", "", "write `prefix`.cpu.prof and prefix.heap.prof")
	flag.Parse()
	if err := job.load(*objects); err != nil {
		return err
	}
	operation, err := prepare(job)
	if err != nil {
		return err
	}
	runtime.GC()
	if *profile != "" {
		return profiled(*profile, operation)
	}
	return measure(operation)
}

func (j *Job) load(objects string) (err error) {
	if j.Kubeconfig == "" {
		return errors.New("-kubeconfig is required")
	}
	if j.Config, err = clientcmd.BuildConfigFromFlags("", j.Kubeconfig); err != nil {
		return err
	}
	j.Objects, err = batch.Read(objects)
	return err
}

func measure(operation Operation) error {
	span, err := usage.Span(func() error { return operation(context.Background()) })
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(span)
}

func profiled(prefix string, operation Operation) error {
	cpu, err := os.Create(prefix + ".cpu.prof")
	if err != nil {
		return err
	}
	defer cpu.Close()
	heap, err := os.Create(prefix + ".heap.prof")
	if err != nil {
		return err
	}
	defer heap.Close()
	runtime.MemProfileRate = 64 << 10
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	err = measure(operation)
	pprof.StopCPUProfile()
	runtime.GC() // The heap profile is as of the last collection.
	return errors.Join(err, pprof.Lookup("allocs").WriteTo(heap, 0))
}

// Tune gives a configuration the settings that every peer and the floor get where they can: no
// throttle, no compression, which only costs time where bandwidth is free, and no printed warnings.
func Tune(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.DisableCompression, config.WarningHandler = -1, true, rest.NoWarnings{}
	return config
}
