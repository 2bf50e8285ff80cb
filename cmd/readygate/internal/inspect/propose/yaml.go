package propose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"readygate/gate"
)

// A draft is a gate as it will be written.
type draft struct {
	name      gate.Name
	comment   string
	needs     []gate.Name
	stableFor string
	checks    []check
	holds     []gate.Unit
	until     gate.Name // of one_at_a_time
}

type check struct {
	comment string
	kind    gate.Kind
	options []setting
	id      string // only an advisory check has one
}

// A setting's value is YAML.
type setting struct{ key, value string }

// with adds an option, unless its text is empty.
func (c check) with(key, text string) check {
	if text == "" {
		return c
	}
	return c.withYAML(key, scalar(text))
}

func (c check) withYAML(key, value string) check {
	c.options = append(slices.Clip(c.options), setting{key, value})
	return c
}

// add adds a check, unless the gate has it.
func (d *draft) add(c check) {
	if !slices.ContainsFunc(d.checks, func(o check) bool { return o.kind == c.kind && slices.Equal(o.options, c.options) }) {
		d.checks = append(d.checks, c)
	}
}

// scalar writes text so that neither YAML nor ${...} changes it.
func scalar(text string) string {
	isPlain := strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == ""
	if isPlain && text != "" && (text[0] == '/' || 'a' <= text[0] && text[0] <= 'z') && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "$", "$$"))
}

func list[T ~string](items []T) string {
	scalars := make([]string, len(items))
	for i, item := range items {
		scalars[i] = scalar(string(item))
	}
	return "[" + strings.Join(scalars, ", ") + "]"
}

const lineWidth = 100

type writer struct{ strings.Builder }

func (w *writer) line(indent int, format string, args ...any) {
	fmt.Fprintf(w, "%*s%s\n", indent, "", fmt.Sprintf(format, args...))
}

// comment wraps text. Its later lines begin under the first word after bullet.
func (w *writer) comment(indent int, bullet, text string) {
	line := "#" + bullet
	empty := len(line)
	for word := range strings.FieldsSeq(gate.Printable(text)) {
		if len(line) > empty && indent+len(line)+1+len(word) > lineWidth {
			w.line(indent, "%s", line)
			line = "#" + strings.Repeat(" ", len(bullet))
		}
		line += " " + word
	}
	if len(line) > empty {
		w.line(indent, "%s", line)
	}
}

// YAML returns the config.
func (p *Proposal) YAML() []byte {
	var w writer
	w.comment(0, "", "Proposed by `readygate init`. Read it and save it as /etc/readygate/config.yaml.")
	w.comment(0, "", "Then run `readygate validate` and `readygate units sync`.")
	if p.node.Root != "" {
		w.comment(0, "", "Paths are as the node will see them when it boots from "+p.node.Root+".")
	}
	for _, block := range []struct {
		title string
		items []string
	}{{"Found:", p.found}, {"Could not work out:", p.gaps}} {
		if len(block.items) > 0 {
			w.line(0, "#\n# %s", block.title)
		}
		for _, item := range block.items {
			w.comment(0, " -", item)
		}
	}
	w.line(0, "\ngates:")
	for i, d := range p.drafts {
		if i > 0 {
			w.line(0, "")
		}
		w.gate(d)
	}
	return []byte(w.String())
}

func (w *writer) gate(d *draft) {
	w.comment(2, "", d.comment)
	w.line(2, "%s:", d.name)
	if len(d.needs) > 0 {
		w.line(4, "needs: %s", list(d.needs))
	}
	if d.stableFor != "" {
		w.line(4, "stable_for: %s", d.stableFor)
	}
	w.line(4, "checks:")
	for _, c := range d.checks {
		w.check(c)
	}
	if len(d.holds) > 0 {
		w.line(4, "holds: %s", list(d.holds))
	}
	if d.until != "" {
		w.comment(4, "", "There are several masters: they start their apiservers in turn.")
		w.line(4, "one_at_a_time: {until: %s, max_turn: 2m}", d.until)
	}
}

func (w *writer) check(c check) {
	w.comment(6, "", c.comment)
	pairs := make([]string, len(c.options))
	for i, o := range c.options {
		pairs[i] = o.key + ": " + o.value
	}
	if flow := fmt.Sprintf("- %s: {%s}", c.kind, strings.Join(pairs, ", ")); 6+len(flow) <= lineWidth {
		w.line(6, "%s", flow)
	} else {
		w.line(6, "- %s:", c.kind)
		for _, pair := range pairs {
			w.line(10, "%s", pair)
		}
	}
	if c.id != "" {
		w.line(8, "id: %s", scalar(c.id))
		w.line(8, "advisory: true")
	}
}
