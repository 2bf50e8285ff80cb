package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
)

const (
	tagline   = "hold units, pods and commands until a node's preconditions hold"
	helpWidth = 100
	about     = `A check observes one thing. A gate is a named set of checks, and is open while
all of them pass. A gate holds units and static pods, and releases them when it
opens. A wait that times out never passes silently.`
	firstSteps = `readygate init > /etc/readygate/config.yaml && readygate units sync
readygate wait --file /run/provision.done --timeout 20m || exit
readygate status`
)

func helpCommand(a *app, flags *pflag.FlagSet) command {
	man := flags.Bool("man", false, "print the man page")
	markdown := flags.Bool("markdown", false, "print the command reference in Markdown")
	return command{
		args:     "[COMMAND]",
		summary:  "Show help",
		examples: "readygate help wait\nreadygate help --man | man -l -",
		run: func(args []string) error {
			switch {
			case *man:
				return a.printf("%s", manPage())
			case *markdown:
				return a.printf("%s", commandReference())
			case len(args) == 0:
				return a.printf("%s", overview())
			}
			return a.help(args[0])
		},
	}
}

func pathFlags() *pflag.FlagSet {
	flags := cmdline.NewFlagSet("")
	cmdline.DefinePaths(flags)
	return flags
}

func overview() string {
	list := ""
	for _, v := range verbs() {
		list += fmt.Sprintf("  %-11s %s\n", v.name, v.bind(new(app)).summary)
	}
	return fmt.Sprintf("readygate: %s\n\n%s\n\nUsage: readygate COMMAND [FLAGS]\n\nCommands:\n%s\nExamples:\n%s\n\nExit codes:\n%s\n\nFor more: readygate COMMAND --help\n",
		tagline, about, list, indent(firstSteps), indent(exitCodeHelp))
}

func (c command) usage() string { return strings.TrimSpace("readygate " + c.name + " " + c.args) }

func (c command) description() string { return strings.TrimSpace(c.summary + ".\n\n" + c.details) }

func (a *app) help(name string) error {
	cmd, err := a.findCommand(name)
	if err != nil {
		return err
	}
	cmdline.DefinePaths(cmd.flags)
	const noise = "[=true|false]" // which pflag puts after every switch
	table := strings.ReplaceAll(cmd.flags.FlagUsagesWrapped(helpWidth), noise, strings.Repeat(" ", len(noise)))
	return a.printf("Usage: %s\n\n%s\n\nExamples:\n%s\n\nFlags:\n%s", cmd.usage(), cmd.description(), indent(cmd.examples), table)
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// flagHelp returns a flag as it is written, such as "--root DIR", and what it means.
func flagHelp(f *pflag.Flag) (flag, text string) {
	value, text := pflag.UnquoteUsage(f)
	if f.Value.Type() == "string" && f.DefValue != "" {
		text += " (default " + f.DefValue + ")"
	}
	if f.Shorthand != "" {
		text += "; also -" + f.Shorthand
	}
	return strings.TrimSpace("--" + f.Name + " " + value), text
}

// roff makes text safe to put in a man page.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "\n\n", "\n.PP\n", "\n.", "\n\\&.").Replace(text)
}

func manPage() string {
	page := fmt.Sprintf(".TH READYGATE 1 \"\" \"readygate %s\"\n.nh\n.ad l\n.SH NAME\nreadygate \\- %s\n", roff(versionText()), roff(tagline))
	flag := func(f *pflag.Flag) {
		name, text := flagHelp(f)
		page += fmt.Sprintf(".TP\n.B %s\n%s\n", roff(name), roff(text))
	}
	verbatim := func(text string) string { return ".PP\n.RS 4\n.nf\n" + roff(text) + "\n.fi\n.RE\n" }

	page += fmt.Sprintf(".SH SYNOPSIS\n.B readygate\nCOMMAND [FLAGS]\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", roff(about))
	for _, v := range verbs() {
		cmd := v.bind(new(app))
		page += fmt.Sprintf(".SS %s\n%s\n%s", roff(cmd.usage()), roff(cmd.description()), verbatim(cmd.examples))
		cmd.flags.VisitAll(flag)
	}
	page += ".SH FLAGS OF EVERY COMMAND\n"
	pathFlags().VisitAll(flag)
	return page + ".SH EXIT STATUS\n" + verbatim(exitCodeHelp) + ".SH SEE ALSO\n.BR systemd.service (5),\n.BR systemctl (1)\n"
}

// commandReference leaves the examples to --help, and the kinds of check to their own pages.
func commandReference() string {
	described := map[string]bool{}
	list := func(flags *pflag.FlagSet) (items string) {
		var checks []string
		flags.VisitAll(func(f *pflag.Flag) {
			if flag, text := flagHelp(f); strings.HasSuffix(flag, " CHECK") {
				checks = append(checks, "`--"+f.Name+"`")
			} else if items += "\n- `" + flag + "`"; !described[flag+text] {
				described[flag+text] = true
				items += ": " + strings.ReplaceAll(text, "*", `\*`)
			}
		})
		if checks != nil {
			items += "\n- " + strings.Join(checks, ", ") + ": a one-off check of a [file](checks.md), a [server](network-checks.md) or the [machine](machine-checks.md)"
		}
		return items
	}
	page := "# Commands\n\nThis page is the output of `readygate help --markdown`. A flag is described where it first appears. Each command's `--help` and the man page say more, with examples.\n"
	page += fmt.Sprintf("\n## Flags of every command\n%s\n\n## Exit codes\n\n```text\n%s\n```\n", list(pathFlags()), exitCodeHelp)
	for _, v := range verbs() {
		cmd := v.bind(new(app))
		page += strings.TrimSuffix(fmt.Sprintf("\n## %s\n\n`%s`\n\n%s.\n%s", cmd.name, cmd.usage(), cmd.summary, list(cmd.flags)), "\n") + "\n"
	}
	return page
}
