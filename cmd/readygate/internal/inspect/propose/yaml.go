package propose

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"readygate/gate"
	"readygate/gate/textfile"
)

// yaml writes the option, with each value as write makes it.
func (o setting) yaml(write func(string) string) string {
	values := slices.Clone(o.values)
	for i := range values {
		if o.form != asYAML {
			values[i] = write(values[i])
		}
	}
	if len(values) == 1 && !o.isList {
		return o.key + ": " + values[0]
	}
	return o.key + ": [" + strings.Join(values, ", ") + "]"
}

// scalar writes text so that neither YAML nor ${...} changes it.
func scalar(text string) string {
	isPlain := strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == ""
	if isPlain && text != "" && (text[0] == '/' || 'a' <= text[0] && text[0] <= 'z') && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "$", "$$"))
}

func list[T ~string](key string, items []T) string {
	o := setting{key: key, isList: true}
	for _, item := range items {
		o.values = append(o.values, string(item))
	}
	return o.yaml(scalar)
}

const lineWidth = 100

type writer struct {
	strings.Builder
	// hostname finds the node's name as a word of a path's last part, or of a host. It may be nil.
	hostname *regexp.Regexp
	observe  bool
}

func hostnamePattern(root string) *regexp.Regexp {
	name, _ := textfile.Hostname(root) // an image may have none yet
	// A word such as "etcd" or "localhost" may be in a path by chance.
	if !strings.ContainsAny(name, "0123456789") || gate.Printable(name) != name || strings.Trim(name, "0123456789.") == "" {
		return nil
	}
	return regexp.MustCompile(`^(|.*[-_./])` + regexp.QuoteMeta(name) + `(|[-_.:][^/]*)$`)
}

func (w *writer) value(form form, text string) string {
	if w.hostname != nil && form != asText {
		if parts := w.hostname.FindStringSubmatch(text); parts != nil {
			escape := strings.NewReplacer("$", "$$").Replace
			return strconv.Quote(escape(parts[1]) + "${HOSTNAME}" + escape(parts[2]))
		}
	}
	return scalar(text)
}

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

// YAML returns the config. With observe, its holds are not enforced.
func (p *Proposal) YAML(observe bool) []byte {
	w := writer{hostname: hostnamePattern(p.node.Root), observe: observe}
	w.comment(0, "", "Proposed by `readygate init`. Read it and save it as /etc/readygate/config.yaml.")
	w.comment(0, "", "Then run `readygate validate` and `readygate units sync`.")
	w.comment(0, "", "To start something in spite of a closed gate: `readygate bypass GATE`.")
	if p.node.Root != "" {
		w.comment(0, "", "Paths are as the node will see them when it boots from "+p.node.Root+".")
	}
	for _, block := range []struct {
		title string
		items []string
	}{{"Found:", p.found}, {"Could not work out:", p.Gaps}, {"Warnings:", p.Warnings}} {
		if len(block.items) > 0 {
			w.line(0, "#\n# %s", block.title)
		}
		for _, item := range block.items {
			w.comment(0, " -", item)
		}
	}
	if p.cluster.etcd != "" {
		w.line(0, "\n# For `readygate guard` and `readygate status --cluster`.\ncluster:\n  etcd: %s", p.cluster.etcd)
		if p.cluster.apiserver != "" {
			w.line(2, "apiserver: %s", p.cluster.apiserver)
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
		w.line(4, "%s", list("needs", d.needs))
	}
	if d.providedBy != "" {
		w.line(4, "provided_by: %s", scalar(string(d.providedBy)))
	}
	if d.stableFor != "" {
		w.line(4, "stable_for: %s", d.stableFor)
	}
	w.line(4, "checks:")
	for _, c := range d.checks {
		w.check(c)
	}
	if len(d.holds) > 0 {
		w.line(4, "%s", list("holds", d.holds))
		if w.observe {
			w.line(4, "enforce: false")
		}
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
		pairs[i] = o.yaml(func(text string) string { return w.value(o.form, text) })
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
	}
	if c.advisory {
		w.line(8, "advisory: true")
	}
}
