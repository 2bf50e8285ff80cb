// Package option declares kinds of check and the values that their options take.
//
// A kind is a struct whose exported fields are its options:
//
//	type File struct {
//		Path option.Path `key:"path" doc:"The file to look at."`
//		Type string      `key:"type" doc:"What it must be." enum:"file,directory"`
//	}
//
// The first tagged field is the main option, and embedded structs are
// flattened. A field is a string, an int, a bool, a map[string]string, a type
// of this package, an encoding.TextUnmarshaler, or a slice of or pointer to one
// of those.
package option

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"readygate/gate"
)

// A Spec is a pointer to a kind's struct: its options, and the probe that they make.
type Spec interface {
	gate.Probe
	// Validate is called once, after the options are set. It does no I/O.
	Validate() error
}

// A Subjecter is a Spec whose default id does not come from its main option.
type Subjecter interface {
	// Subject returns the text that follows "kind:" in the id.
	Subject() string
}

// A StartOnlier is a Spec whose options can imply start_only.
type StartOnlier interface {
	StartOnly() bool
}

// A OneOffer is a Spec that behaves otherwise when it comes from a flag.
type OneOffer interface {
	SetOneOff()
}

// A Kind is a kind of check.
type Kind struct {
	Name gate.Kind
	Doc  string
	// New returns the kind's struct with its defaults set.
	New func() Spec
}

// An Error is a fault in one option.
type Error struct {
	Key string
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an error for Validate that is reported at the line of the option key.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

// A Field describes one option of a struct.
type Field struct {
	Key   string
	Doc   string
	Enum  []string // the only values allowed, if there are any
	Type  reflect.Type
	Index []int // for reflect.Value.FieldByIndex
}

// Fields lists the options of a struct type, or of a pointer to one, the main option first.
func Fields(t reflect.Type) []Field {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var fields []Field
	for i := range t.NumField() {
		f := t.Field(i)
		if key := f.Tag.Get("key"); key != "" {
			field := Field{Key: key, Doc: f.Tag.Get("doc"), Type: f.Type, Index: []int{i}}
			if enum := f.Tag.Get("enum"); enum != "" {
				field.Enum = strings.Split(enum, ",")
			}
			fields = append(fields, field)
		} else if f.Anonymous && f.Type.Kind() == reflect.Struct {
			for _, inner := range Fields(f.Type) {
				inner.Index = slices.Concat([]int{i}, inner.Index)
				fields = append(fields, inner)
			}
		}
	}
	return fields
}

// Fields lists the kind's options, the main one first.
func (k Kind) Fields() []Field { return Fields(reflect.TypeOf(k.New())) }
