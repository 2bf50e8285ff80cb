package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"readygate/gate"
	"readygate/gate/option"
)

// maxIDBytes bounds an id, which is a label's value in the metrics.
const maxIDBytes = 200

// defaultID returns a check's kind and main option, such as "file:/pki/etcd.key".
func (d *decoder) defaultID(kind knownKind, spec option.Spec) gate.CheckID {
	var subject string
	if named, ok := spec.(option.Subjecter); ok {
		subject = named.Subject()
	} else {
		subject = show(reflect.ValueOf(spec).Elem().FieldByIndex(kind.fields[0].Index))
	}
	if subject == "" {
		return gate.CheckID(kind.Name)
	}
	return gate.CheckID(cleanID(string(kind.Name) + ":" + d.redact(subject)))
}

// cleanID fits text into a check's id. Ids are labels of metrics, so this must not change.
func cleanID(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(text))
	if len(text) > maxIDBytes {
		text = strings.ToValidUTF8(text[:maxIDBytes], "") + "..."
	}
	return text
}

func show(v reflect.Value) string {
	if v.IsZero() {
		return ""
	}
	switch value := v.Addr().Interface().(type) {
	case *option.Command:
		return cmp.Or(value.Shell, strings.Join(value.Argv, " "))
	case fmt.Stringer:
		return value.String()
	}
	switch v.Kind() {
	case reflect.Pointer:
		return show(v.Elem())
	case reflect.Slice:
		members := make([]string, v.Len())
		for i := range members {
			members[i] = show(v.Index(i))
		}
		return strings.Join(members, ",")
	default:
		return fmt.Sprint(v.Interface())
	}
}

// identify makes the ids of one gate's checks unique: a second default id gets "#2", and so on.
func (d *decoder) identify(drafts []draftCheck) []gate.Check {
	taken := map[gate.CheckID]gate.Position{}
	for _, check := range drafts {
		if !check.explicitID {
			continue
		}
		if first, ok := taken[check.ID]; ok {
			d.errs.add(Error{check.Source, d.subject, fmt.Sprintf("two checks have the id %q; the first is at %s", check.ID, first)})
			continue
		}
		taken[check.ID] = check.Source
	}
	var checks []gate.Check
	uses := map[gate.CheckID]int{}
	for _, check := range drafts {
		for base, clash := check.ID, !check.explicitID; clash; {
			if uses[base]++; uses[base] > 1 {
				check.ID = gate.CheckID(fmt.Sprintf("%s#%d", base, uses[base]))
			}
			_, clash = taken[check.ID]
		}
		taken[check.ID] = check.Source
		checks = append(checks, check.Check)
	}
	return checks
}

// fingerprint is the same for two checks only if one run can answer for both.
func fingerprint(check gate.Check, fields []option.Field, opaque []string) string {
	hash := sha256.New()
	write := func(format string, args ...any) { _, _ = fmt.Fprintf(hash, format, args...) } // a hash cannot fail
	write("%s %d %d %q", check.Kind, check.Interval, cmp.Or(check.Timeout, gate.DefaultCheckTimeout), slices.Sorted(slices.Values(opaque)))
	spec := reflect.ValueOf(check.Probe).Elem()
	for _, field := range fields {
		// Leaving out what is unset keeps fingerprints when a later version adds an option.
		if v := spec.FieldByIndex(field.Index); !v.IsZero() {
			write(" %s=%s", field.Key, canonical(v))
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// canonical writes a value exactly, with no addresses and no rounding by a String method.
func canonical(v reflect.Value) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return "nil"
		}
		return canonical(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, canonical(v.Index(i)))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case reflect.Struct:
		if v.Type() != reflect.TypeFor[option.Command]() {
			return "opaque" // its text is in the fingerprint
		}
	default:
	}
	return fmt.Sprintf("%#v", v.Interface())
}
