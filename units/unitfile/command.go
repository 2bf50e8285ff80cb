package unitfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"readygate/gate"
)

// A Command is one command of a setting such as ExecStart=.
type Command struct {
	Prefix string // such as "-" or "+"
	// Argv has its quotes and specifiers resolved, but not its variables.
	// Argv[0] is the program, even where the prefix "@" gives it another name.
	Argv   []string
	Source gate.Position
}

// IgnoresFailure reports whether the unit carries on when the command fails.
func (c Command) IgnoresFailure() bool { return strings.Contains(c.Prefix, "-") }

// Commands returns the commands of a key of [Service], such as "ExecStartPre".
func (u *Unit) Commands(key string) (commands []Command, _ error) {
	size := 0
	for _, s := range u.List("Service", key) {
		words, err := splitWords(s.Value, cEscape)
		if err != nil {
			return nil, fmt.Errorf("%s: %s=: %w", s.Source, key, err)
		}
		for i, w := range words {
			arg := u.ExpandSpecifiers(w.text)
			if size += len(arg); size > maxUnitSize {
				return nil, fmt.Errorf("%s: %s= expands past the limit of %d MiB", s.Source, key, maxUnitSize>>20)
			}
			switch last := len(commands) - 1; {
			case w.raw == ";":
			case i == 0 || words[i-1].raw == ";":
				program := strings.TrimLeft(arg, "@-:+!|")
				commands = append(commands, Command{Prefix: strings.TrimSuffix(arg, program), Argv: []string{program}, Source: s.Source})
			case w.raw == `\;`:
				commands[last].Argv = append(commands[last].Argv, ";")
			default:
				commands[last].Argv = append(commands[last].Argv, arg)
			}
		}
	}
	for i, c := range commands {
		if strings.Contains(c.Prefix, "@") && len(c.Argv) > 1 {
			commands[i].Argv = slices.Delete(c.Argv, 1, 2)
		}
	}
	return commands, nil
}

// references finds $$, and ${NAME} even if it is not closed.
var references = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\$|\$\{[^}]*\}?`) })

// Expand returns the arguments that the program gets: $VAR as a whole word
// becomes any number of them, ${VAR} stays within one, and what is unset is empty.
func (c Command) Expand(env Environment) ([]string, error) {
	if strings.Contains(c.Prefix, ":") || len(c.Argv) == 0 {
		return c.Argv, nil
	}
	argv, room := []string{c.Argv[0]}, maxUnitSize
	lookup := func(name string) string {
		if room -= len(env[name]); room < 0 {
			return ""
		}
		return env[name]
	}
	expand := func(reference string) string {
		switch {
		case reference == "$$":
			return "$"
		case strings.Contains(reference, ":") || !strings.HasSuffix(reference, "}"): // systemd leaves a shell's ${A:-b} alone
			return reference
		}
		return lookup(reference[2 : len(reference)-1])
	}
	for _, arg := range c.Argv[1:] {
		name, whole := strings.CutPrefix(arg, "$")
		if !whole || strings.HasPrefix(name, "{") || strings.HasPrefix(name, "$") {
			argv = append(argv, references().ReplaceAllStringFunc(arg, expand))
			continue
		}
		words, _ := splitWords(lookup(name), dropEscape) // here systemd lets a quote stay open
		for _, w := range words {
			argv = append(argv, w.text)
		}
	}
	if room < 0 {
		return nil, fmt.Errorf("%s: the command expands past the limit of %d MiB", c.Source, maxUnitSize>>20)
	}
	return argv, nil
}

// Quote writes an argument so that systemd passes exactly that text to the program.
func Quote(arg string) string {
	return quote(strings.ReplaceAll(arg, "$", "$$"))
}

// QuoteProgram is Quote for a command's first word, in which systemd expands
// no variable and refuses some characters however they are written.
func QuoteProgram(prefix, path string) (string, error) {
	if !strings.HasPrefix(path, "/") {
		return "", fmt.Errorf("%q is not an absolute path", path)
	}
	if strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r == 0x7f || strings.ContainsRune(`"'\`, r) }) {
		return "", fmt.Errorf("systemd cannot run %q: its path has a quote, a backslash or a control character", path)
	}
	return quote(prefix + path), nil
}

func quote(text string) string {
	text = strings.ReplaceAll(text, "%", "%%")
	if text != "" && gate.ConsistsOf(text, "%$+,-./:=@_") {
		return text
	}
	return strconv.QuoteToASCII(text) // systemd reads these escapes, and drops a line that is not UTF-8
}
