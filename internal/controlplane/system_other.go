//go:build !unix

package controlplane

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// The package compiles on other systems so that davittest's fake can be used there.

func checkSystem() error {
	return fmt.Errorf("a control plane needs a Unix system: %w", errors.ErrUnsupported)
}

func inProcessGroup(int) *syscall.SysProcAttr { return nil }

func tryLock(*os.File) (bool, error) { return false, checkSystem() }
