package manifest

import "io"

// Option changes what is read. Options are comparable values.
type Option interface {
	applyTo(*options)
}

type options struct {
	recursive bool
	stdin     io.Reader
}

// Recursive reads the subfolders of a folder too, each at its place in the
// order of names.
//
// [ReadPaths] and [ReadFS] take it.
type Recursive bool

func (r Recursive) applyTo(o *options) { o.recursive = bool(r) }

// Stdin makes the path "-" stand for r, which is read once however often that
// path is given. Errors call it "<stdin>".
//
// [ReadPaths] and [ReadFS] take it.
func Stdin(r io.Reader) Option { return stdin{r} }

type stdin struct{ reader io.Reader }

func (s stdin) applyTo(o *options) { o.stdin = s.reader }
