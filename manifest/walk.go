package manifest

import (
	"io/fs"
	"path"
	"strings"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/resources"
)

const stdinName = "<stdin>"

func readTree(tree fileTree, paths []string, opts []Option) ([]resources.Resource, error) {
	w := walker{tree: tree, seen: map[string]bool{}}
	for _, opt := range opts {
		opt.applyTo(&w.options)
	}
	names := make([]string, len(paths))
	for i, name := range paths {
		names[i] = w.root(name)
	}
	where := strings.Join(names, ", ")
	if w.skippedFolder {
		where += " (subfolders are read only when reading recursively)"
	}
	return w.input.objects(where)
}

// walker finds the files that paths name and adds them to its input.
type walker struct {
	options
	tree          fileTree
	input         input
	seen          map[string]bool // by resolved name
	skippedFolder bool
}

// root reads a path that the caller gave, and returns what errors call it.
func (w *walker) root(name string) string {
	if name == "-" && w.stdin != nil {
		if w.isNew(stdinName) {
			w.input.add(stdinName, w.stdin, 0)
		}
		return stdinName
	}
	info, err := w.tree.stat(name)
	switch {
	case name == "":
		w.input.fail(`""`, fs.ErrNotExist) // not the root, as cleaning would make it
	case err != nil && strings.Contains(name, "://"):
		w.input.fail(name, errors.NewNotFound(nil, "URLs are not fetched; download the file, or pipe it in"))
	case err != nil:
		w.input.fail(name, err)
	case info.IsDir():
		w.folder(name, w.tree.resolve(name))
	default:
		w.file(name, w.tree.resolve(name), info)
	}
	return name
}

func (w *walker) isNew(resolved string) bool {
	seen := w.seen[resolved]
	w.seen[resolved] = true
	return !seen
}

func (w *walker) folder(name, resolved string) {
	if !w.isNew(resolved) {
		return
	}
	entries, err := w.tree.readDir(name)
	if err != nil {
		w.input.fail(name, err)
	}
	for _, entry := range entries {
		if !isBookkeeping(entry.Name()) && !w.input.pastLimit {
			w.entry(entry, w.tree.join(name, entry.Name()), w.tree.join(resolved, entry.Name()))
		}
	}
}

func (w *walker) entry(entry fs.DirEntry, name, resolved string) {
	wanted := hasManifestExtension(entry.Name())
	if !wanted && entry.Type().IsRegular() {
		return
	}
	if entry.Type()&fs.ModeSymlink != 0 {
		resolved = w.tree.resolve(name)
	}
	info, err := w.tree.stat(name)
	switch {
	case err != nil:
		if wanted || w.recursive && (entry.IsDir() || errors.Is(err, fs.ErrPermission)) {
			w.input.fail(name, err)
		}
	case info.IsDir() && w.recursive:
		w.folder(name, resolved)
	case info.IsDir():
		w.skippedFolder = true
	case wanted && info.Mode().IsRegular():
		w.file(name, resolved, info)
	case wanted:
		// Opening a pipe that nobody writes to would wait for ever.
		w.input.fail(name, errors.New("not a regular file; name it explicitly to read it"))
	}
}

func (w *walker) file(name, resolved string, info fs.FileInfo) {
	if w.input.pastLimit || !w.isNew(resolved) {
		return
	}
	f, err := w.tree.open(name)
	if err != nil {
		w.input.fail(name, err)
		return
	}
	defer func() { _ = f.Close() }()
	w.input.add(name, f, info.Size())
}

func hasManifestExtension(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// isBookkeeping recognises what programs leave beside files: the "..data" and
// dated folders of a mounted ConfigMap, of which an old one may linger, the
// "._" files of macOS, and the ".#" locks of Emacs.
func isBookkeeping(name string) bool {
	return strings.HasPrefix(name, "..") || strings.HasPrefix(name, "._") || strings.HasPrefix(name, ".#")
}
