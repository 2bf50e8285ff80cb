package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/probes"
	"readygate/units/unitfile"
)

// checkEarlierLines finds commands that use what the wait, which comes after them, is to wait for.
func (f *finder) checkEarlierLines(h hold, subjects func() []subject) {
	for _, key := range []string{"ExecCondition", "ExecStartPre"} {
		for _, exec := range f.node.Execs(h.unit, key) {
			if exec.Program() == "readygate" {
				if h.call == nil || slices.Equal(exec.Argv, h.call.Argv) {
					return // what follows is held
				}
				continue
			}
			if survey.StartsInBackground(exec.Command) {
				f.warn(f.onHost(exec.Setting.Source), fmt.Sprintf("%s= of %s runs before its wait, and its %s starts a container, which is therefore not held", key, h, exec.Program()),
					"start the container in ExecStart=")
			} else if harm := describeHarm(exec, subjects()); harm != "" {
				f.warn(f.onHost(exec.Setting.Source), fmt.Sprintf("%s= of %s runs before its wait, and its %s %s", key, h, exec.Program(), harm),
					"remove the line or move it behind the wait; `repair: true` on a file check does what chown and chmod did")
			}
		}
	}
}

func describeHarm(exec survey.Exec, subjects []subject) string {
	program := exec.Program()
	canFail := !exec.Setting.IgnoresFailure() && !exec.Fate.Lost() && program != "mkdir" && program != "rm"
	for i := range exec.Argv[1:] {
		arg := pathIn(exec.Command, i)
		for _, s := range subjects {
			isFile := slices.ContainsFunc(s.Files, func(file string) bool { return overlaps(file, arg) })
			below := slices.IndexFunc(append(s.Files, s.Mount), func(file string) bool { return path.IsAbs(arg) && survey.Within(file, arg) })
			switch {
			case isFile && program == "touch":
				return fmt.Sprintf("creates %s, so the gate may open on an empty file", arg)
			case s.Mount != "" && program != "mount" && survey.Within(arg, s.Mount) && (arg != s.Mount || program != "mkdir"):
				return fmt.Sprintf("uses %s before the disk is mounted there", arg)
			case isFile && canFail && !isOutput(exec.Command, i):
				return fmt.Sprintf("uses %s: if that is late, the unit fails before it waits, with no record and no late release", arg)
			case below >= 0 && isRecursive(exec.Command) && !isOutput(exec.Command, i) && (canFail || !s.Repairs):
				return fmt.Sprintf("goes through %s: it misses %s if that is late, and fails if the directory is", arg, append(s.Files, s.Mount)[below])
			}
			if to, ok := probes.ParseEndpoint(arg, 0); ok && canFail && slices.Contains(s.Endpoints, to) {
				return fmt.Sprintf("uses %s: if that is late, the unit fails before it waits, with no record and no late release", to)
			}
		}
	}
	return ""
}

// overlaps reports whether two paths or globs name a file in common.
func overlaps(a, b string) bool { return matches(a, b) || matches(b, a) }

// checkEarlierSettings finds paths that systemd wants before it runs any command.
func (f *finder) checkEarlierSettings(h hold, subjects func() []subject) {
	check := func(s unitfile.Setting, test, file, advice string) {
		if path.IsAbs(file) && slices.ContainsFunc(subjects(), func(sub subject) bool { return f.dependsOn(test, path.Clean(file), sub) }) {
			f.warn(f.onHost(s.Source), fmt.Sprintf("%s= of %s is tested before its wait: if %s is late, the wait never runs", s.Key, h, file), advice)
		}
	}
	for _, test := range strings.Fields(`PathExists PathExistsGlob PathIsDirectory PathIsSymbolicLink PathIsMountPoint PathIsReadWrite
		PathIsEncrypted DirectoryNotEmpty FileNotEmpty FileIsExecutable`) {
		for _, s := range slices.Concat(h.unit.List("Unit", "Condition"+test), h.unit.List("Unit", "Assert"+test)) {
			check(s, test, strings.TrimLeft(h.unit.ExpandSpecifiers(s.Value), "| "), "remove the setting; the gate does its job")
		}
	}
	for _, s := range h.unit.List("Service", "EnvironmentFile") {
		file := h.unit.ExpandSpecifiers(s.Value)
		check(s, s.Key, file, "write EnvironmentFile=-"+file+"; systemd reads it again after the wait")
	}
	for _, s := range slices.Concat(h.unit.List("Service", "LoadCredential"), h.unit.List("Service", "LoadCredentialEncrypted")) {
		_, file, _ := strings.Cut(h.unit.ExpandSpecifiers(s.Value), ":")
		check(s, "LoadCredential", file, "let the service read the file itself, or hold a separate unit that this one has in Requires= and After=")
	}
	if s, ok := h.unit.Last("Service", "WorkingDirectory"); ok {
		dir := h.unit.ExpandSpecifiers(s.Value)
		check(s, s.Key, dir, "write WorkingDirectory=-"+dir)
	}
	if s, ok := h.unit.Last("Service", "StandardInput"); ok {
		check(s, s.Key, strings.TrimPrefix(h.unit.ExpandSpecifiers(s.Value), "file:"), "let the service open the file itself")
	}
}

// dependsOn reports whether a setting's test of file may fail until sub is there.
func (f *finder) dependsOn(test, file string, sub subject) bool {
	wantsContents := test == "DirectoryNotEmpty" || test == "LoadCredential"
	// systemd itself waits for the mount of a working directory.
	if sub.Mount != "" && survey.Within(file, sub.Mount) && test != "WorkingDirectory" {
		return file != sub.Mount || test != "PathExists" && test != "PathIsDirectory" || !f.node.Exists(file)
	}
	return slices.ContainsFunc(sub.Files, func(checked string) bool {
		return overlaps(checked, file) || wantsContents && path.Dir(checked) == file ||
			survey.Within(checked, file) && (test == "PathIsMountPoint" && file != "/" || !f.node.Exists(file))
	})
}
