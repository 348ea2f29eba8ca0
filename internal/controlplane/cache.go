package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// cached returns the folder of the named entry in the user's cache, calling fill if there is none.
// fill writes to a folder that is renamed when it succeeds, so an entry is whole or absent.
func cached(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	root, err := cacheRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	if exists(dir) {
		return dir, nil
	}
	return dir, WithLock(ctx, name, func() error {
		if exists(dir) {
			return nil
		}
		partial := dir + ".partial"
		if err := os.RemoveAll(partial); err != nil {
			return err
		}
		if err := fill(partial); err != nil {
			return errors.Join(err, os.RemoveAll(partial))
		}
		return os.Rename(partial, dir)
	})
}

// WithLock runs work while it holds the named lock, which all of this user's processes share.
// A process that dies gives up its locks.
func WithLock(ctx context.Context, name string, work func() error) error {
	root, err := cacheRoot()
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(root, name+".lock"))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		return tryLock(file)
	})
	if err != nil {
		return fmt.Errorf("locking %s: %w", file.Name(), err)
	}
	return work()
}

func cacheRoot() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(base, "davit-test")
	return root, os.MkdirAll(root, 0o755)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
