package openrun

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/stored"
)

const version = 1

// line is version 1 of the format, which is compressed JSON with one of these in each line. The first has the head.
// A line about a Secret of another namespace stands twice: there in whole, and beside the head without its objects.
type line struct {
	V           int          `json:"v,omitempty"`
	Head        *Head        `json:"head,omitempty"`
	Declaration *Declaration `json:"declaration,omitempty"`
	Change      *Change      `json:"change,omitempty"`
	// Number counts the lines of its kind from 1. Only one in another namespace has it.
	Number int `json:"number,omitempty"`
}

// Encoded is one line. Namespace is empty unless the share of that has the Whole line.
type Encoded struct {
	Text      []byte
	Namespace string
	Whole     []byte
}

func (l line) marshal() ([]byte, error) {
	text, err := json.Marshal(l)
	return append(text, '\n'), err
}

// encode gives a line about an object. without returns it without its objects.
func (l line) encode(p Place, number int, home string, without func() line) (e Encoded, err error) {
	if id := p.Object(); id.Is("Secret") && id.Namespace != "" && id.Namespace != home {
		l.Number, e.Namespace = number, id.Namespace
		e.Whole, err = l.marshal()
		l = without()
	}
	if err == nil {
		e.Text, err = l.marshal()
	}
	if err != nil {
		return Encoded{}, fmt.Errorf("%s cannot be encoded as JSON", p.Object())
	}
	return e, nil
}

func (d Declaration) encode(number int, home string) (Encoded, error) {
	return line{Declaration: &d}.encode(d.Place, number, home, func() line {
		stub := d
		stub.Intent, stub.IsElsewhere = nil, true
		return line{Declaration: &stub}
	})
}

func (c Change) encode(number int, home string) (Encoded, error) {
	return line{Change: &c}.encode(c.Place, number, home, func() line {
		stub := c
		if stub.Before, stub.IsElsewhere = nil, true; c.Apply != nil {
			apply := *c.Apply
			apply.Intent, apply.Base, apply.Target, stub.Apply = nil, nil, nil, &apply
		}
		return line{Change: &stub}
	})
}

// Declared is a run's declarations, ready to be compared and stored.
type Declared struct {
	// Digest is the same for two runs that declare the same in whatever order, but for the values of Secrets.
	Digest string
	// Seal covers those values too. It is empty if there is no Secret.
	Seal  string
	Lines []Encoded
}

// Forget lets go of the text, which a run needs only until it has stored its journal.
func (d *Declared) Forget() { d.Lines = nil }

// Declare encodes the declarations of a set whose namespace is home. Its errors never quote a value.
func Declare(identity Identity, declarations []Declaration, home string) (Declared, error) {
	d := Declared{Lines: make([]Encoded, len(declarations))}
	public, private := make([][]byte, len(declarations)), make([][]byte, len(declarations))
	err := parallel.EachErr(declarations, runtime.GOMAXPROCS(0), func(i int, declared Declaration) (err error) {
		if d.Lines[i], err = declared.encode(i+1, home); err != nil || declared.IsSynced { // Those of Sync's deletes that are done drop out of the next call.
			return err
		}
		text := d.Lines[i].Text
		if hasValues := len(secret.Among(declared.Intent)) > 0; hasValues || declared.IsDelete {
			if hasValues && !declared.IsDelete {
				whole, _ := line{Declaration: &declared}.marshal() // It has just been encoded.
				private[i] = sumOf(whole)
			}
			declared.Intent = nil
			text, _ = line{Declaration: &declared}.marshal()
		}
		public[i] = sumOf(text)
		return nil
	})
	identity.Declaring = identity.Declaring.Sorted()
	options, _ := json.Marshal(identity) // They hold only strings and numbers.
	if d.Digest = digestOf(options, public); slices.ContainsFunc(private, func(sum []byte) bool { return sum != nil }) {
		d.Seal = digestOf([]byte(d.Digest), private)
	}
	return d, err
}

func sumOf(text []byte) []byte {
	sum := sha256.Sum256(text)
	return sum[:]
}

func digestOf(start []byte, sums [][]byte) string {
	slices.SortFunc(sums, bytes.Compare)
	return hex.EncodeToString(sumOf(slices.Concat(start, bytes.Join(sums, nil)))[:16])
}

// Encode returns the share of each namespace in a journal. Its errors never quote a value.
//
// It compresses a few lines at a time, side by side, and gzip reads such pieces as one. So it never holds all the text at once.
func Encode(head Head, declared Declared, changes []Change, home string) (map[string][]byte, error) {
	first, err := line{V: version, Head: &head}.marshal()
	if err != nil {
		return nil, errors.New("the set's parent cannot be encoded as JSON")
	}
	lineAt := func(i int) (Encoded, error) {
		switch n := len(declared.Lines); {
		case i == 0:
			return Encoded{Text: first}, nil
		case i <= n:
			return declared.Lines[i-1], nil
		default:
			return changes[i-n-1].encode(i-n, home)
		}
	}
	total := 1 + len(declared.Lines) + len(changes)
	const fewest, most = 16, 512
	size := min(max(total/(4*runtime.GOMAXPROCS(0)), fewest), most)
	pieces := make([]map[string][]byte, (total+size-1)/size)
	err = parallel.EachErr(pieces, runtime.GOMAXPROCS(0), func(n int, _ map[string][]byte) error {
		piece := map[string][]byte{}
		for i := n * size; i < min((n+1)*size, total); i++ {
			e, err := lineAt(i)
			if err != nil {
				return err
			}
			if piece[home] = append(piece[home], e.Text...); e.Namespace != "" {
				piece[e.Namespace] = append(piece[e.Namespace], e.Whole...)
			}
		}
		for namespace, text := range piece {
			piece[namespace] = stored.Compress(text, gzip.BestSpeed)
		}
		pieces[n] = piece
		return nil
	})
	shares := map[string][]byte{}
	for _, piece := range pieces {
		for namespace, packed := range piece {
			shares[namespace] = append(shares[namespace], packed...)
		}
	}
	return shares, err
}
