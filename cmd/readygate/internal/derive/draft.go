package derive

import (
	"reflect"
	"slices"

	"readygate/gate"
)

// A draft is a gate as it will be written.
type draft struct {
	name       gate.Name
	comment    string
	absent     string // why it has no checks
	needs      []gate.Name
	stableFor  string
	providedBy gate.Unit
	checks     []*check
	holds      []gate.Unit
	until      gate.Name // of one_at_a_time
}

// add returns a new check, and adds it unless the gate has one like it. from is the file and the flags that it follows from.
func (d *draft) add(from string, kind gate.Kind, options ...setting) *check {
	c := &check{from: from, kind: kind, options: slices.DeleteFunc(slices.Clone(options), setting.empty)}
	if !slices.ContainsFunc(d.checks, func(o *check) bool { return o.kind == kind && reflect.DeepEqual(o.options, c.options) }) {
		d.checks = append(d.checks, c)
	}
	return c
}

// binds reports whether something that a config can say could close the gate.
func (d *draft) binds() bool {
	return slices.ContainsFunc(d.checks, func(c *check) bool { return !c.advisory && c.kind != fails })
}

// fails is the kind of check for a fault in the declaration itself.
const fails gate.Kind = "fails"

type check struct {
	kind              gate.Kind
	options           []setting
	id, from, comment string
	advisory          bool
	inside            []string // of a check that fails: the file, as the program names it
}

// reportAs makes the check an advisory one.
func (c *check) reportAs(id string) *check {
	c.id, c.advisory = id, true
	return c
}

// files returns the paths among the options.
func (c *check) files() []string {
	files := c.inside
	for _, o := range c.options {
		if o.isPath() {
			files = append(files, o.values...)
		}
	}
	return files
}

// A setting is a key of a check or a gate. An empty one is not written.
type setting struct {
	key    string
	values []string
}

func set[T ~string](key string, values ...T) setting {
	s := setting{key: key}
	for _, value := range values {
		s.values = append(s.values, string(value))
	}
	return s
}

func (s setting) empty() bool { return len(s.values) == 0 || s.values[0] == "" }

// isPath reports whether an option names files, in whatever kind of check.
func (s setting) isPath() bool {
	return slices.Contains([]string{"path", "ca", "cert", "key", "public", "private", "kubeconfig", "socket", "wal_dir"}, s.key)
}
