package cli

import (
	"fmt"
	"io"
	"strings"

	"readygate/cmd/readygate/internal/cmdline"

	"github.com/spf13/pflag"
)

const (
	tagline   = "hold units and commands until a node's preconditions hold"
	helpWidth = 100
	about     = `A check observes one thing. A gate is a named set of checks, and is open while
all of them pass. A gate holds units in ExecStartPre= and releases them when it
opens. A wait that times out never passes silently.`
)

func helpCommand() command {
	return command{
		name: "help", args: "[COMMAND]",
		summary:  "Show help",
		examples: "readygate help wait\nreadygate help --man | man -l -",
		define: func(flags *pflag.FlagSet) action {
			man := flags.Bool("man", false, "print the man page")
			markdown := flags.Bool("markdown", false, "print the command reference in Markdown")
			return func(a *app, args []string) error {
				switch {
				case *man:
					writeMan(a.stdout)
				case *markdown:
					writeMarkdown(a.stdout)
				case len(args) == 0:
					writeOverview(a.stdout)
				default:
					cmd, err := findCommand(args[0])
					if err != nil {
						return err
					}
					cmd.writeHelp(a.stdout)
				}
				return nil
			}
		},
	}
}

func pathFlags() *pflag.FlagSet {
	flags := cmdline.NewFlagSet("")
	cmdline.DefinePaths(flags)
	return flags
}

func writeOverview(w io.Writer) {
	fmt.Fprintf(w, "readygate: %s\n\n%s\n\nUsage: readygate COMMAND [FLAGS]\n\nCommands:\n", tagline, about)
	for _, cmd := range commands() {
		fmt.Fprintf(w, "  %-11s %s\n", cmd.name, cmd.summary)
	}
	fmt.Fprintf(w, "\nExamples:\n%s\n\nExit codes:\n%s\n\nFor more: readygate COMMAND --help\n", indent(
		"readygate init > /etc/readygate/config.yaml && readygate units sync\n"+
			"readygate wait --file /run/provision.done --timeout 20m || exit\nreadygate status"), indent(exitCodeHelp))
}

func (c command) usage() string { return strings.TrimSpace("readygate " + c.name + " " + c.args) }

func (c command) writeHelp(w io.Writer) {
	fmt.Fprintf(w, "%s\n\nUsage: %s\n", c.summary, c.usage())
	if c.details != "" {
		fmt.Fprintf(w, "\n%s\n", c.details)
	}
	fmt.Fprintf(w, "\nExamples:\n%s\n", indent(c.examples))
	if flags, _ := c.flagSet(); flags.HasFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", flagTable(flags))
	}
	fmt.Fprintf(w, "\nFlags of every command:\n%s", flagTable(pathFlags()))
}

// flagTable lists flags as the man page does, in two columns.
func flagTable(flags *pflag.FlagSet) string {
	docs, column := describeFlags(flags), 0
	for _, f := range docs {
		column = max(column, len(f.String())+4)
	}
	var table strings.Builder
	for _, f := range docs {
		line := fmt.Sprintf("%-*s", column, "  "+f.String())
		for word := range strings.FieldsSeq(f.text) {
			if len(line)+1+len(word) > helpWidth {
				fmt.Fprintln(&table, line)
				line = strings.Repeat(" ", column)
			}
			line += " " + word
		}
		fmt.Fprintln(&table, line)
	}
	return table.String()
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// A flagDoc is a flag as the man page, the reference and completion show it.
type flagDoc struct {
	name, value, text string
}

func (f flagDoc) String() string { return strings.TrimSpace("--" + f.name + " " + f.value) }

func describeFlags(flags *pflag.FlagSet) []flagDoc {
	var docs []flagDoc
	flags.VisitAll(func(f *pflag.Flag) {
		value, text := pflag.UnquoteUsage(f)
		if f.Value.Type() == "string" && f.DefValue != "" {
			text += " (default " + f.DefValue + ")"
		}
		if f.Shorthand != "" {
			text += "; also -" + f.Shorthand
		}
		docs = append(docs, flagDoc{name: f.Name, value: value, text: text})
	})
	return docs
}

func (c command) flagDocs() []flagDoc {
	flags, _ := c.flagSet()
	return describeFlags(flags)
}
