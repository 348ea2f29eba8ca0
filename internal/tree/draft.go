package tree

import "maps"

// Draft is an object that is copied when it is first changed.
type Draft struct {
	Object
	Changed bool
}

func (d *Draft) own() {
	if !d.Changed {
		copied := make(Object, len(d.Object)+1)
		maps.Copy(copied, d.Object)
		d.Object, d.Changed = copied, true
	}
}

// Set sets a field.
func (d *Draft) Set(name string, v any) {
	d.own()
	d.Object[name] = v
}

// Remove removes a field, if it is there.
func (d *Draft) Remove(name string) {
	if _, ok := d.Object[name]; ok {
		d.own()
		delete(d.Object, name)
	}
}
