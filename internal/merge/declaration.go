// Package merge computes what an object should become, and the patch that gets
// it there. It is pure, and never changes a tree that it is given.
package merge

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// Declaration is an intent, as one field manager declares it.
type Declaration struct {
	root    *schema.Field
	intent  tree.Object
	manager string
	fields  record.Fields
	key     string // of the record's annotation
	record  string
}

// Declare prepares an intent from schema.Intent.
func Declare(intent tree.Object, manager string) *Declaration {
	root := schema.For(tree.GVK(intent))
	fields := declaredFields(root, intent)
	return &Declaration{root, intent, manager, fields, record.Key(manager), record.Encode(fields)}
}

// Fresh returns the object to create.
func (d *Declaration) Fresh() tree.Object {
	return tree.With(d.intent, d.record, "metadata", "annotations", d.key)
}

// FixedError lists the changes that the server would silently ignore.
type FixedError struct{ Fields []string }

func (e *FixedError) Error() string {
	return strings.Join(e.Fields, ", ") + " cannot be changed in place"
}

// Options says how a merge treats other writers. Its zero value is the default.
type Options struct {
	// KeepsGrowth leaves a quantity that cannot shrink as large as it is, even if this manager has raised it.
	KeepsGrowth bool
	// TakeOver names the field managers whose fields count as declared before, and whose ownership ends.
	TakeOver []string
	// RespectOwners leaves a dropped field in place while a server-side applier declares it,
	// and keeps managedFields such that the applier does the same for this manager.
	RespectOwners bool
	// Revisions are those of live, where [Declaration.RevisionKind] asks for them.
	Revisions []tree.Object
}

// Result is the outcome of a merge.
type Result struct {
	Target  tree.Object // what live should become
	Changed bool        // whether that differs from live
	// Grown lists the quantities that stay larger than declared, since another writer has raised them.
	Grown []string
	// TakenOver names the field managers whose ownership ends.
	TakenOver []string
}

// Merge works out what live should become.
func (d *Declaration) Merge(live tree.Object, o Options) (Result, error) {
	was, err := d.previous(live)
	if err != nil {
		return Result{}, err
	}
	start, err := d.takeOver(live, o.TakeOver)
	if err != nil {
		return Result{}, err
	}
	m := merger{owners: ownersOf(start.entries, d.manager), keepsGrowth: o.KeepsGrowth}
	if o.RespectOwners || start.changed {
		m.respected = start.entries.Appliers(d.manager).Owned()
	}
	m.shared = sync.OnceValues(func() (record.Fields, error) {
		recorded, err := d.othersFields(start.object)
		return recorded.Union(appliedFields(d.root, live, m.respected)), err
	})
	target, changed := m.object(d.root, start.object, d.intent, was.Union(start.fields).Union(d.declaredInRevisions(live, o.Revisions)))
	if changed && d.IsRecordedIn(live) {
		target = withoutStaleLabels(d.root, live, d.intent, target)
	}
	if !record.Same(tree.Annotation(target, d.key), d.record) {
		target, changed = tree.With(target, d.record, "metadata", "annotations", d.key), true
	}
	if noted := d.WithTakeOverNoted(target, o.TakeOver); !tree.Identical(noted, target) {
		target, changed = noted, true
	}
	if o.RespectOwners {
		if shared := d.shareOwnership(start.entries, live); !shared.Same(start.entries) {
			target, changed = shared.Store(target), true
		}
	}
	if slices.Sort(m.immutable); len(m.immutable) > 0 && m.err == nil {
		m.err = &FixedError{Fields: m.immutable}
	}
	return Result{Target: target, Changed: changed || start.changed, Grown: m.grown, TakenOver: start.managers}, m.err
}

// IsRecordedIn reports whether this manager has applied live before. Otherwise an Apply adopts it.
func (d *Declaration) IsRecordedIn(live tree.Object) bool {
	return tree.At(live, "metadata", "annotations", d.key) != nil
}

// previous returns the fields that were declared last time.
func (d *Declaration) previous(live tree.Object) (record.Fields, error) {
	text, ok := tree.Map(live, "metadata", "annotations")[d.key].(string)
	if !ok {
		return lastApplied(live), nil
	}
	if text == d.record {
		return d.fields, nil
	}
	return recorded(live, d.key)
}

func recorded(live tree.Object, key string) (record.Fields, error) {
	fields, err := record.Decode(tree.Annotation(live, key))
	if err != nil {
		return nil, fmt.Errorf("annotation %s: %w; to adopt the object as it is, remove that annotation", key, err)
	}
	return withMoved(fields, live), nil
}

// othersFields returns what the other field managers declare.
func (d *Declaration) othersFields(live tree.Object) (all record.Fields, err error) {
	for key := range tree.Map(live, "metadata", "annotations") {
		if key != d.key && record.IsKey(key) {
			fields, err := recorded(live, key)
			if err != nil {
				return nil, err
			}
			all = all.Union(fields)
		}
	}
	return all, nil
}

// lastApplied returns what kubectl declared, unless davit has taken over from it already.
func lastApplied(live tree.Object) record.Fields {
	for key := range tree.Map(live, "metadata", "annotations") {
		if record.IsKey(key) {
			return nil
		}
	}
	applied, err := tree.Decode([]byte(tree.Annotation(live, schema.LastApplied)))
	if err != nil || tree.GVK(applied).Kind != tree.GVK(live).Kind {
		return nil
	}
	intent, _ := schema.Intent(applied, schema.Manifest)
	return withMoved(declaredFields(schema.For(tree.GVK(applied)), intent), live)
}

// withMoved adds the names that recorded fields have in the kind's other versions.
func withMoved(was record.Fields, live tree.Object) record.Fields {
	out := was
	for _, pair := range schema.Moved(tree.GVK(live).GroupKind().String()) {
		for i, from := range pair {
			if hasPath(was, from) {
				out = out.Union(fieldsAt(pair[1-i]))
			}
		}
	}
	return out
}

// hasPath reports whether the name at the end of a path was declared.
func hasPath(f record.Fields, path []string) bool {
	sub, ok := f.Lookup(path[0])
	return ok && (len(path) == 1 || hasPath(sub, path[1:]))
}

// fieldsAt returns the tree that holds one path.
func fieldsAt(path []string) record.Fields {
	if len(path) == 0 {
		return nil
	}
	return record.Fields{path[0]: fieldsAt(path[1:])}
}
