package shell

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// run records a command, or what it runs in its turn.
func (w *walker) run(c Command) {
	for ; len(c.Argv) > 0 && w.steps <= maxSteps; w.steps++ {
		if inner, ok := unwrap(c); ok {
			c = inner
			continue
		}
		if w.follow(c) {
			return
		}
		own := c
		if dashes := slices.Index(c.Argv, "--"); dashes >= 0 && c.Program() == "readygate" {
			own.Argv, own.Rest = c.Argv[:dashes], c.Argv[dashes:]
		}
		own.Unsure = w.unsure
		w.commands, c.Argv = append(w.commands, own), own.Rest[min(1, len(own.Rest)):]
	}
}

// A wrapper is a program that runs another. Its options are spelled "long,short".
type wrapper struct {
	valued   string // the options that take a value
	operands int    // the arguments between the options and the command
}

const suOptions = "user,u group,g supp-group,G command,c shell,s"

var wrappers = map[string]wrapper{
	"env": {"unset,u chdir,C", 0}, "nice": {"adjustment,n", 0}, "ionice": {"class,c classdata,n", 0}, "systemd-cat": {"identifier,t priority,p", 0},
	"timeout": {"signal,s kill-after,k", 1}, "flock": {"wait,w timeout conflict-exit-code,E", 1}, "chrt": {"", 1}, "taskset": {"", 1}, "cloud-init-per": {"", 2},
	"command": {}, "nohup": {}, "stdbuf": {}, "setsid": {}, "time": {}, "go-runner": {},
	"su": {suOptions, 0}, "runuser": {suOptions, 0}, "sudo": {"user,u group,g chdir,D", 0}, "doas": {"user,u config,C", 0}, "chpst": {"user,u", 0},
	"gosu": {"", 1}, "su-exec": {"", 1}, "setpriv": {"reuid regid groups inh-caps ambient-caps bounding-set", 0},
}

// cut returns the values of the leading options by their long names, and what follows them.
func (w wrapper) cut(args []string, values map[string]string) (rest []string) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		arg := args[0]
		if args = args[1:]; arg == "--" {
			break
		}
		for spelling := range strings.FieldsSeq(w.valued) {
			long, short, _ := strings.Cut(spelling, ",")
			value, joined := strings.CutPrefix(arg, "--"+long+"=")
			if !joined && short != "" && len(arg) > 2 {
				value, joined = strings.CutPrefix(arg, "-"+short)
			}
			if joined {
				values[long] = value
				break
			} else if len(args) > 0 && (arg == "--"+long || short != "" && arg[1:] == short || strings.TrimLeft(arg, "-lmp") == "c" && long == "command") {
				values[long], args = args[0], args[1:]
				break
			}
		}
	}
	return args
}

// unwrap returns the command that a wrapper becomes.
func unwrap(c Command) (Command, bool) {
	program := c.Program()
	w, ok := wrappers[program]
	if !ok || program == "command" && len(c.Argv) > 1 && strings.EqualFold(c.Argv[1], "-v") {
		return c, false
	}
	values := map[string]string{}
	args := w.cut(c.Argv[1:], values)
	operands := min(w.operands, len(args))
	user := cmp.Or(values["user"], values["reuid"])
	switch program {
	case "su", "runuser":
		if user == "" && len(args) > 0 { // su USER -c SCRIPT
			user = args[0]
			w.cut(args[1:], values)
			args = nil
		}
		fallthrough
	case "sudo", "doas":
		user = cmp.Or(user, "root")
	case "gosu", "su-exec":
		user = strings.Join(args[:operands], "")
	case "flock": // flock FILE -c SCRIPT
		wrapper{valued: "command,c"}.cut(args[operands:], values)
	}
	if group := cmp.Or(values["group"], values["regid"]); group != "" && user != "" {
		user += ":" + group
	}
	c.Argv, c.User, c.Env = args[operands:], cmp.Or(user, c.User), maps.Collect(maps.All(c.Env))
	if dir := values["chdir"]; dir != "" {
		c.Dir = Join(c.Dir, dir)
	}
	if script, ok := values["command"]; ok {
		c.Argv = []string{"sh", "-c", script}
	}
	for len(c.Argv) > 0 && strings.Contains(c.Argv[0], "=") {
		name, value, _ := strings.Cut(c.Argv[0], "=")
		c.Env[name], c.Argv = value, c.Argv[1:]
	}
	return c, true
}

// follow walks the script that c runs, if it runs one that can be read.
func (w *walker) follow(c Command) bool {
	var text string
	argv, ok := c.Argv, true
	if !isShell(argv[0]) {
		if text, _ = w.read(argv[0]); !IsScript(text) {
			return false
		}
		argv = shebang(text)
	}
	s, options, args := newScope(c.Env, argv)
	switch s.dir, s.user = c.Dir, c.User; {
	case text != "":
		s.args = c.Argv[1:]
	case len(args) == 0:
		return false
	case strings.Contains(options, "c"):
		text, s.args = args[0], args[min(2, len(args)):]
	default:
		text, ok = w.read(Join(c.Dir, args[0]))
		s.args = args[1:]
	}
	return ok && w.script(text, s, outcome{status: c.Fate, exit: c.Fate}, c.Line) == nil
}

func (w *walker) read(name string) (string, bool) {
	if w.ReadFile == nil || !path.IsAbs(name) {
		return "", false
	}
	text, err := w.ReadFile(name)
	return string(text), err == nil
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
