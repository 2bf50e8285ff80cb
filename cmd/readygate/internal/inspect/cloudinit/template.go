package cloudinit

import (
	"fmt"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
)

// placeholder stands for a Jinja expression. It is a plain word in both YAML and shell.
const placeholder = "__jinja__"

// parseTemplate reads a Jinja template without its data: every branch is
// taken once, and the value of an expression is unknown.
func parseTemplate(text string, outermost bool) ([]Script, error) {
	text = blankJinja(text)
	scripts, err := parseText(text, outermost)
	if err != nil {
		// An expression on a line of its own may stand for whole keys or steps.
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			if strings.TrimSpace(line) == placeholder {
				lines[i] = ""
			}
		}
		if scripts, err = parseText(strings.Join(lines, "\n"), outermost); err != nil {
			return nil, fmt.Errorf("this Jinja template cannot be read without its data, so check the output of `cloud-init devel render`: %w", err)
		}
	}
	for _, script := range scripts {
		for _, c := range script.Commands {
			for i, arg := range c.Argv {
				c.Argv[i] = strings.ReplaceAll(arg, placeholder, shell.Unknown)
			}
		}
	}
	return scripts, nil
}

// blankJinja takes the tags out of text, and keeps its lines where they are.
func blankJinja(text string) string {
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
			b.WriteString(placeholder)
		}
		b.WriteString(strings.Repeat("\n", strings.Count(tag, "\n")))
		text = rest
	}
}
