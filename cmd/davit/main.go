// Command davit applies Kubernetes objects as one batch, and says why a workload is not running.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/klog/v2"
)

func main() {
	klog.SetLogger(logr.Discard())
	collectLess()
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	os.Exit(a.execute(interruptible(a), os.Args[1:]))
}

// collectLess spares a short run the garbage collector: nearly all that a batch
// allocates stays in use to its end. Once the heap is large, the default returns.
func collectLess() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const firstCollection = 48 << 20 // the default is 4 MiB
	before := debug.SetGCPercent(100 * firstCollection / (4 << 20))
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, before)
}

var errInterrupted = errors.New("interrupted")

// lastWordsTimeout is how long the process may try to say that it stops.
const lastWordsTimeout = 200 * time.Millisecond

// interruptible returns a context that the first signal ends, so that a batch
// is undone. The second signal ends the process.
func interruptible(a *app) context.Context {
	// A reader that closes its pipe must not kill a batch halfway.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		<-signals
		cancel(errInterrupted)
		// Standard error may be a full pipe, so no signal waits for a message.
		if a.undoes.Load() {
			go a.progress.note("Undoing the batch. Interrupt again to stop at once.")
		}
		<-signals
		time.AfterFunc(lastWordsTimeout, func() { os.Exit(exitInterrupted) })
		fmt.Fprintln(os.Stderr, "davit: stopped at once; what was under way may be half done")
		os.Exit(exitInterrupted)
	}()
	return ctx
}
