package derive

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
)

// config returns the gates as a config's mapping. An explicit one is for people,
// and has none of what only a derived config may have.
func (p *plane) config(explicit bool) *yaml.Node {
	root, gates := mapping(), mapping()
	if p.cluster.etcd != "" {
		cluster := mapping(set("etcd", p.cluster.etcd), set("apiserver", p.cluster.apiserver))
		put(root, "cluster", cluster).HeadComment = "For `readygate guard` and `readygate status --cluster`."
	}
	put(root, "gates", gates)
	for _, d := range p.drafts {
		if !explicit || d.binds() {
			put(gates, string(d.name), d.node(p.Observe, explicit)).HeadComment = comment(d.comment)
		}
	}
	return root
}

func (d *draft) node(observe, explicit bool) *yaml.Node {
	n := mapping(set("absent", d.absent), set("needs", d.needs...), set("provided_by", d.providedBy), set("stable_for", d.stableFor))
	checks := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
	for _, c := range d.checks {
		if !explicit || c.kind != fails {
			checks.Content = append(checks.Content, c.node(explicit))
		}
	}
	if len(checks.Content) > 0 {
		put(n, "checks", checks)
	}
	if putAll(n, set("holds", d.holds...)); observe && len(d.holds) > 0 {
		putAll(n, set("enforce", "false"))
	}
	if d.until != "" {
		turn := mapping(set("until", d.until), set("max_turn", "2m"))
		turn.Style = yaml.FlowStyle
		put(n, "one_at_a_time", turn).HeadComment = "There are several masters: they start their apiservers in turn."
	}
	return n
}

func (c *check) node(explicit bool) *yaml.Node {
	n, options := mapping(), mapping(c.options...)
	if len(c.options) <= 3 { // more are too long for a line
		options.Style = yaml.FlowStyle
	}
	n.HeadComment = comment(c.comment)
	put(n, string(c.kind), options)
	if putAll(n, set("id", c.id)); c.advisory {
		putAll(n, set("advisory", "true"))
	}
	if !explicit {
		putAll(n, set("from", c.from))
	}
	return n
}

func mapping(settings ...setting) *yaml.Node {
	return putAll(&yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}, settings...)
}

// scalar is text that neither YAML nor ${...} changes. A config takes true and false for text where it wants text.
func scalar(text string) *yaml.Node {
	if text == "true" || text == "false" {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ReplaceAll(text, "$", "$$")}
}

// put adds an entry to a mapping, and returns its key.
func put(to *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	to.Content = append(to.Content, scalar(key), value)
	return to.Content[len(to.Content)-2]
}

// putAll adds settings to a mapping, and returns that.
func putAll(to *yaml.Node, settings ...setting) *yaml.Node {
	for _, s := range settings {
		list := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Style: yaml.FlowStyle}
		for _, value := range s.values {
			list.Content = append(list.Content, scalar(value))
		}
		switch {
		case s.empty():
		case len(s.values) > 1 || slices.Contains([]string{"needs", "holds", "endpoints"}, s.key):
			put(to, s.key, list)
		default:
			put(to, s.key, list.Content[0])
		}
	}
	return to
}

// comment gives each sentence a line.
func comment(text string) string { return strings.ReplaceAll(gate.Printable(text), ". ", ".\n") }
