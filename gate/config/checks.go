package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// checks reads a gate's list of checks.
func (d *decoder) checks(g *draft, n *yaml.Node) {
	for _, member := range items(n) {
		if d.size.checks++; d.size.checks > maxChecks {
			d.giveUp(member.Line, "more than the limit of %d checks", maxChecks)
			break
		}
		if kind, head, beside, ok := d.splitCheck(member); ok {
			d.subject = fmt.Sprintf("%s, %s check", subjectOf(g.Name), kind.Name)
			d.check(g, kind, head, beside)
			d.subject = subjectOf(g.Name)
		}
	}
	makeIDsUnique(g.Checks, g.writtenIDs)
}

func (l Loader) findKind(name string) (option.Kind, bool) {
	for _, kind := range l.Kinds {
		if sameKey(string(kind.Name), name) {
			return kind, true
		}
	}
	return option.Kind{}, false
}

// splitCheck finds the entry that names a check's kind, and those beside it.
func (d *decoder) splitCheck(n *yaml.Node) (kind option.Kind, head entry, beside []entry, ok bool) {
	if n.Kind == yaml.MappingNode {
		beside = d.entries(n, fold)
	} else if !isNull(n) { // "- clock"
		beside = []entry{{key: n.Value, line: n.Line, value: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: n.Line}}}
	}
	for i, e := range beside {
		if kind, ok = d.findKind(e.key); ok {
			return kind, e, slices.Delete(beside, i, i+1), true
		}
	}
	if len(beside) == 0 {
		d.fail(n.Line, `the check is empty; want one such as "- file: /run/done"`)
	} else if key := fold(beside[0].key); key == "kind" || key == "type" || key == "name" {
		d.fail(n.Line, `the check names no kind; its kind is its key, as in "- file: /run/done"`)
	} else { // a key that any check may have is the least likely to be the kind
		var kinds []string
		for _, kind := range d.Kinds {
			kinds = append(kinds, string(kind.Name))
		}
		d.unknown(beside[max(0, slices.IndexFunc(beside, func(e entry) bool { return !hasKey(&CheckKeys{}, e.key) }))], "kind of check", kinds)
	}
	return kind, head, nil, false
}

// check adds a check to g, if its options are valid. The keys of CheckKeys may be beside
// its kind or among its options, which is the only place that a flag has.
func (d *decoder) check(g *draft, kind option.Kind, head entry, beside []entry) {
	before := d.failures
	d.opaque, d.vars.inCheck = nil, secrets{}
	spec, keys, given := kind.New(), CheckKeys{}, entrySet{}
	from := d.takeDerived(&beside, "from")
	for _, e := range beside {
		if hasKey(spec, e.key) {
			d.fail(e.line, `%s is an option of %q, so it goes inside it: indent it further, or put "- " before it if it is another check`, option.Quote(e.key), kind.Name)
			return
		}
	}
	d.setFields(given, "key", beside, &keys)
	if !isNull(head.value) {
		d.setMapping(given, "option", head, spec, &keys)
	}
	if kind.Name == "etcd" && d.plane != nil && d.plane.EtcdPrefix != "" && !given.has("prefix") {
		d.setFields(given, "option", []entry{textEntry("prefix", strings.ReplaceAll(d.plane.EtcdPrefix, "$", "$$"), head.line)}, spec)
	}
	if d.failures > before {
		return
	}

	check := gate.Check{
		Kind: kind.Name, Probe: spec, Source: d.position(head.line), From: from,
		Advisory: keys.Advisory, StartOnly: keys.StartOnly,
		Interval: time.Duration(keys.Interval), Timeout: time.Duration(keys.Timeout),
	}
	// Taken first, since Validate may move options into run state.
	check.Fingerprint = fingerprint(check, d.opaque)
	if !d.oneOff { // a one-off runs in its caller's folder and environment, so it answers for no gate's check
		check.Fingerprint = "gate-" + check.Fingerprint
	}
	if len(d.vars.inCheck) > 0 {
		check.Redact = d.vars.inCheck.redact
		check.Fingerprint += "-secret" // a check that spells the value out would show it
	}
	if !d.validate(spec, head.line, given) {
		return
	}
	if gate.TraitsOf(spec).StartOnly {
		if given.has("start_only") && !keys.StartOnly {
			d.fail(given["start_only"].line, "start_only cannot be false here: the started service itself makes this check fail")
		}
		check.StartOnly = true
	}
	if check.ID = d.defaultID(check); keys.ID != "" {
		check.ID = d.claimID(g, keys.ID, given["id"].line)
	}
	g.Checks = append(g.Checks, check)
}

// validate reports a broken rule, at its option's line if it names one.
func (d *decoder) validate(options any, line int, given entrySet) (ok bool) {
	err := option.Validate(options)
	if fault, ok := errors.AsType[*option.Error](err); ok {
		line = cmp.Or(given[fault.Key].line, line)
		if !strings.HasPrefix(err.Error(), fault.Key+" ") {
			err = fmt.Errorf("%s: %w", fault.Key, err)
		}
	}
	if err != nil {
		d.fail(line, "%v", err)
	}
	return err == nil
}
