package validate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/probes/endpoint"
)

// checkEarlierLines finds commands that use what the wait, which comes after them, is to wait for.
func (u heldUnit) checkEarlierLines() {
	for _, e := range execs(u.boot, u.unit, "ExecCondition", "ExecStartPre") {
		if e.Program() == "readygate" && (u.call == nil || slices.Equal(e.Argv, u.call.Argv)) {
			return // what follows is held
		}
		at, subject := u.onHost(e.setting.Source), fmt.Sprintf("%s= of %s runs before its wait, and its %s", e.key, u.name, e.Program())
		if oneOf(e.Program(), "docker", "podman", "nerdctl") && hasWord(e.Command, "start", "-d", "--detach") && !hasWord(e.Command, "-a", "--attach") {
			u.warn(at, subject+" starts a container, which is therefore not held", "start the container in ExecStart=")
		}
		if used := usedTooEarly(e, u.needs); used != "" {
			u.warn(at, fmt.Sprintf("%s uses %s, which may not be there yet", subject, used),
				"remove the line or move it behind the wait; `repair: true` on a file check does what chown and chmod did")
		}
	}
}

// usedTooEarly returns what e uses of that which the checks look at, or "".
func usedTooEarly(e exec, needs []need) string {
	program, args := e.Program(), operands(e.Command)
	canFail := !e.setting.IgnoresFailure() && !e.Fate.Lost() && !oneOf(program, "mkdir", "rm", "readygate")
	recursive := slices.ContainsFunc(e.Argv, func(arg string) bool { return arg == "--recursive" || strings.HasPrefix(arg, "-R") })
	for _, n := range needs {
		for _, arg := range args {
			if to, ok := endpoint.Parse(arg, 0); ok && canFail && slices.Contains(n.Endpoints, to) {
				return to.String() // without the URL, which may hold a password
			}
			isAbove := slices.ContainsFunc(n.paths(), func(file string) bool { return within(file, arg) })
			isOnDisk := within(arg, n.Mount) && program != "mount" && program != "readygate" && (arg != n.Mount || program != "mkdir")
			// touch would open the gate on an empty file.
			if overlaps(arg, n.Files...) && (program == "touch" || canFail && !writes(e.Command, arg)) || isAbove && recursive && (canFail || !n.Repairs) || isOnDisk {
				return arg
			}
		}
	}
	return ""
}

// checkEarlierSettings finds paths that systemd wants before it runs any command.
func (u heldUnit) checkEarlierSettings() {
	for _, s := range u.unit.Settings {
		file, advice := u.unit.ExpandSpecifiers(s.Value), "let the service read the file itself, or hold a separate unit that this one has in Requires= and After="
		switch {
		case strings.HasPrefix(s.Key, "Condition") || strings.HasPrefix(s.Key, "Assert"):
			file, advice = strings.TrimLeft(file, "| "), "remove the setting; the gate does its job"
		case s.Key == "EnvironmentFile" || s.Key == "WorkingDirectory":
			advice = fmt.Sprintf("write %s=-%s; systemd looks again after the wait", s.Key, file)
		case strings.HasPrefix(s.Key, "LoadCredential") || s.Key == "StandardInput":
			_, file, _ = strings.Cut(file, ":")
		default:
			continue
		}
		inForce := slices.Contains(u.unit.List(s.Section, s.Key), s)
		if inForce && path.IsAbs(file) && u.awaits(func(n need) bool { return mayBeLate(u.boot, s.Key, path.Clean(file), n.Scope) }) {
			u.warn(u.onHost(s.Source), fmt.Sprintf("%s= of %s is tested before its wait: if %s is late, the wait never runs", s.Key, u.name, file), advice)
		}
	}
}

// mayBeLate reports whether a setting's test of file may fail until what is checked is there.
func mayBeLate(b *boot, key, file string, checked gate.Scope) bool {
	// A directory that is there can still be empty, or lack its disk.
	mayFail := !b.Exists(file) || strings.HasSuffix(key, "NotEmpty") || strings.HasPrefix(key, "LoadCredential") || strings.HasSuffix(key, "MountPoint")
	if within(file, checked.Mount) {
		return key != "WorkingDirectory" && (file != checked.Mount || mayFail) // systemd itself waits for the mount of a working directory
	}
	return slices.ContainsFunc(checked.Files, func(name string) bool { return overlaps(name, file) || within(name, file) && file != "/" && mayFail })
}

func hasWord(c shell.Command, words ...string) bool {
	return slices.ContainsFunc(c.Argv[1:], func(arg string) bool { return slices.Contains(words, arg) })
}

// operands returns a command's arguments and its options' values, as clean paths where they may be paths.
func operands(c shell.Command) (all []string) {
	for _, arg := range c.Argv[1:] {
		if _, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
			arg = value
		}
		if path.IsAbs(arg) || c.Dir != "" && !strings.Contains(arg, ":") {
			arg = shell.Join(c.Dir, arg)
		}
		all = append(all, arg)
	}
	return all
}

// writes reports whether a command surely makes a file, or a mount.
func writes(c shell.Command, file string) bool {
	isOutput := func(option string) bool { return oneOf(option, "-o", "-O", "-out", "-keyout", "--out", "--output") }
	args, outputs := operands(c), slices.Clone(c.Writes)
	for i, arg := range args {
		if option, _, _ := strings.Cut(c.Argv[i+1], "="); isOutput(c.Argv[i]) || isOutput(option) || oneOf(c.Program(), "touch", "tee", "mount") {
			outputs = append(outputs, arg)
		} else if target := args[len(args)-1]; oneOf(c.Program(), "cp", "mv", "ln", "install", "scp", "rsync") || hasWord(c, "cp") {
			outputs = append(outputs, target, path.Join(target, path.Base(arg)))
		}
	}
	return overlaps(file, outputs...)
}
