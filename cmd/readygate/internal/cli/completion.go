package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
)

// The scripts ask readygate what may come next. With no answer, they complete a file's name.
const (
	bashCompletion = `# bash completion for readygate
_readygate() {
    mapfile -t COMPREPLY < <(readygate completion next -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _readygate readygate
`
	zshCompletion = `#compdef readygate
_readygate() {
  local -a found=(${(f)"$(readygate completion next -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _readygate ]]; then _readygate "$@"; else compdef _readygate readygate; fi
`
)

func completionCommand(a *app, _ *pflag.FlagSet) command {
	return command{
		args: "(bash | zsh)", operands: []string{"bash", "zsh"},
		summary:  "Print a shell's completion script",
		examples: "source <(readygate completion bash)",
		run:      a.complete,
	}
}

func (a *app) complete(args []string) error {
	switch {
	case slices.Equal(args, []string{"bash"}):
		return a.printf("%s", bashCompletion)
	case slices.Equal(args, []string{"zsh"}):
		return a.printf("%s", zshCompletion)
	case len(args) < 2 || args[0] != "next":
		return usagef(`completion wants "bash" or "zsh"`)
	}
	typed, begun := args[1:len(args)-1], args[len(args)-1]
	for _, word := range a.wordsAfter(typed, strings.HasPrefix(begun, "-")) {
		if strings.HasPrefix(word, begun) {
			fmt.Fprintln(a.stdout, word)
		}
	}
	return nil
}

// wordsAfter returns the flags or the operands that may follow what has been typed.
func (a *app) wordsAfter(typed []string, wantsFlag bool) (words []string) {
	if len(typed) == 0 || typed[0] == "help" && !wantsFlag {
		return commandNames()
	}
	cmd, err := a.findCommand(typed[0])
	if err != nil || slices.Contains(typed, "--") {
		return nil
	}
	cmdline.DefinePaths(cmd.flags)
	name, isFlag := strings.CutPrefix(typed[len(typed)-1], "--")
	switch last := cmd.flags.Lookup(name); {
	case isFlag && last != nil && last.NoOptDefVal == "": // its value comes next
	case wantsFlag:
		cmd.flags.VisitAll(func(f *pflag.Flag) { words = append(words, "--"+f.Name) })
	case cmd.takesGates:
		cfg, _ := a.paths.LoadOrLastGood()
		return strings.Fields(gate.Join(cfg.Names(), " "))
	default:
		return cmd.operands
	}
	return words
}
