package manifest

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// fileTree is where paths lead. The host's files are not an fs.FS, which has no
// absolute paths, no ".." and no drive letters.
type fileTree interface {
	stat(name string) (fs.FileInfo, error)
	open(name string) (fs.File, error)
	readDir(name string) ([]fs.DirEntry, error)
	join(dir, name string) string
	// resolve returns one name for all the ways to reach a file. It is for
	// comparing, not for opening.
	resolve(name string) string
}

type hostTree struct{}

func (hostTree) stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (hostTree) open(name string) (fs.File, error)          { return os.Open(name) }
func (hostTree) readDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }

// join does not clean the result as filepath.Join does: "link/.." is not ".".
func (hostTree) join(dir, name string) string {
	if dir == "." {
		return name
	}
	if os.IsPathSeparator(dir[len(dir)-1]) {
		return dir + name
	}
	return dir + string(filepath.Separator) + name
}

func (hostTree) resolve(name string) string {
	if !filepath.IsAbs(name) {
		if dir, err := os.Getwd(); err == nil {
			name = hostTree{}.join(dir, name)
		}
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name // a pipe's link leads to no path
}

type fsTree struct{ fsys fs.FS }

func (t fsTree) stat(name string) (fs.FileInfo, error) { return fs.Stat(t.fsys, path.Clean(name)) }
func (t fsTree) open(name string) (fs.File, error)     { return t.fsys.Open(path.Clean(name)) }
func (t fsTree) readDir(name string) ([]fs.DirEntry, error) {
	return fs.ReadDir(t.fsys, path.Clean(name))
}
func (fsTree) join(dir, name string) string { return path.Join(dir, name) }

func (t fsTree) resolve(name string) string {
	const maxLinks = 255
	resolved, pending := ".", strings.Split(path.Clean(name), "/")
	for links := 0; len(pending) > 0; {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		link, err := fs.ReadLink(t.fsys, next)
		switch {
		case err != nil || links == maxLinks:
			resolved = next
		case path.IsAbs(link):
			resolved = link
		default:
			pending = append(strings.Split(link, "/"), pending...)
			links++
		}
	}
	return resolved
}
