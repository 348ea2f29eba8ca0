package main

import (
	"bytes"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// printer writes the declarations of one package.
type printer struct {
	pkg     *types.Package
	imports imports
	// seals are the unexported methods of exported interfaces. They decide which types are options of which call.
	seals map[string]bool
}

// declarations returns Go source that declares what pkg exports, and the unexported types that this needs.
func declarations(pkg *types.Package) ([]byte, error) {
	p := printer{pkg, imports{}, sealsOf(pkg)}
	printed := map[string]string{}
	for grown := true; grown; {
		grown = false
		mentioned := identifiers(printed)
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			if _, isType := object.(*types.TypeName); printed[name] == "" && (object.Exported() || isType && mentioned[name]) {
				printed[name], grown = p.declare(object), true
			}
		}
	}
	block, err := p.imports.block()
	if err != nil {
		return nil, err
	}
	source := "package " + pkg.Name() + "\n\n" + block
	for _, name := range slices.Sorted(maps.Keys(printed)) {
		source += "\n" + printed[name]
	}
	return format.Source([]byte(source))
}

func sealsOf(pkg *types.Package) map[string]bool {
	seals := map[string]bool{}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if iface, ok := object.Type().Underlying().(*types.Interface); ok && object.Exported() {
			for method := range iface.Methods() {
				seals[method.Name()] = !method.Exported()
			}
		}
	}
	return seals
}

func (p printer) declare(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		return p.constant(object)
	case *types.Func:
		return p.function(object)
	case *types.TypeName:
		return p.typeName(object)
	}
	return fmt.Sprintf("var %s %s\n", object.Name(), p.typ(object.Type()))
}

func (p printer) function(f *types.Func) string {
	text := "func " + f.Name() + p.signature(f)
	if f.Signature().TypeParams().Len() > 0 {
		text += " {}" // the type checker insists on a body here, though it does not read it
	}
	return text + "\n"
}

func (p printer) constant(c *types.Const) string {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float && !strings.ContainsAny(value, "pP") {
		value = "1.0 * " + value // an exact value is a fraction of integers
	}
	if basic, ok := c.Type().(*types.Basic); ok && basic.Info()&types.IsUntyped != 0 {
		return fmt.Sprintf("const %s = %s\n", c.Name(), value)
	}
	return fmt.Sprintf("const %s %s = %s\n", c.Name(), p.typ(c.Type()), value)
}

func (p printer) typeName(name *types.TypeName) string {
	// A generic type prints with its parameters.
	if alias, ok := name.Type().(*types.Alias); ok {
		return fmt.Sprintf("type %s = %s\n", p.typ(alias), p.typ(alias.Rhs()))
	}
	named := name.Type().(*types.Named)
	text := fmt.Sprintf("type %s %s\n", p.typ(named), p.underlying(named.Underlying()))
	methods := slices.SortedFunc(named.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) })
	for _, method := range methods {
		if method.Exported() || p.seals[method.Name()] {
			text += fmt.Sprintf("func (%s) %s%s\n", p.typ(method.Signature().Recv().Type()), method.Name(), p.signature(method))
		}
	}
	return text
}

func (p printer) underlying(t types.Type) string {
	switch t := t.(type) {
	case *types.Struct:
		return "struct {\n" + p.fields(t) + "}"
	case *types.Interface:
		text := "interface {\n"
		for embedded := range t.EmbeddedTypes() {
			text += p.typ(embedded) + "\n"
		}
		for method := range t.ExplicitMethods() {
			text += method.Name() + p.signature(method) + "\n"
		}
		return text + "}"
	}
	return p.typ(t)
}

// fields keeps, of the unexported fields, only whether they let the struct be compared.
func (p printer) fields(s *types.Struct) string {
	var text, hidden string
	for field := range s.Fields() {
		switch {
		case field.Embedded():
			text += p.typ(field.Type()) + "\n"
		case field.Exported():
			text += field.Name() + " " + p.typ(field.Type()) + "\n"
		case !types.Comparable(field.Type()):
			hidden = "_ func() // unexported fields, not comparable\n"
		case hidden == "":
			hidden = "_ int // unexported fields\n"
		}
	}
	return text + hidden
}

func (p printer) signature(f *types.Func) string {
	var text bytes.Buffer
	types.WriteSignature(&text, f.Signature(), p.qualify)
	return text.String()
}

func (p printer) typ(t types.Type) string { return types.TypeString(t, p.qualify) }

func (p printer) qualify(other *types.Package) string {
	if other == p.pkg {
		return ""
	}
	return p.imports.nameOf(other)
}
