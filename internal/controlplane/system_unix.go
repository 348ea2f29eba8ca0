//go:build unix

package controlplane

import (
	"errors"
	"os"
	"syscall"
)

func checkSystem() error { return nil }

// inProcessGroup starts a program in the given process group, or in a new one if id is 0.
func inProcessGroup(id int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: id}
}

// tryLock reports whether it took the file's lock, which lasts until the file is closed.
func tryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return true, err
}
