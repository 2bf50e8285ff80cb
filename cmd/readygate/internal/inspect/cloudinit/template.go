package cloudinit

import (
	"fmt"
	"strings"
)

// Placeholder stands for a Jinja expression. It is a plain word in both YAML and shell.
const Placeholder = "__jinja__"

// mergeTemplate is mergeConfig for what blankTemplate has made.
func (r *reader) mergeTemplate(p part) error {
	if r.mergeConfig(p) == nil {
		return nil
	}
	// An expression on a line of its own may stand for whole keys or steps.
	lines := strings.Split(p.text, "\n")
	for i, line := range lines {
		if strings.TrimSpace(line) == Placeholder {
			lines[i] = ""
		}
	}
	p.text = strings.Join(lines, "\n")
	if err := r.mergeConfig(p); err != nil {
		return fmt.Errorf("this Jinja template cannot be read without its data, so check the output of `cloud-init devel render`: %w", err)
	}
	return nil
}

// blankTemplate reads a Jinja template without its data: every branch is taken
// once, and the value of an expression is unknown. Lines stay where they are.
func blankTemplate(text string) string {
	if kindOf(text) == template {
		header, _, _ := strings.Cut(strings.TrimLeft(text, blank), "\n")
		text = strings.Replace(text, header, "", 1)
	}
	var b strings.Builder
	closers := map[byte]string{'{': "}}", '%': "%}", '#': "#}"}
	for {
		i := strings.IndexByte(text, '{')
		if i < 0 || i+1 == len(text) {
			return b.String() + text
		}
		opener := text[i+1]
		tag, rest, closed := strings.Cut(text[i+2:], closers[opener])
		if closers[opener] == "" || !closed {
			delete(closers, opener) // no later one is closed either
			b.WriteString(text[:i+1])
			text = text[i+1:]
			continue
		}
		if b.WriteString(text[:i]); opener == '{' {
			b.WriteString(Placeholder)
		}
		b.WriteString(strings.Repeat("\n", strings.Count(tag, "\n")))
		text = rest
	}
}
