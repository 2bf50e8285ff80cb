package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

func completionCommand() command {
	return command{
		name: "completion", args: "(bash | zsh)", operands: []string{"bash", "zsh"},
		summary:  "Print a shell's completion script",
		examples: "source <(readygate completion bash)",
		define: func(*pflag.FlagSet) action {
			return func(a *app, args []string) error {
				switch strings.Join(args, " ") {
				case "bash":
					writeBashCompletion(a.stdout)
				case "zsh":
					writeZshCompletion(a.stdout)
				case "gates": // what the scripts call
					if cfg, _ := a.paths.LoadOrLastGood(); cfg != nil {
						for _, g := range cfg.Gates {
							fmt.Fprintln(a.stdout, g.Name)
						}
					}
				default:
					return usagef(`completion wants "bash" or "zsh"`)
				}
				return nil
			}
		},
	}
}

const listGates = "$(readygate completion gates 2>/dev/null)"

// words returns what may follow a command, as shell text.
func (c command) words() string {
	switch {
	case c.takesGates:
		return listGates
	case c.name == "help":
		return commandNames()
	}
	return strings.Join(c.operands, " ")
}

func commandNames() string {
	var names []string
	for _, cmd := range commands() {
		names = append(names, cmd.name)
	}
	return strings.Join(names, " ")
}

func (c command) allFlags() []flagDoc { return append(c.flagDocs(), describeFlags(pathFlags())...) }

func writeBashCompletion(w io.Writer) {
	fmt.Fprintf(w, `# bash completion for readygate
_readygate() {
    local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD-1]} flags= valued= words=
    COMPREPLY=()
    if [ "$COMP_CWORD" -eq 1 ]; then
        mapfile -t COMPREPLY < <(compgen -W "%s" -- "$cur")
        return
    fi
    case ${COMP_WORDS[1]} in
`, commandNames())
	for _, cmd := range commands() {
		var flags, valued []string
		for _, f := range cmd.allFlags() {
			if flags = append(flags, "--"+f.name); f.value != "" {
				valued = append(valued, "--"+f.name)
			}
		}
		fmt.Fprintf(w, "    %s)\n        flags=\"%s\"\n        valued=\"%s\"\n        words=\"%s\" ;;\n",
			cmd.name, strings.Join(flags, " "), strings.Join(valued, " "), cmd.words())
	}
	fmt.Fprint(w, `    esac
    # With no reply, bash completes file names.
    [[ " $valued " == *" $prev "* || " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]] && return
    [[ $cur == -* ]] && words=$flags
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur")
}
complete -o default -F _readygate readygate
`)
}

func writeZshCompletion(w io.Writer) {
	quote := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	fmt.Fprint(w, "#compdef readygate\n_readygate() {\n  if (( CURRENT == 2 )); then\n    local -a verbs=(\n")
	for _, cmd := range commands() {
		fmt.Fprintf(w, "      '%s:%s'\n", cmd.name, quote(cmd.summary))
	}
	fmt.Fprint(w, "    )\n    _describe command verbs\n    return\n  fi\n  shift words\n  (( CURRENT-- ))\n  case $words[1] in\n")
	for _, cmd := range commands() {
		fmt.Fprintf(w, "  %s)\n    _arguments -S \\\n", cmd.name)
		for _, f := range cmd.allFlags() {
			value := map[string]string{"": "", "FILE": ":file:_files", "CHECK": ":check:_files", "DIR": ":directory:_files -/"}
			spec, known := value[f.value]
			if !known {
				spec = ":" + strings.ToLower(f.value) + ": "
			}
			fmt.Fprintf(w, "      '*--%s[%s]%s' \\\n", f.name, quote(f.text), spec)
		}
		if words := cmd.words(); words != "" {
			fmt.Fprintf(w, "      '*:argument:{compadd -- %s}' ;;\n", words)
		} else {
			fmt.Fprint(w, "      '*:file:_files' ;;\n")
		}
	}
	fmt.Fprint(w, "  esac\n}\nif [[ $funcstack[1] == _readygate ]]; then _readygate \"$@\"; else compdef _readygate readygate; fi\n")
}
