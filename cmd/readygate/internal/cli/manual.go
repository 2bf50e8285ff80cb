package cli

import (
	"fmt"
	"io"
	"strings"

	"readygate/gate/host"
)

// roff makes text safe to put in a man page.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "\n\n", "\n.PP\n", "\n.", "\n\\&.").Replace(text)
	return `\&` + text
}

func writeMan(w io.Writer) {
	flags := func(docs []flagDoc) {
		for _, f := range docs {
			fmt.Fprintf(w, ".TP\n.B %s\n%s\n", roff(f.String()), roff(f.text))
		}
	}
	verbatim := func(text string) { fmt.Fprintf(w, ".PP\n.RS 4\n.nf\n%s\n.fi\n.RE\n", roff(text)) }

	fmt.Fprintf(w, ".TH READYGATE 1 \"\" \"readygate %s\"\n.nh\n.ad l\n.SH NAME\nreadygate \\- %s\n", roff(versionText()), roff(tagline))
	fmt.Fprintf(w, ".SH SYNOPSIS\n.B readygate\nCOMMAND [FLAGS]\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", roff(about))
	for _, cmd := range commands() {
		fmt.Fprintf(w, ".SS %s\n%s.\n", roff(cmd.usage()), roff(cmd.summary))
		if cmd.details != "" {
			fmt.Fprintf(w, ".PP\n%s\n", roff(cmd.details))
		}
		verbatim(cmd.examples)
		flags(cmd.flagDocs())
	}
	fmt.Fprintln(w, ".SH FLAGS OF EVERY COMMAND")
	flags(describeFlags(pathFlags()))
	fmt.Fprintln(w, ".SH EXIT STATUS")
	verbatim(exitCodeHelp)
	paths := host.Defaults()
	fmt.Fprintf(w, ".SH FILES\n%s\n.br\n%s\n.br\n%s\n", roff(paths.Config), roff(paths.RuntimeDir), roff(paths.StateDir))
	fmt.Fprintln(w, ".SH SEE ALSO\n.BR systemd.service (5),\n.BR systemctl (1)")
}

func writeMarkdown(w io.Writer) {
	flags := func(docs []flagDoc) {
		if len(docs) > 0 {
			fmt.Fprint(w, "\n| Flag | Meaning |\n|---|---|\n")
		}
		for _, f := range docs {
			fmt.Fprintf(w, "| `%s` | %s |\n", f, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(f.text))
		}
	}
	fmt.Fprint(w, "# Commands\n\nThis page is the output of `readygate help --markdown`.\n\n## Flags of every command\n")
	flags(describeFlags(pathFlags()))
	fmt.Fprintf(w, "\n## Exit codes\n\n```text\n%s\n```\n", exitCodeHelp)
	for _, cmd := range commands() {
		fmt.Fprintf(w, "\n## %s\n\n`%s`\n\n%s.\n", cmd.name, cmd.usage(), cmd.summary)
		if cmd.details != "" {
			fmt.Fprintf(w, "\n%s\n", cmd.details)
		}
		fmt.Fprintf(w, "\n```sh\n%s\n```\n", cmd.examples)
		flags(cmd.flagDocs())
	}
}
