// Meter runs a command and writes what it cost to a file, as JSON:
//
//	meter FILE PROGRAM [ARG...]
//
// Linux starts a child's peak memory at its parent's. The benchmark is larger than most of the tools
// that it measures, so it has this small program start them.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/davit-k8s/davit/test/bench/internal/usage"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: meter FILE PROGRAM [ARG]")
	}
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	data, err := json.Marshal(usage.Of(cmd.ProcessState.SysUsage().(*syscall.Rusage), time.Since(start)))
	if err != nil {
		return err
	}
	return os.WriteFile(args[0], data, 0o600)
}
