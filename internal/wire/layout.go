package wire

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// form is how a value travels, and how JSON shows it.
type form uint8

const (
	unsupported form = iota
	boolean
	integer32
	integer64
	text
	bytes
	message
	mapping
	quantity
	intOrString
	seconds
	microseconds
	duration
	rawJSON
	fieldSet
)

type field struct {
	name     string // empty when JSON inlines it
	form     form
	repeated bool
	omitZero bool
	layout   *layout // of a message
	value    *field  // of a mapping
}

// layout lists the fields of a message by number.
type layout struct {
	fields  []*field
	isClaim bool
}

var layouts sync.Map // reflect.Type to *layout

func layoutOf(goType reflect.Type) *layout {
	known, ok := layouts.Load(goType)
	if !ok {
		known, _ = layouts.LoadOrStore(goType, builder{}.layout(goType))
	}
	return known.(*layout)
}

type builder map[reflect.Type]*layout

func (b builder) layout(goType reflect.Type) *layout {
	if l, ok := b[goType]; ok {
		return l
	}
	l := &layout{isClaim: goType == reflect.TypeFor[corev1.PersistentVolumeClaim]()}
	b[goType] = l
	for member := range goType.Fields() {
		_, tag, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
		digits, _, _ := strings.Cut(tag, ",")
		number, err := strconv.Atoi(digits)
		if err != nil {
			continue
		}
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		f := b.field(member.Type)
		f.name, f.omitZero = name, strings.Contains(options, "omitempty") && member.Type.Kind() != reflect.Pointer
		if name == "-" || name == "" && (f.form != message || !member.Anonymous) {
			f.form = unsupported
		}
		l.fields = append(l.fields, make([]*field, max(number+1-len(l.fields), 0))...)
		l.fields[number] = f
	}
	return l
}

func (b builder) field(goType reflect.Type) *field {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	f := &field{form: formOf(goType)}
	switch {
	case f.form == message:
		f.layout = b.layout(goType)
	case f.form == mapping:
		// A list as a map's value has a wrapper of its own, which only rare kinds use.
		if f.value = b.field(goType.Elem()); f.value.repeated {
			f.form = unsupported
		}
	case f.form == unsupported && goType.Kind() == reflect.Slice && goType.Name() == "":
		f = b.field(goType.Elem())
		f.repeated = true
	}
	return f
}

func formOf(goType reflect.Type) form {
	switch goType {
	case reflect.TypeFor[[]byte]():
		return bytes
	case reflect.TypeFor[resource.Quantity]():
		return quantity
	case reflect.TypeFor[intstr.IntOrString]():
		return intOrString
	case reflect.TypeFor[metav1.Time]():
		return seconds
	case reflect.TypeFor[metav1.MicroTime]():
		return microseconds
	case reflect.TypeFor[metav1.Duration]():
		return duration
	case reflect.TypeFor[runtime.RawExtension]():
		return rawJSON
	case reflect.TypeFor[metav1.FieldsV1]():
		return fieldSet
	}
	switch goType.Kind() {
	case reflect.Bool:
		return boolean
	case reflect.Int32:
		return integer32
	case reflect.Int64:
		return integer64
	case reflect.String:
		return text
	case reflect.Struct:
		return message
	case reflect.Map:
		return mapping
	}
	return unsupported
}
