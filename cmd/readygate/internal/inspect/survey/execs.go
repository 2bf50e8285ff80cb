package survey

import (
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/units/unitfile"
)

// An Exec is a program that a setting such as ExecStartPre= runs, directly or
// through wrappers and scripts.
type Exec struct {
	shell.Command
	Setting unitfile.Command
}

// Execs returns the programs that a key of [Service] runs.
func (n *Node) Execs(u *unitfile.Unit, key string) []Exec {
	execs, _ := n.execs(u, key, shell.Reader{ReadFile: n.ReadFile}) // what systemd cannot read, it does not run
	return execs
}

// Starts returns the programs that u's ExecStart= runs.
func (n *Node) Starts(u *unitfile.Unit) (commands []shell.Command) {
	for _, exec := range n.Execs(u, "ExecStart") {
		commands = append(commands, exec.Command)
	}
	return commands
}

func (n *Node) execs(u *unitfile.Unit, key string, reader shell.Reader) ([]Exec, error) {
	settings, err := u.Commands(key)
	if len(settings) == 0 {
		return nil, err
	}
	env, envErr := u.Environment()
	vars := make(map[string]string, len(env))
	for name, variable := range env {
		vars[name] = variable.Value
	}
	var execs []Exec
	for _, setting := range settings {
		argv, err := setting.Expand(env)
		if err != nil {
			return nil, err
		}
		key := commandLine{u.Name, strings.Join(argv, "\x00"), reader.ReadFile != nil}
		if _, known := n.commands[key]; !known {
			n.commands[key] = reader.Argv(argv, vars)
		}
		for _, command := range n.commands[key] {
			execs = append(execs, Exec{command, setting})
		}
	}
	return execs, envErr
}

// A commandLine is one of a unit's, with its variables expanded.
type commandLine struct {
	unit          gate.Unit
	argv          string
	followScripts bool
}
