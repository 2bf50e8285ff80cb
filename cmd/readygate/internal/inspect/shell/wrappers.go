package shell

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// run records a command, or what it runs in its turn.
func (w *walker) run(c Command) {
	for len(c.Argv) > 0 {
		if w.steps++; w.steps > maxSteps {
			return
		}
		if inner, ok := unwrap(c); ok {
			c = inner
			continue
		}
		if w.follow(c) {
			return
		}
		w.commands = append(w.commands, c)
		dashes := slices.Index(c.Argv, "--")
		if c.Program() != "readygate" || dashes < 0 {
			return
		}
		last := &w.commands[len(w.commands)-1]
		last.Argv, last.Rest = c.Argv[:dashes], c.Argv[dashes:]
		c.Argv = c.Argv[dashes+1:]
	}
}

// unwrap returns the command that a wrapper becomes.
func unwrap(c Command) (Command, bool) {
	var valued string // the options that take the next argument
	var operands int  // the arguments between the options and the command
	switch c.Program() {
	case "env":
		valued = "-u --unset -C --chdir"
	case "sudo":
		valued = "-u --user -g --group"
	case "nice":
		valued = "-n --adjustment"
	case "ionice":
		valued = "-c --class -n --classdata"
	case "timeout":
		valued, operands = "-s --signal -k --kill-after", 1
	case "chrt", "taskset":
		operands = 1
	case "cloud-init-per":
		operands = 2
	case "flock":
		valued, operands = "-w --wait --timeout -E --conflict-exit-code", 1
	case "su", "runuser":
		if script, ok := inlineScript(c.Argv[1:]); ok {
			c.Argv = script
			return c, true
		}
		if c.Program() == "su" {
			return c, false
		}
		valued = "-u --user -g --group -G --supp-group"
	case "doas":
		valued = "-u -C"
	case "setpriv":
		valued = "--reuid --regid --groups --inh-caps --ambient-caps --bounding-set"
	case "systemd-cat":
		valued = "-t --identifier -p --priority"
	case "command":
		if slices.Contains(c.Argv, "-v") || slices.Contains(c.Argv, "-V") {
			return c, false
		}
	case "nohup", "stdbuf", "setsid", "time", "go-runner":
	default:
		return c, false
	}
	args := c.Argv[1:]
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if slices.Contains(strings.Fields(valued), args[0]) && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	args = args[min(operands, len(args)):]
	if script, ok := inlineScript(args); ok && c.Program() == "flock" && strings.HasPrefix(args[0], "-") {
		args = script
	}
	env := map[string]string{}
	maps.Copy(env, c.Env)
	for len(args) > 0 && strings.Contains(args[0], "=") {
		name, value, _ := strings.Cut(args[0], "=")
		env[name], args = value, args[1:]
	}
	c.Argv, c.Env = args, env
	return c, true
}

// inlineScript returns the shell's command line for the -c of su, runuser or flock.
func inlineScript(args []string) ([]string, bool) {
	for i, arg := range args {
		if script, ok := strings.CutPrefix(arg, "--command="); ok {
			return []string{"sh", "-c", script}, true
		}
		if arg == "--" {
			break
		}
		if i+1 < len(args) && (arg == "--command" || strings.HasPrefix(arg, "-") && strings.TrimLeft(arg, "-lmp") == "c") {
			return []string{"sh", "-c", args[i+1]}, true
		}
	}
	return nil, false
}

// follow walks the script that c runs, if it runs one that can be read.
func (w *walker) follow(c Command) bool {
	var text string
	var options, args []string
	if isShell(c.Argv[0]) {
		options, args = splitOptions(c.Argv[1:])
		if len(args) == 0 {
			return false
		}
		inline := slices.ContainsFunc(options, func(o string) bool {
			return strings.HasPrefix(o, "-") && !strings.HasPrefix(o, "--") && strings.Contains(o, "c")
		})
		if inline {
			text, args = strings.ReplaceAll(args[0], Unknown, "$(:)"), args[min(2, len(args)):]
		} else {
			var ok bool
			if text, ok = w.read(Join(c.Dir, args[0])); !ok {
				return false
			}
			args = args[1:]
		}
	} else {
		text, _ = w.read(c.Argv[0])
		if !IsScript(text) {
			return false
		}
		options, args = shebangOptions(text), c.Argv[1:]
	}
	s := newScope(c.Env, options)
	s.args, s.dir = args, c.Dir
	return w.nested(text, s, outcome{status: c.Fate, exit: c.Fate}, c.Line)
}

func (w *walker) read(name string) (string, bool) {
	if w.ReadFile == nil || !path.IsAbs(name) {
		return "", false
	}
	text, err := w.ReadFile(name)
	return string(text), err == nil
}

func splitOptions(args []string) (options, rest []string) {
	n := 0
	for n < len(args) && (strings.HasPrefix(args[n], "-") || strings.HasPrefix(args[n], "+")) {
		if strings.HasSuffix(args[n], "o") && n+1 < len(args) {
			n++
		}
		n++
	}
	return args[:n], args[n:]
}

// isShell reports whether program is a Bourne shell.
func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh"}, path.Base(program))
}

// IsScript reports whether text begins with a "#!" line that names a shell.
func IsScript(text string) bool { return slices.ContainsFunc(shebang(text), isShell) }

func shebang(text string) []string {
	line, _, _ := strings.Cut(text, "\n")
	if line, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(line)
	}
	return nil
}

func shebangOptions(text string) []string {
	words := shebang(text)
	return words[slices.IndexFunc(words, isShell)+1:]
}
