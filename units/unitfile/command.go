package unitfile

import (
	"fmt"
	"strings"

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

// Privileged reports whether the command runs outside the unit's user and sandbox.
func (c Command) Privileged() bool { return strings.Contains(c.Prefix, "+") }

// Commands returns the commands of a key of [Service], such as "ExecStartPre".
func (u *Unit) Commands(key string) ([]Command, error) {
	var commands []Command
	size := 0
	for _, s := range u.List("Service", key) {
		words, err := splitWords(s.Value, cEscape)
		if err != nil {
			return nil, fmt.Errorf("%s: %s=: %w", s.Source, key, err)
		}
		current := Command{Source: s.Source}
		for _, w := range append(words, word{raw: ";"}) {
			switch {
			case w.raw == ";":
				if strings.Contains(current.Prefix, "@") && len(current.Argv) > 1 {
					current.Argv = append(current.Argv[:1], current.Argv[2:]...)
				}
				if len(current.Argv) > 0 {
					commands = append(commands, current)
				}
				current = Command{Source: s.Source}
				continue
			case w.raw == `\;`:
				w.text = ";"
			case len(current.Argv) == 0:
				program := strings.TrimLeft(w.text, "@-:+!|")
				current.Prefix, w.text = w.text[:len(w.text)-len(program)], program
			}
			arg := u.ExpandSpecifiers(w.text)
			if size += len(arg); size > maxUnitSize {
				return nil, fmt.Errorf("%s: %s= expands past the limit of %d MiB", s.Source, key, maxUnitSize>>20)
			}
			current.Argv = append(current.Argv, arg)
		}
	}
	return commands, nil
}

// Expand returns the arguments that the program gets: $VAR as a whole word
// becomes any number of them, ${VAR} stays within one, and what is unset is empty.
func (c Command) Expand(env Environment) ([]string, error) {
	if strings.Contains(c.Prefix, ":") || len(c.Argv) == 0 {
		return c.Argv, nil
	}
	argv, room := []string{c.Argv[0]}, maxUnitSize
	lookup := func(name string) string {
		if room -= len(env[name].Value); room < 0 {
			return ""
		}
		return env[name].Value
	}
	for _, arg := range c.Argv[1:] {
		name, whole := strings.CutPrefix(arg, "$")
		if !whole || strings.HasPrefix(name, "{") || strings.HasPrefix(name, "$") {
			argv = append(argv, expandBraces(arg, lookup))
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

func expandBraces(arg string, lookup func(name string) string) string {
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(arg, "$")
		expanded.WriteString(before)
		if !found {
			return expanded.String()
		}
		if !strings.HasPrefix(after, "{") {
			expanded.WriteByte('$')
			arg = strings.TrimPrefix(after, "$")
			continue
		}
		name, rest, closed := strings.Cut(after[1:], "}")
		switch {
		case !closed:
			return expanded.String() + "$" + after
		case strings.Contains(name, ":"): // a shell's ${A:-b}, which systemd leaves alone
			expanded.WriteString("${" + name + "}")
		default:
			expanded.WriteString(lookup(name))
		}
		arg = rest
	}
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
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("%$+,-./:=@_", r) }) {
		return text
	}
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c > '~': // systemd drops a line that is not UTF-8
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
