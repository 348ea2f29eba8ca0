// Package wire turns the API server's protobuf into the tree that its JSON would give, less the nulls.
//
// Protobuf costs the server and the client a fraction of what JSON does. The
// generated decoders skip fields that they do not know, and a merge would then
// drop those from a list that it sends whole. This one refuses them instead.
package wire

import (
	"encoding/base64"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/tree"
)

// ErrLossy means that the data holds something that the tree would lack. Ask for JSON.
var ErrLossy = errors.New("the answer holds a field that davit does not know")

const magic = "k8s\x00"

// Is reports whether an answer is protobuf.
func Is(data []byte) bool { return len(data) >= len(magic) && string(data[:len(magic)]) == magic }

// Decoder reads answers. Equal field sets in managedFields, which are half of an
// answer, become one shared tree that the Decoder holds on to. Its zero value is
// ready, and it is safe for concurrent use.
type Decoder struct {
	mu        sync.Mutex
	fieldSets map[string]tree.Object
}

// Decode reads an object or a list of a built-in kind. The only error is ErrLossy.
func (shared *Decoder) Decode(data []byte) (tree.Object, error) {
	if !Is(data) {
		return nil, ErrLossy
	}
	d := decoder{shared: shared}
	// The envelope is a runtime.Unknown, whose own decoder would copy the whole answer.
	var envelope [5]token
	d.fill(envelope[:], data[len(magic):])
	typeMeta, raw, encoding := d.parts(envelope[1].data), envelope[2].data, envelope[3].data
	apiVersion, kind := string(typeMeta[1].data), string(typeMeta[2].data)
	goType, ok := scheme.Scheme.AllKnownTypes()[schema.FromAPIVersionAndKind(apiVersion, kind)]
	if !ok || len(encoding) > 0 {
		return nil, ErrLossy
	}
	obj := tree.Object{"apiVersion": apiVersion, "kind": kind}
	if d.message(layoutOf(goType), raw, obj); d.lossy {
		return nil, ErrLossy
	}
	return obj, nil
}

func (shared *Decoder) fieldSet(raw []byte) (obj tree.Object, err error) {
	shared.mu.Lock()
	obj, known := shared.fieldSets[string(raw)]
	shared.mu.Unlock()
	if known {
		return obj, nil
	}
	if obj, err = tree.Decode(raw); err != nil {
		return nil, err
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.fieldSets == nil {
		shared.fieldSets = map[string]tree.Object{}
	}
	shared.fieldSets[string(raw)] = obj
	return obj, nil
}

// decoder reads one answer.
type decoder struct {
	shared *Decoder
	lossy  bool
}

// token is one field on the wire: a number, or bytes.
type token struct {
	number int
	n      uint64
	data   []byte
	isData bool
}

// next takes a token off the front of data. It is false at the end.
func (d *decoder) next(data *[]byte) (t token, ok bool) {
	if len(*data) == 0 || d.lossy {
		return t, false
	}
	number, wireType, head := protowire.ConsumeTag(*data)
	size := -1
	switch {
	case head < 0:
	case wireType == protowire.VarintType:
		t.n, size = protowire.ConsumeVarint((*data)[head:])
	case wireType == protowire.BytesType:
		t.data, size = protowire.ConsumeBytes((*data)[head:])
	}
	if d.lossy = size < 0; d.lossy {
		return t, false
	}
	t.number, t.isData, *data = int(number), wireType == protowire.BytesType, (*data)[head+size:]
	return t, true
}

func (d *decoder) message(l *layout, data []byte, into tree.Object) {
	if l.isClaim { // the server names the kind of a StatefulSet's claim templates
		into["apiVersion"], into["kind"] = "v1", "PersistentVolumeClaim"
	}
	for t, ok := d.next(&data); ok; t, ok = d.next(&data) {
		if t.number >= len(l.fields) || l.fields[t.number] == nil {
			d.lossy = true
			return
		}
		switch f := l.fields[t.number]; {
		case f.form == message && f.name == "":
			d.message(f.layout, t.data, into)
		case f.form == mapping:
			d.entry(f, t.data, into)
		case f.repeated:
			list, _ := into[f.name].([]any)
			into[f.name] = append(list, d.value(f, t))
		case f.omitZero && f.form <= bytes && t.n == 0 && len(t.data) == 0:
		default:
			if v := d.value(f, t); v != nil {
				into[f.name] = v
			}
		}
	}
}

func (d *decoder) entry(f *field, data []byte, into tree.Object) {
	entries, ok := into[f.name].(tree.Object)
	if !ok {
		entries = tree.Object{}
		into[f.name] = entries
	}
	parts := d.parts(data)
	parts[2].isData = parts[2].isData || f.value.form == bytes // empty bytes are left out
	entries[string(parts[1].data)] = d.value(f.value, parts[2])
}

// parts reads a small message that JSON shows as one value, by field number.
func (d *decoder) parts(data []byte) (parts [4]token) {
	d.fill(parts[:], data)
	return parts
}

func (d *decoder) fill(parts []token, data []byte) {
	for t, ok := d.next(&data); ok; t, ok = d.next(&data) {
		if t.number >= len(parts) {
			d.lossy = true
			break
		}
		parts[t.number] = t
	}
}

// value returns nil for what JSON shows as null.
func (d *decoder) value(f *field, t token) any {
	if f.form == unsupported || t.isData != (f.form >= text) {
		d.lossy = true
		return nil
	}
	switch f.form {
	case boolean:
		return t.n != 0
	case integer32:
		return int64(int32(t.n))
	case integer64:
		return int64(t.n)
	case text:
		return string(t.data)
	case bytes:
		return base64.StdEncoding.EncodeToString(t.data)
	case message:
		obj := tree.Object{}
		d.message(f.layout, t.data, obj)
		return obj
	}
	if len(t.data) == 0 {
		return nil
	}
	return d.wrapped(f.form, d.parts(t.data))
}

func (d *decoder) wrapped(f form, parts [4]token) any {
	switch f {
	case quantity:
		return string(parts[1].data)
	case intOrString:
		if parts[1].n == 0 {
			return int64(int32(parts[2].n))
		}
		return string(parts[3].data)
	case seconds:
		return time.Unix(int64(parts[1].n), 0).UTC().Format(time.RFC3339)
	case microseconds:
		return time.Unix(int64(parts[1].n), int64(parts[2].n)).UTC().Format(metav1.RFC3339Micro)
	case duration:
		return time.Duration(parts[1].n).String()
	}
	decode := tree.Decode
	if f == fieldSet {
		decode = d.shared.fieldSet
	}
	obj, err := decode(parts[1].data)
	d.lossy = d.lossy || err != nil
	return obj
}
