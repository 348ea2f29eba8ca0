package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

// files is the flags that name manifests.
type files struct {
	paths     []string
	recursive bool
}

func (f *files) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "`path` of a file or folder, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "read subfolders too")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// read gives way to an interrupt, since standard input may never end.
func (a *app) read(ctx context.Context, f files) ([]resources.Resource, error) {
	var found []resources.Resource
	done := make(chan error, 1)
	go func() {
		var err error
		found, err = manifest.ReadPaths(f.paths, manifest.Stdin(a.stdin), manifest.Recursive(f.recursive))
		done <- err
	}()
	select {
	case err := <-done:
		if errors.Is(err, manifest.ErrNoObjects) && !f.recursive && slices.ContainsFunc(f.paths, hasSubfolder) {
			err = fmt.Errorf("%w\n%w", err, errSubfoldersUnread)
		}
		a.warnOfOtherNamespaces(found)
		return found, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// errSubfoldersUnread is the hint for an input that may be empty only for want of a flag.
var errSubfoldersUnread = errors.New("hint: -R reads the subfolders too")

func hasSubfolder(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() || path == "-" {
		return false
	}
	entries, _ := os.ReadDir(path)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		info, err := os.Stat(filepath.Join(path, entry.Name())) // which follows a link
		return err == nil && info.IsDir()
	})
}

// warnOfOtherNamespaces tells of the objects that an explicit -n does not apply
// to, in one line for each namespace that they name. kubectl would refuse them.
func (a *app) warnOfOtherNamespaces(objects []resources.Resource) {
	given := a.connection.overrides.Context.Namespace
	elsewhere := map[string][]resources.ID{}
	for _, r := range objects {
		if id := r.ID(); given != "" && id.Namespace != "" && id.Namespace != given {
			elsewhere[id.Namespace] = append(elsewhere[id.Namespace], id)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(elsewhere)) {
		ids := elsewhere[namespace]
		which := ids[0].String()
		if len(ids) > 1 {
			which += fmt.Sprintf(" and %d more", len(ids)-1)
		}
		a.warn(fmt.Sprintf("%s: the manifest's own namespace %q is used, not %q from -n", which, namespace, given))
	}
}

// cluster is a client with the namespace of objects that name none.
type cluster struct {
	*resources.Client
	namespace string
}

func (a *app) connect() (cluster, error) {
	client, namespace, err := a.connection.connect()
	return cluster{client, namespace}, err
}

// lookUp reads arguments as kubectl does: KIND/NAME..., or KIND NAME...
func (c cluster) lookUp(ctx context.Context, args []string) ([]resources.Resource, error) {
	prefix := ""
	if len(args) > 1 && !strings.Contains(args[0], "/") {
		prefix, args = args[0]+"/", args[1:]
	}
	var found []resources.Resource
	for _, arg := range args {
		kind, name, _ := strings.Cut(prefix+arg, "/")
		if kind == "" || name == "" || strings.Contains(name, "/") {
			return nil, usageError("%q is not KIND/NAME", prefix+arg)
		}
		r, err := resources.Lookup(ctx, c.Client, kind, name, resources.Namespace(c.namespace))
		if err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, nil
}

// selection is the three ways to name existing objects.
type selection struct {
	files
	set string
}

// selected returns the objects that files or arguments name, and none for a set.
func (a *app) selected(ctx context.Context, s selection, args []string) (cluster, []resources.Resource, error) {
	ways := 0
	for _, given := range []bool{len(s.paths) > 0, len(args) > 0, s.set != ""} {
		if given {
			ways++
		}
	}
	if ways != 1 {
		return cluster{}, nil, usageError("give one of -f PATH, KIND/NAME and --set NAME")
	}
	var found []resources.Resource
	var err error
	if len(s.paths) > 0 {
		if found, err = a.read(ctx, s.files); err != nil {
			return cluster{}, nil, err
		}
	}
	c, err := a.connect()
	if err == nil && len(args) > 0 {
		found, err = c.lookUp(ctx, args)
	}
	return c, found, err
}
