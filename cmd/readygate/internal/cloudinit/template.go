package cloudinit

import (
	"regexp"
	"strings"
)

// Placeholder stands for a Jinja expression. It is a plain word in both YAML and shell.
const Placeholder = "__jinja__"

// blankTemplate reads a Jinja template without its data: every branch is taken
// once, and the value of an expression is unknown. Lines stay where they are.
func blankTemplate(text string) string {
	tags := regexp.MustCompile(`(?is)\A\s*## template: jinja[^\n]*|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)
	text = tags.ReplaceAllStringFunc(text, func(tag string) string {
		lineEnds := strings.Repeat("\n", strings.Count(tag, "\n"))
		if strings.HasPrefix(tag, "{{") {
			return Placeholder + lineEnds
		}
		return lineEnds
	})
	// An expression on a line of its own may stand for whole keys or steps.
	return regexp.MustCompile(`(?m)^[ \t]*`+Placeholder+`[ \t]*$`).ReplaceAllString(text, "")
}
