package propose

import (
	"slices"

	"readygate/gate"
)

// A draft is a gate as it will be written.
type draft struct {
	name       gate.Name
	comment    string
	needs      []gate.Name
	stableFor  string
	providedBy gate.Unit
	checks     []check
	holds      []gate.Unit
	until      gate.Name // of one_at_a_time
}

// add adds a check, unless the gate has it.
func (d *draft) add(c check) {
	same := func(a, b setting) bool { return a.key == b.key && slices.Equal(a.values, b.values) }
	if !slices.ContainsFunc(d.checks, func(o check) bool { return o.kind == c.kind && slices.EqualFunc(o.options, c.options, same) }) {
		d.checks = append(d.checks, c)
	}
}

type check struct {
	comment  string
	kind     gate.Kind
	options  []setting
	id       string
	advisory bool
}

func newCheck(kind gate.Kind, options ...setting) check { return check{kind: kind}.with(options...) }

// with adds the options that have a value.
func (c check) with(options ...setting) check {
	c.options = slices.DeleteFunc(slices.Concat(c.options, options), func(o setting) bool { return len(o.values) == 0 || o.values[0] == "" })
	return c
}

// files returns the paths among the options.
func (c check) files() (files []string) {
	for _, o := range c.options {
		if o.form == asPath {
			files = append(files, o.values...)
		}
	}
	return files
}

// A setting is an option of a check.
type setting struct {
	key    string
	values []string
	form   form
	isList bool // even with one value
}

// A form says how a value is written.
type form int

const (
	asText form = iota
	asPath      // in which the node's name becomes ${HOSTNAME}
	asOwn       // a name or URL of this node's, in which it does too
	asYAML
)

func text(key string, values ...string) setting { return setting{key: key, values: values} }
func paths(key string, values ...string) setting {
	return setting{key: key, values: values, form: asPath}
}
func own(key string, values ...string) setting { return setting{key: key, values: values, form: asOwn} }
func literal(key, value string) setting {
	return setting{key: key, values: []string{value}, form: asYAML}
}
