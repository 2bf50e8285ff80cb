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
// of this package, an encoding.TextUnmarshaler that is no slice, or a slice of
// or pointer to one of those. Three more tags state rules:
//
//	required:"/run/done"  the option must be set; the text is an example for the message
//	needs:"cert"          if it is set, that option must be too
//	excludes:"ca,cert"    if it is set, none of those may be
package option

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"readygate/gate"
)

// A Validator is a kind with rules that tags cannot state, or with options to prepare for its runs.
type Validator interface {
	// Validate is called once, after the options are set and the tags' rules are met. It does no I/O.
	Validate() error
}

// A OneOffer is a kind that behaves otherwise when it comes from a flag.
type OneOffer interface {
	SetOneOff()
}

// A Kind is a kind of check.
type Kind struct {
	Name gate.Kind
	Doc  string
	// New returns a pointer to the kind's struct, with its defaults set.
	New func() gate.Probe
}

// An Error is a fault in one option.
type Error struct {
	error
	Key string
}

// Errorf returns an error for Validate that is reported at the line of the option key.
func Errorf(key, format string, args ...any) error {
	return &Error{fmt.Errorf(format, args...), key}
}

// A Field is one option of one struct.
type Field struct {
	Key   string
	Enum  []string // the only values allowed, if there are any
	Tag   reflect.StructTag
	Value reflect.Value
	index []int // of Value in its struct
}

// Fields lists the options of the structs that targets point to, the main option first.
func Fields(targets ...any) (fields []Field) {
	for _, target := range targets {
		v := reflect.ValueOf(target).Elem()
		for _, f := range declaredBy(v.Type()) {
			f.Value = v.FieldByIndex(f.index)
			fields = append(fields, f)
		}
	}
	return fields
}

// declared keeps what declaredBy has found for each type, since reflection is slow.
var declared sync.Map

// declaredBy lists the options of a struct type, without values.
func declaredBy(t reflect.Type) (fields []Field) {
	if known, ok := declared.Load(t); ok {
		return known.([]Field)
	}
	for _, f := range reflect.VisibleFields(t) {
		if key := f.Tag.Get("key"); key != "" {
			enum := strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
			fields = append(fields, Field{Key: key, Enum: enum, Tag: f.Tag, index: f.Index})
		}
	}
	declared.Store(t, fields)
	return fields
}

// Validate applies the rules in a struct's tags, and then its own.
func Validate(options any) error {
	fields := Fields(options)
	isSet := func(key string) bool {
		return slices.ContainsFunc(fields, func(f Field) bool { return f.Key == key && !f.Value.IsZero() })
	}
	for _, f := range fields {
		example, needs, excludes := f.Tag.Get("required"), f.Tag.Get("needs"), strings.Split(f.Tag.Get("excludes"), ",")
		switch set, clash := isSet(f.Key), slices.IndexFunc(excludes, isSet); {
		case !set && example != "":
			return Errorf(f.Key, "%s is required, such as %s", f.Key, example)
		case set && needs != "" && !isSet(needs):
			return Errorf(f.Key, "%s needs %s", f.Key, needs)
		case set && clash >= 0:
			return Errorf(f.Key, "%s cannot go with %s; give only one of them", f.Key, excludes[clash])
		}
	}
	if own, ok := options.(Validator); ok {
		return own.Validate()
	}
	return nil
}
