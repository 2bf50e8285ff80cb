package traps

import (
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
)

// This file says what the usual programs do to the paths and units that they are given.

// An effect is what a command does to a path.
type effect int

const (
	leavesAlone effect = iota
	setsAccess
	mayWrite
	writes
)

func effectOn(c shell.Command, wanted string) effect {
	program, args := c.Program(), c.Argv[1:]
	if slices.ContainsFunc(c.Writes, func(file string) bool { return matches(wanted, file) }) {
		return writes
	}
	if slices.Contains(strings.Fields("readygate systemctl echo printf logger test [ ls cat stat grep rm"), program) {
		return leavesAlone
	}
	found := leavesAlone
	for i := range args {
		arg := pathIn(c, i)
		isIt, holdsIt := overlaps(wanted, arg), path.IsAbs(arg) && arg != "/" && survey.Within(wanted, arg)
		switch {
		case !isIt && !holdsIt:
		case changesAccess(program):
			if isIt || isRecursive(c) {
				found = max(found, setsAccess)
			}
		case isIt && (isOutput(c, i) || slices.Contains([]string{"touch", "tee", "mount"}, program)):
			return writes
		case isOutput(c, i) && slices.ContainsFunc(args[:i], func(from string) bool { return matches(wanted, path.Join(arg, path.Base(from))) }):
			return writes
		case program != "mkdir" || isIt:
			found = mayWrite
		}
	}
	return found
}

// pathIn returns a command's argument i, or the value of that option, as a clean path if it may be one.
func pathIn(c shell.Command, i int) string {
	arg := c.Argv[1+i]
	if _, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
		arg = value
	}
	if path.IsAbs(arg) || c.Dir != "" && !strings.Contains(arg, ":") {
		return shell.Join(c.Dir, arg)
	}
	return arg
}

// isOutput reports whether a command's argument i is where it writes.
func isOutput(c shell.Command, i int) bool {
	copies := slices.Contains([]string{"cp", "mv", "ln", "install", "scp", "rsync"}, c.Program()) || slices.Contains(c.Argv, "cp")
	outputs := []string{"-o", "-O", "-out", "--out", "--output", "--output-document", "-keyout"}
	name, _, joined := strings.Cut(c.Argv[1+i], "=")
	return copies && i+2 == len(c.Argv) || slices.Contains(outputs, c.Argv[i]) || joined && slices.Contains(outputs, name)
}

func changesAccess(program string) bool {
	return slices.Contains([]string{"chown", "chgrp", "chmod", "setfacl", "chcon", "restorecon"}, program)
}

// isRecursive reports whether a command changes or copies all that is in a directory.
func isRecursive(c shell.Command) bool {
	letters := "R"
	switch program := c.Program(); {
	case program == "find":
		return slices.Contains(c.Argv, "-exec")
	case program == "cp" || program == "rsync":
		letters = "Rra"
	case !changesAccess(program):
		return false
	}
	return slices.ContainsFunc(c.Argv, func(arg string) bool {
		return arg == "--recursive" || strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, letters)
	})
}

// startedBy returns the units whose start a command waits for.
func startedBy(c shell.Command) []gate.Unit {
	operands := slices.DeleteFunc(slices.Clone(c.Argv[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	switch {
	case len(operands) < 2 || c.Fate == shell.Background || slices.Contains(c.Argv, "--no-block"):
		return nil
	case c.Program() == "service":
		operands = []string{operands[1], operands[0]}
	case c.Program() != "systemctl":
		return nil
	}
	if !slices.Contains([]string{"start", "restart", "reload-or-restart"}, operands[0]) && (operands[0] != "enable" || !slices.Contains(c.Argv, "--now")) {
		return nil
	}
	var units []gate.Unit
	for _, name := range operands[1:] {
		if unit, err := option.ParseUnit(name); err == nil {
			units = append(units, unit)
		}
	}
	return units
}
