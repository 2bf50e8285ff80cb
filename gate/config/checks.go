package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

func (d *decoder) checkList(n *yaml.Node) []gate.Check {
	gateSubject := d.subject
	var checks []draftCheck
	for _, member := range items(n) {
		if d.checks++; d.checks > maxChecks {
			if d.checks == maxChecks+1 {
				d.fail(member, "more than the limit of %d checks", maxChecks)
			}
			d.errs.count++
			break
		}
		if kind, head, beside, ok := d.findKind(member); ok {
			d.subject = fmt.Sprintf("%s, %s check", gateSubject, kind.Name)
			if check, ok := d.check(kind, head, beside); ok {
				checks = append(checks, check)
			}
			d.subject = gateSubject
		}
	}
	return d.identify(checks)
}

// findKind splits a check into the entry that names its kind and those beside it.
func (d *decoder) findKind(n *yaml.Node) (kind knownKind, head entry, beside []entry, ok bool) {
	var entries []entry
	if n.Kind == yaml.MappingNode {
		entries = d.entries(n, fold)
	} else if !isNull(n) { // "- clock"
		entries = []entry{{key: n.Value, line: n.Line, value: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: n.Line}}}
	}
	for _, e := range entries {
		other, isKind := d.kinds[fold(e.key)]
		if !isKind {
			beside = append(beside, e)
		} else if !ok {
			kind, head, ok = other, e, true
		} else if _, isOption := findField(kind.fields, e.key); isOption {
			d.failAt(e.line, `%q is beside %q: indent it further if it is an option, or put "- " before it if it is another check`, other.Name, kind.Name)
			return kind, head, nil, false
		} else {
			d.failAt(e.line, `a check has one kind, but this has %q and %q; put "- " before each`, kind.Name, other.Name)
			return kind, head, nil, false
		}
	}
	if !ok {
		d.noKind(n, beside)
	}
	return kind, head, beside, ok
}

func (d *decoder) noKind(n *yaml.Node, entries []entry) {
	checkFields := fieldsOf[CheckKeys]()
	for _, e := range entries {
		if _, ok := findField(checkFields, e.key); ok {
			continue
		}
		if _, ok := findField(fieldsOf[GateKeys](), e.key); ok {
			d.failAt(e.line, `%s is a key of the gate; indent it like "checks:", with no "-"`, option.Quote(e.key))
		} else if key := fold(e.key); key == "kind" || key == "type" || key == "name" {
			d.failAt(e.line, `the check names no kind; its kind is its key, as in "- file: /run/done"`)
		} else {
			d.unknown(e, "kind of check", d.kindNames)
		}
		return
	}
	if len(entries) > 0 {
		d.fail(n, `the check names no kind; if %s belongs to the check above, remove the "-" before it`, option.Quote(entries[0].key))
	} else {
		d.fail(n, `the check is empty; want one such as "- file: /run/done"`)
	}
}

// A draftCheck is a check whose id may yet need a suffix.
type draftCheck struct {
	gate.Check
	explicitID bool
}

// check decodes and validates one check. The keys of CheckKeys may be beside
// its kind or among its options, which is the only place that a flag has.
func (d *decoder) check(kind knownKind, head entry, beside []entry) (draftCheck, bool) {
	before := d.errs.count
	d.opaque = nil
	spec, checkFields := kind.New(), fieldsOf[CheckKeys]()
	lines := map[string]int{}

	var options []entry
	if head.value.Kind == yaml.MappingNode {
		options = d.entries(head.value, fold)
	} else if !isNull(head.value) {
		options = []entry{{key: kind.fields[0].Key, line: head.line, value: head.value}}
	}
	for _, e := range options {
		if field, ok := findField(kind.fields, e.key); ok {
			lines[field.Key] = e.line
			d.setField(spec, field, e.value)
		} else if _, ok := findField(checkFields, e.key); ok {
			beside = append(beside, e)
		} else {
			d.unknown(e, "option", keysOf(kind.fields, checkFields))
		}
	}
	keys, keyLines := d.checkKeys(kind, beside)
	if d.errs.count > before {
		return draftCheck{}, false
	}

	check := draftCheck{explicitID: keys.ID != "", Check: gate.Check{
		ID: gate.CheckID(keys.ID), Kind: kind.Name, Probe: spec, Source: d.position(head.line),
		Advisory: keys.Advisory, StartOnly: keys.StartOnly,
		Interval: time.Duration(keys.Interval), Timeout: time.Duration(keys.Timeout),
	}}
	// Taken first, since Validate may move options into run state.
	check.Fingerprint = fingerprint(check.Check, kind.fields, d.opaque)
	if err := spec.Validate(); err != nil {
		d.invalid(err, head.line, lines)
		return draftCheck{}, false
	}
	if flag, ok := spec.(option.OneOffer); ok && d.oneOff {
		flag.SetOneOff()
	}
	if implied, ok := spec.(option.StartOnlier); ok && implied.StartOnly() {
		if line, given := keyLines["start_only"]; given && !keys.StartOnly {
			d.failAt(line, "start_only cannot be false here: the started service itself makes this check fail")
		}
		check.StartOnly = true
	}
	if !check.explicitID {
		check.ID = d.defaultID(kind, spec)
	} else if keys.ID != cleanID(keys.ID) {
		d.failAt(keyLines["id"], "id: want one line of at most %d characters, with no space at either end", maxIDBytes)
	}
	return check, d.errs.count == before
}

func (d *decoder) checkKeys(kind knownKind, entries []entry) (keys CheckKeys, lines map[string]int) {
	fields := fieldsOf[CheckKeys]()
	lines = map[string]int{}
	for _, e := range entries {
		field, ok := findField(fields, e.key)
		_, isOption := findField(kind.fields, e.key)
		_, isGateKey := findField(fieldsOf[GateKeys](), e.key)
		switch {
		case ok && lines[field.Key] != 0:
			d.failAt(e.line, "%s is given twice; the other is at %s", field.Key, d.position(lines[field.Key]))
		case ok:
			lines[field.Key] = e.line
			d.setField(&keys, field, e.value)
		case isOption:
			keys := slices.Compact([]string{kind.fields[0].Key, e.key})
			d.failAt(e.line, `%s is an option of %q, so it goes inside it: indent it further, or write "%[2]s: {%s: ...}"`,
				option.Quote(e.key), kind.Name, strings.Join(keys, ": ..., "))
		case isGateKey:
			d.failAt(e.line, `%s is a key of the gate; indent it like "checks:"`, option.Quote(e.key))
		default:
			d.unknown(e, "key", keysOf(fields, kind.fields))
		}
	}
	return keys, lines
}

// invalid reports the errors of Validate, each at its option's line if it names one.
func (d *decoder) invalid(err error, line int, lines map[string]int) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		for _, err := range joined.Unwrap() {
			d.invalid(err, line, lines)
		}
		return
	}
	message := err.Error()
	if fault, ok := errors.AsType[*option.Error](err); ok {
		if lines[fault.Key] != 0 {
			line = lines[fault.Key]
		}
		if !slices.Contains(strings.FieldsFunc(message, isNotKeyRune), fault.Key) {
			message = fault.Key + ": " + message
		}
	}
	d.failAt(line, "%s", message)
}

func isNotKeyRune(r rune) bool { return strings.ContainsRune(` :;,"`, r) }
