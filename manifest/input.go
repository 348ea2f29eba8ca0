package manifest

import (
	"cmp"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/document"
	"github.com/davit-k8s/davit/resources"
)

// input is everything that one call reads. All of it is cut into documents and
// vetted before any is decoded, so nothing is expanded if aliases would add too much.
type input struct {
	splitter  document.Splitter
	parts     []*part
	size      int64
	pastLimit bool
}

// part is one document of a file and what came of it. A file that could not be
// read is a part with a problem and no document.
type part struct {
	file     string
	doc      *document.Document
	objects  []*object
	problems []problem
	unknown  []problem // unknown fields, which count only beside other problems
}

// add reads one file. size is its length if that is known, else 0.
func (in *input) add(name string, r io.Reader, size int64) {
	if in.pastLimit {
		return
	}
	data, err := readAtMost(r, size, maxInputSize-in.size)
	if err != nil {
		in.pastLimit = errors.Is(err, errTooLarge)
		in.fail(name, err)
		return
	}
	in.size += int64(len(data))
	docs, fault := in.splitter.Split(data)
	if fault != nil {
		in.pastLimit = fault.Limit
		in.parts = append(in.parts, &part{file: name, problems: []problem{{line: fault.Line, message: fault.Message}}})
	}
	for _, doc := range docs {
		in.parts = append(in.parts, &part{file: name, doc: doc})
	}
}

// fail records that a file could not be read.
func (in *input) fail(name string, err error) {
	message := err.Error()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		message = pathErr.Err.Error() // the line starts with the path already
	}
	in.parts = append(in.parts, &part{file: name, problems: []problem{{message: message, cause: err}}})
}

// objects decodes the input. where says what was read, in case it is empty.
func (in *input) objects(where string) ([]resources.Resource, error) {
	in.vet()
	if !in.pastLimit {
		in.decode()
	}
	objects := distinct(in.parts)
	if err := report(in.parts); err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, noObjects(where)
	}
	return objects, nil
}

func (in *input) vet() {
	if in.pastLimit {
		return
	}
	if doc, fault := in.splitter.Vet(); fault != nil {
		in.pastLimit = true
		p := in.parts[slices.IndexFunc(in.parts, func(p *part) bool { return p.doc == doc })]
		p.problems = []problem{{line: fault.Line, message: fault.Message}}
	}
}

// decode decodes the documents of all files side by side, on all processors. The
// largest go first, so that no large CRD is left to one processor at the end.
func (in *input) decode() {
	queue := slices.DeleteFunc(slices.Clone(in.parts), func(p *part) bool { return p.doc == nil })
	slices.SortFunc(queue, func(a, b *part) int { return cmp.Compare(b.doc.Size(), a.doc.Size()) })
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(queue)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(queue); i = int(next.Add(1)) - 1 {
				queue[i].decode()
			}
		})
	}
	workers.Wait()
}
