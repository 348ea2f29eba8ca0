// Package manifest reads Kubernetes objects from YAML and JSON files.
//
// Start with [ReadPaths], which reads files and folders. [ReadFS] reads embedded files, and
// [Read] reads a stream. Each returns the objects in input order, ready to be
// queued on an applier. Every one is a
// *resources.Object[*unstructured.Unstructured] that remembers where it was
// written, so that the server's refusals can be traced to a line. Reading needs
// no cluster.
//
// A file is read as people save it: in UTF-8, or in UTF-16 with a byte order
// mark, with any line ends, anchors, merge keys, document markers, lists and
// JSON streams. Values mean what they mean to kubectl, so an unquoted yes is a
// boolean and 0644 is octal. A key is always its own text.
//
// What is ambiguous is refused, and then no object is returned. The error lists
// the problems of all files, one on a line:
//
//	app.yaml:19: Deployment shop/web: spec.replicas: duplicate key, first on line 7
//
// It answers errors.Is for juju's NotFound if a path is missing, and for
// NotValid if anything else is wrong. It never holds a Secret's values.
//
// An object with the annotation config.kubernetes.io/local-config is left out, as kpt and Kustomize do.
//
// Unknown kinds and fields are not errors here, because the cluster may be
// newer than this package. The applier asks the server about them before it
// writes.
//
// Limits on size, nesting and alias expansion, such as 64 MiB for all the input
// of one call, make it safe to read files from others. docs/manifests.md lists
// them.
package manifest

import (
	"io"
	"io/fs"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/resources"
)

// ErrNoObjects means that the input was read without any other problem and
// declares no object. That is more often a failed step earlier in a pipeline
// than a wish, so a caller that allows it must check for this error. The error
// returned is NotValid as well.
const ErrNoObjects = errors.ConstError("no objects found")

// ReadPaths reads the objects in the given files and folders.
//
// A path that is not a folder is read whatever its name, and may be a pipe. Of
// a folder, the files ending in .yaml, .yml or .json, in any letter case, are
// read in the order of their names. Its subfolders are left out unless
// [Recursive] is given. Symbolic links are followed, and no file is read twice.
// The path "-" is an ordinary name unless [Stdin] is given.
func ReadPaths(paths []string, opts ...Option) ([]resources.Resource, error) {
	return readTree(hostTree{}, paths, opts)
}

// ReadFS is [ReadPaths] for a file system such as an embed.FS. Its paths are
// separated by slashes, and "." is its root.
func ReadFS(fsys fs.FS, paths []string, opts ...Option) ([]resources.Resource, error) {
	return readTree(fsTree{fsys}, paths, opts)
}

// Read reads the objects in r, up to its end. Errors use name as the name of
// the file. The options that concern paths have no effect.
func Read(name string, r io.Reader, _ ...Option) ([]resources.Resource, error) {
	var in input
	in.add(name, r, 0)
	return in.objects(name)
}
